//! A repository's template for the description of a pull request.

use crate::text;

const DIRS: &[&str] = &[".forgejo/", ".gitea/", ".github/", "", "docs/"];
const NAMES: &[&str] = &["pull_request_template", "PULL_REQUEST_TEMPLATE", "Pull_Request_Template"];
const EXTENSIONS: &[&str] = &[".md", ".txt", ""];

/// The first that is where a forge looks. `read` gives the text of a file in the repository.
pub fn template(read: impl Fn(&str) -> Option<String>) -> Option<String> {
    let stems = DIRS.iter().flat_map(|dir| NAMES.iter().map(move |name| format!("{dir}{name}")));
    let paths = stems.flat_map(|stem| EXTENSIONS.iter().map(move |extension| format!("{stem}{extension}")));
    let mut texts = paths.filter_map(|path| read(&path)).map(|it| text::without_front_matter(&it));
    texts.find(|it| !it.trim().is_empty())
}

#[test]
fn a_forges_own_directory_comes_first() {
    let among = |files: &[(&str, &str)]| template(|path| Some(files.iter().find(|it| it.0 == path)?.1.to_owned()));
    let in_docs = ("docs/pull_request_template.md", "general");
    let in_gitea = (".gitea/PULL_REQUEST_TEMPLATE.md", "---\nname: Usual\n---\n## Why");
    assert_eq!(among(&[in_docs, in_gitea]).unwrap().trim(), "## Why");
    assert_eq!(among(&[in_docs, (".github/pull_request_template.md", "\n")]).unwrap().trim(), "general");
    assert_eq!(among(&[("README.md", "other")]), None);
}
