//! Link arguments that llama.cpp's crate leaves to the program.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = |key: &str| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();

    // ggml is compiled with OpenMP wherever the compiler has it, but linked to it only for glibc.
    if target("ENV") == "musl" {
        println!("cargo::rustc-link-arg=-lgomp");
    }
    if cfg!(feature = "portable") && target("OS") == "linux" {
        println!("cargo::rustc-link-arg-bins=-Wl,-rpath,$ORIGIN/../lib/nkeep");
    }
}
