mod ci;
mod ecosystems;

use std::collections::BTreeSet;

use super::{Detected, Tree, detect};
use crate::Result;

/// Each file is its path, then perhaps a colon and its text.
pub struct Listed<'a>(pub &'a [&'a str]);

impl Listed<'_> {
    fn split(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|file| file.split_once(':').unwrap_or((file, "")))
    }
}

impl Tree for Listed<'_> {
    fn entries(&self, dir: &str) -> Result<Vec<(String, bool)>> {
        let within = self.split().filter_map(|(path, _)| std::path::Path::new(path).strip_prefix(dir).ok()?.to_str());
        let entries =
            within.map(|rest| rest.split_once('/').map_or((rest.into(), false), |(dir, _)| (dir.into(), true)));
        Ok(entries.collect::<BTreeSet<_>>().into_iter().collect())
    }

    fn text(&self, file: &str) -> Result<String> {
        Ok(self.split().find(|(path, _)| *path == file).unwrap().1.to_owned())
    }
}

fn detected(files: &[&str]) -> Detected {
    detect(&Listed(files)).unwrap().unwrap_or_default()
}

/// The commands of the checks that are optional, or of those that are not.
fn checks(files: &[&str], optional: bool) -> Vec<String> {
    let all = detected(files).commands.checks.into_iter();
    all.filter(|check| check.optional == optional).map(|check| check.run).collect()
}
