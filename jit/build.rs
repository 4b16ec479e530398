//! Tells src/version.rs which Cranelift this package is for. Its version follows Cranelift's.

fn main() {
    println!("cargo::rustc-check-cfg=cfg(since_cranelift, values(\"0.137\"))");
    if env!("CARGO_PKG_VERSION_MINOR")
        .parse()
        .is_ok_and(|release: u32| release >= 137)
    {
        println!("cargo::rustc-cfg=since_cranelift=\"0.137\"");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
