//! Starting the process is a third of `dunlin run -- true`, and scripts start it thousands of times.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|libc| libc == "gnu") {
        // Spares the loader ten thousand relocations. The heap, the stack and the libraries are
        // still placed at random.
        println!("cargo::rustc-link-arg-bins=-no-pie");
        // Spares it a library.
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    }
}
