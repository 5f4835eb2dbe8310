//! Finding what an agent would load from a checkout.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::config::ACP;
use crate::{Result, refuse};

const GITHUB: &str = ".github";
/// A mount in one would keep the package manager from replacing it.
const DEPENDENCIES: [&str; 2] = ["node_modules", ".venv"];

/// The real places, relative to `checkout`, and none within another.
pub fn paths_in(checkout: &Path) -> Result<Vec<PathBuf>> {
    let checkout = checkout.canonicalize()?;
    let mut found = Vec::new();
    let mut entries = WalkDir::new(&checkout).min_depth(1).into_iter();
    while let Some(entry) = entries.next() {
        let Ok(entry) = entry else { continue };
        if entry.file_type().is_dir() && DEPENDENCIES.iter().any(|name| entry.file_name() == *name) {
            entries.skip_current_dir();
        } else if entry.file_name() == GITHUB {
            let dir = real_place(entry.path(), &checkout)?;
            let within = ACP.hidden_in_github.iter().map(|name| dir.join(name));
            found.extend(within.filter(|path| path.symlink_metadata().is_ok()));
        } else if ACP.hidden_names.iter().any(|name| entry.file_name() == name.as_str()) {
            found.push(entry.path().to_owned());
            if entry.file_type().is_dir() {
                entries.skip_current_dir();
            }
        }
    }
    let mut places = found.iter().map(|path| real_place(path, &checkout)).collect::<Result<Vec<_>>>()?;
    places.sort();
    places.dedup_by(|later, earlier| later.starts_with(earlier));
    Ok(places.iter().filter_map(|place| place.strip_prefix(&checkout).ok()).map(Path::to_owned).collect())
}

/// A mount follows a link, and one that leads out of the checkout here can lead back into it in the sandbox.
fn real_place(path: &Path, checkout: &Path) -> Result<PathBuf> {
    // Nor may a link hide source code from a reviewer.
    let is_alike = |real: &Path| path.extension().is_none_or(|it| it != "md") || real.extension() == path.extension();
    match path.canonicalize() {
        Ok(real) if real.starts_with(checkout) && real != checkout && is_alike(&real) => Ok(real),
        _ => {
            let link = path.strip_prefix(checkout).unwrap_or(path).display();
            refuse!(
                "{link} is a link to nothing of its kind in the checkout, so it cannot be hidden from an ACP agent",
                "Remove the link, or give the role to Claude Code or Codex."
            )
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    fn hidden(files: &[&str], links: &[(&str, &str)]) -> Option<String> {
        let checkout = tempfile::tempdir().unwrap();
        for file in files.iter().map(|file| checkout.path().join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        for (link, target) in links {
            symlink(target, checkout.path().join(link)).unwrap();
        }
        let paths = paths_in(checkout.path()).ok()?;
        Some(paths.iter().map(|path| path.to_str().unwrap()).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn settings_are_found_at_any_depth_and_through_links() {
        let files = [".claude/AGENTS.md", "a/b/GEMINI.md", "ci/hooks/x", "ci/workflows/y", "notes.md", "src/hooks/z"];
        let links = [(".github", "ci"), ("AGENTS.md", "notes.md"), ("CLAUDE.md", "AGENTS.md"), (".agents", ".claude")];
        assert_eq!(hidden(&files, &links).unwrap(), ".claude a/b/GEMINI.md ci/hooks notes.md");
    }

    #[test]
    fn a_link_that_cannot_be_followed_here_is_refused() {
        for link in [
            (".opencode", "/sandbox/work/x"),
            (".github", "../work/x"),
            ("AGENTS.md", "/etc/passwd"),
            (".gemini", "."),
            ("CONTEXT.md", "x"),
        ] {
            assert_eq!(hidden(&["x/y"], &[link]), None, "{link:?}");
        }
    }
}
