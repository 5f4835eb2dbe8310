//! The parts of Cargo's target directory that Cargo itself checks before it uses them.
//!
//! It never deletes anything there. So a program that it no longer builds, or a file that a build script no longer
//! writes, would still be found.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::process::Fenced;

/// As in `target/TOOL/TRIPLE/PROFILE`.
const DEEPEST_PROFILE: usize = 3;

pub struct CargoOutput<'a> {
    work: &'a Fenced,
    own_packages: BTreeSet<String>,
    pub compiled: Vec<PathBuf>,
    /// What the project's own build scripts wrote, which holds only while they would write the same files.
    pub generated: Vec<PathBuf>,
}

fn text(work: &Fenced, file: &Path) -> String {
    let mut text = String::new();
    let _ = work.file(file).and_then(|file| file.take(1 << 20).read_to_string(&mut text));
    text
}

impl<'a> CargoOutput<'a> {
    /// `sources` are the paths in the checkout `work`.
    pub fn new<'p>(work: &'a Fenced, sources: impl Iterator<Item = &'p PathBuf>) -> Self {
        let name = |manifest: &PathBuf| {
            let manifest: serde_json::Value = toml::from_str(&crate::text::as_typed(&text(work, manifest))).ok()?;
            manifest["package"]["name"].as_str().map(str::to_owned)
        };
        let own_packages = sources.filter(|path| path.ends_with("Cargo.toml")).filter_map(name).collect();
        Self { work, own_packages, compiled: Vec::new(), generated: Vec::new() }
    }

    /// Takes what it can of `dir`, and says whether that is a target directory.
    pub fn gather(&mut self, dir: &Path) -> bool {
        let is_cargos = text(self.work, &dir.join("CACHEDIR.TAG")).contains("created by cargo");
        if is_cargos {
            self.visit(dir, DEEPEST_PROFILE);
        }
        is_cargos
    }

    fn entries(&self, dir: &Path) -> Vec<(String, PathBuf)> {
        let names = self.work.list(dir).unwrap_or_default().into_iter().map(|(name, _)| name);
        names.map(|name| (String::from_utf8_lossy(&name).into_owned(), dir.join(OsStr::from_bytes(&name)))).collect()
    }

    fn visit(&mut self, dir: &Path, depth: usize) {
        let entries = self.entries(dir);
        let is_profile = entries.iter().any(|(name, _)| name == ".cargo-lock" || name == ".fingerprint");
        for (name, path) in entries {
            match name.as_str() {
                "CACHEDIR.TAG" | ".rustc_info.json" => self.compiled.push(path),
                _ if !is_profile && depth > 0 => self.visit(&path, depth - 1),
                _ if !is_profile => {}
                "deps" | ".fingerprint" | "incremental" => self.compiled.push(path),
                "examples" => {
                    let hashed = self.entries(&path).into_iter().filter(|(name, _)| without_hash(name) != name);
                    self.compiled.extend(hashed.map(|(_, path)| path));
                }
                "build" => {
                    for (name, path) in self.entries(&path) {
                        let is_own = self.own_packages.contains(without_hash(&name));
                        if is_own { &mut self.generated } else { &mut self.compiled }.push(path);
                    }
                }
                _ => {}
            }
        }
    }
}

fn without_hash(name: &str) -> &str {
    let is_hash = |ending: &str| ending.bytes().take_while(u8::is_ascii_hexdigit).count() == 16;
    name.rsplit_once('-').filter(|(_, ending)| is_hash(ending)).map_or(name, |(start, _)| start)
}

/// Whether an edit of this file leaves a build script writing the same files, if perhaps with other content.
pub fn spares_build_scripts(path: &Path) -> bool {
    let is_part_of_one = path.iter().any(|part| part.to_string_lossy().contains("build"));
    !is_part_of_one && path.extension().is_some_and(|extension| extension == "rs" || extension == "md")
}
