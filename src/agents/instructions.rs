//! Standing instructions for a builder. We gather them ourselves, so that they come from the target and not from
//! whatever the worktree holds by now.

use std::path::{Path, PathBuf};

use crate::text;

/// Past this many bytes, a file is named instead of quoted.
const MOST_QUOTED: usize = 96 << 10;

/// The user's own instructions for one project, in their checkout.
pub const LOCAL_FILE: &str = "CLAUDE.local.md";

/// `paths` are the target's files; `read` gives one of those, or, by an absolute path, one of the user's own.
pub fn gather(
    global: impl IntoIterator<Item = PathBuf>,
    home: &Path,
    paths: &[String],
    read: impl Fn(&Path) -> Option<Vec<u8>>,
) -> String {
    let mut project: Vec<&Path> = paths.iter().map(Path::new).filter(|path| is_instructions(path)).collect();
    project.sort_by_key(|path| scope(path).components().count());
    let mut pending: Vec<PathBuf> = global.into_iter().chain(project.into_iter().map(Path::to_owned)).collect();
    pending.reverse();

    let mut gathered = String::new();
    let mut seen = Vec::new();
    while let Some(path) = pending.pop() {
        let Some(content) = read(&path).map(|bytes| text::as_saved(&bytes)) else { continue };
        if content.trim().is_empty() || seen.contains(&content) {
            continue;
        }
        let heading = match scope(&path).to_string_lossy() {
            _ if path.is_absolute() => "The user's own instructions".to_owned(),
            dir if dir.is_empty() || !is_instructions(&path) => {
                format!("The project's instructions, from {}", path.display())
            }
            dir => format!("The project's instructions for {dir}/, from {}", path.display()),
        };
        if gathered.len() + content.len() > MOST_QUOTED && path.is_relative() {
            gathered += &format!("\n# {heading}\n\nToo long to quote; read that file when it applies.\n");
        } else {
            gathered += &format!("\n# {heading}\n\n{}\n", content.trim());
            pending.extend(imports(&path, &content, home).into_iter().rev());
        }
        seen.push(content);
    }
    gathered
}

fn is_instructions(path: &Path) -> bool {
    let is_rule = path.starts_with(".claude/rules") && path.extension().is_some_and(|extension| extension == "md");
    is_rule || path.ends_with("CLAUDE.md") || path.ends_with("AGENTS.md")
}

/// The directory to which a file's instructions apply.
fn scope(path: &Path) -> &Path {
    path.parent().filter(|_| !path.starts_with(".claude")).unwrap_or(Path::new(""))
}

/// The files that `@path` words name. Only the user's own files may reach outside the repository.
fn imports(file: &Path, content: &str, home: &Path) -> Vec<PathBuf> {
    let names = content.split_whitespace().filter_map(|word| word.strip_prefix('@'));
    let resolve =
        |name: &str| name.strip_prefix("~/").map_or_else(|| file.with_file_name("").join(name), |rest| home.join(rest));
    let paths = names.map(|name| resolve(name.trim_end_matches(['.', ',', ';', ':', ')'])));
    paths.filter(|path| path.is_absolute() == file.is_absolute()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn imports_are_followed_once_and_a_project_cannot_import_the_users_files() {
        let files = [
            ("/home/.claude/CLAUDE.md", "mine @~/style.md"),
            ("/home/style.md", "my style"),
            ("/home/secret", "private words"),
            ("web/AGENTS.md", "web rule"),
            ("CLAUDE.md", "\u{feff}See @AGENTS.md.\r\n@~/secret @/home/secret"),
            ("AGENTS.md", "root rule @CLAUDE.md"),
        ];
        let read = |path: &Path| files.iter().find(|file| Path::new(file.0) == path).map(|file| file.1.into());
        let paths = ["web/AGENTS.md", "CLAUDE.md", "AGENTS.md"].map(String::from);
        let gathered = gather(Some(files[0].0.into()), Path::new("/home"), &paths, read);
        let lines: Vec<_> = gathered.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
        let expected = [
            "mine @~/style.md",
            "my style",
            "See @AGENTS.md.",
            "@~/secret @/home/secret",
            "root rule @CLAUDE.md",
            "web rule",
        ];
        assert_eq!(lines, expected);
        assert!(gathered.contains("instructions for web/, from web/AGENTS.md"));
    }
}
