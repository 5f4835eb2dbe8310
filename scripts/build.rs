//! Gives each build an id that follows its sources, by which a client tells a daemon of another build.

use std::hash::{DefaultHasher, Hash, Hasher};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut hasher = DefaultHasher::new();
    for source in ["src", "prompts", "roles", "Cargo.toml"] {
        println!("cargo::rerun-if-changed={source}");
        for entry in walkdir::WalkDir::new(source).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() {
                std::fs::read(entry.path())?.hash(&mut hasher);
            }
        }
    }
    println!("cargo::rustc-env=SUPERVISOR_BUILD={:016x}", hasher.finish());
    Ok(())
}
