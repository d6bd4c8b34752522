fn main() -> std::process::ExitCode {
    nkeep::cli::main()
}
