//! Link arguments that llama.cpp's crate leaves to the program.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = |key: &str| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();

    // ggml is compiled with OpenMP wherever the compiler has it, but linked to it only for glibc.
    if target("ENV") == "musl" {
        println!("cargo::rustc-link-arg=-lgomp");
    }
    // The main thread gets the 8 MiB that it has on Unix, which the limits on nesting assume.
    match (&*target("OS"), &*target("ENV")) {
        ("windows", "msvc") => println!("cargo::rustc-link-arg=/STACK:8388608"),
        ("windows", _) => println!("cargo::rustc-link-arg=-Wl,--stack,8388608"),
        _ => {}
    }
    if cfg!(feature = "portable") && target("OS") == "linux" {
        println!("cargo::rustc-link-arg-bins=-Wl,-rpath,$ORIGIN/../lib/nkeep");
    }
}
