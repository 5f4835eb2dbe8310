//! The parts of Cargo's target directory that Cargo itself checks before it uses them.
//!
//! It never deletes anything there. So a program that it no longer builds, or a file that a build script no longer
//! writes, would still be found. Nor does it know what a macro or a build script reads, unless that tells it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::os::SafeDir;

/// As in `target/TOOL/TRIPLE/PROFILE`.
const DEEPEST_PROFILE: usize = 3;

pub struct CargoOutput<'a> {
    work: &'a SafeDir,
    own_packages: BTreeSet<String>,
    pub compiled: Vec<PathBuf>,
    /// What its own build scripts wrote, and the records by which Cargo takes its own packages for built.
    pub own: Vec<PathBuf>,
    /// The Rust files that the compiler says it read.
    sources: BTreeSet<PathBuf>,
    /// Whether a build script or a macro of its own runs in the build, and so could read any file.
    runs_own_code: bool,
}

fn text(work: &SafeDir, file: &Path) -> String {
    let mut text = String::new();
    let _ = work.file(file).and_then(|file| file.take(1 << 20).read_to_string(&mut text));
    text
}

impl<'a> CargoOutput<'a> {
    /// `sources` are the paths in the checkout `work`.
    pub fn new<'p>(work: &'a SafeDir, sources: impl Iterator<Item = &'p PathBuf>) -> Self {
        let parse = |path: &PathBuf| toml::from_str::<Value>(&crate::text::as_typed(&text(work, path))).ok();
        let manifests: Vec<_> = sources.filter(|path| path.ends_with("Cargo.toml")).filter_map(parse).collect();
        let own_packages =
            manifests.iter().filter_map(|it| it["package"]["name"].as_str()).map(str::to_owned).collect();
        let runs_own_code =
            manifests.iter().any(|it| it["lib"]["proc-macro"] == true || it["lib"]["proc_macro"] == true);
        Self { work, own_packages, compiled: Vec::new(), own: Vec::new(), sources: BTreeSet::new(), runs_own_code }
    }

    /// The files whose edits Cargo is certain to follow to all that they bear on.
    pub fn followed_files(&self) -> BTreeSet<PathBuf> {
        if self.runs_own_code { BTreeSet::new() } else { self.sources.clone() }
    }

    /// Takes what it can of `dir`, and says whether that is a target directory.
    pub fn gather(&mut self, dir: &Path) -> bool {
        let is_cargos = text(self.work, &dir.join("CACHEDIR.TAG")).contains("created by cargo");
        if is_cargos {
            self.visit(dir, dir.parent().unwrap_or(dir), DEEPEST_PROFILE);
        }
        is_cargos
    }

    fn entries(&self, dir: &Path) -> Vec<(String, PathBuf)> {
        let names = self.work.list(dir).unwrap_or_default().into_iter().map(|(name, _)| name);
        names.map(|name| (String::from_utf8_lossy(&name).into_owned(), dir.join(OsStr::from_bytes(&name)))).collect()
    }

    /// Notes the sources in the compiler's own lists, which give them from the `workspace` as empty rules.
    fn note_sources(&mut self, deps: &Path, workspace: &Path) {
        for (_, list) in self.entries(deps).iter().filter(|(name, _)| name.ends_with(".d")) {
            let rules = text(self.work, list);
            let sources = rules.lines().filter_map(|line| line.strip_suffix(':')).map(Path::new);
            let own = sources.filter(|path| path.is_relative() && path.extension().is_some_and(|it| it == "rs"));
            self.sources.extend(own.map(|path| workspace.join(path)));
        }
    }

    fn visit(&mut self, dir: &Path, workspace: &Path, depth: usize) {
        let entries = self.entries(dir);
        let is_profile = entries.iter().any(|(name, _)| name == ".cargo-lock" || name == ".fingerprint");
        for (name, path) in entries {
            match name.as_str() {
                "CACHEDIR.TAG" | ".rustc_info.json" => self.compiled.push(path),
                _ if !is_profile && depth > 0 => self.visit(&path, workspace, depth - 1),
                _ if !is_profile => {}
                "incremental" => self.compiled.push(path),
                "deps" => {
                    self.note_sources(&path, workspace);
                    self.compiled.push(path);
                }
                "examples" => {
                    let hashed = self.entries(&path).into_iter().filter(|(name, _)| without_hash(name) != name);
                    self.compiled.extend(hashed.map(|(_, path)| path));
                }
                "build" | ".fingerprint" => {
                    for (unit, path) in self.entries(&path) {
                        let is_own = self.own_packages.contains(without_hash(&unit));
                        self.runs_own_code |= is_own && name == "build";
                        if is_own { &mut self.own } else { &mut self.compiled }.push(path);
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
