// SPDX-License-Identifier: MIT
//! Links libecotlb.a: the one in `ECOTLB_LIB_DIR`, or one built from the repository that this crate
//! is in, or the installed one.
use std::env;
use std::path::Path;
use std::process::Command;

fn run(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed: {errors}");
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

fn build_from_source() -> String {
    let folder = env::var("OUT_DIR").expect("cargo sets it");
    let jobs = env::var("NUM_JOBS").expect("cargo sets it");
    let parts = ["-DECOTLB_COMMAND=OFF", "-DECOTLB_NBD=OFF"];

    run(Command::new("cmake")
        .args(["-S", "../..", "-B", &folder])
        .args(parts));
    run(Command::new("cmake")
        .args(["--build", &folder, "-j", &jobs])
        .args(["--target", "ecotlb-static"]));
    folder
}

fn main() {
    let folder = env::var("ECOTLB_LIB_DIR").unwrap_or_else(|_| {
        if Path::new("../libecotlb.map").exists() {
            build_from_source()
        } else {
            run(Command::new("pkg-config").args(["--variable=libdir", "ecotlb"]))
        }
    });

    println!("cargo:rerun-if-env-changed=ECOTLB_LIB_DIR");
    println!("cargo:rerun-if-env-changed=PKG_CONFIG_PATH");
    println!("cargo:rerun-if-changed={folder}/libecotlb.a");
    println!("cargo:rustc-link-search=native={folder}");
    println!("cargo:rustc-link-lib=static=ecotlb");
    println!("cargo:rustc-link-lib=numa");
}
