//! Embeds every file of `hip/`, so that a new kernel needs no list edited and the binary needs no checkout.

use std::fmt::Write as _;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=hip");
    let mut names = Vec::new();
    for entry in fs::read_dir("hip")? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if Path::new(&name).extension().is_some_and(|extension| extension == "hip" || extension == "h") {
            names.push(name);
        }
    }
    names.sort();

    let mut table = String::from("&[\n");
    for name in names {
        writeln!(table, r#"("{name}", include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/hip/{name}"))),"#)
            .map_err(io::Error::other)?;
    }
    table.push(']');
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("hip_files.rs"), table)
}
