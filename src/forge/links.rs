//! Pages on which a person can do what we cannot.

use super::Head;
use super::remote::{Remote, Transport, escape};

/// Where a person can open a pull request for `head`, as far as the address tells.
pub fn page_to_propose(remote_url: &str, head: &Head, base: &str) -> Option<String> {
    let target = Remote::parse(remote_url)?;
    let source = Remote::parse(&head.remote_url).filter(|source| web_host(source) == web_host(&target))?;
    let is_named = |names: &[&str]| target.host.split(['.', '-']).any(|label| names.contains(&label));
    let is_fork = (&source.prefix, &source.owner, &source.name) != (&target.prefix, &target.owner, &target.name);
    let compare = || {
        let in_path = |branch: &str| escape(branch).replace("%2F", "/");
        let owner = if is_fork { escape(&source.owner) + ":" } else { String::new() };
        format!("{}/compare/{}...{owner}{}", page(&target), in_path(base), in_path(&head.branch))
    };
    let branch = escape(&head.branch);
    if is_named(&["github", "ghe"]) {
        Some(compare() + "?expand=1")
    } else if is_named(&["gitea", "forgejo", "codeberg"]) {
        Some(compare())
    } else if is_named(&["gitlab"]) {
        let query =
            format!("merge_request%5Bsource_branch%5D={branch}&merge_request%5Btarget_branch%5D={}", escape(base));
        Some(format!("{}/-/merge_requests/new?{query}", page(&source)))
    } else if web_host(&target) == "bitbucket.org" {
        let repository = if is_fork { format!("{}/{}::", target.owner, target.name) } else { String::new() };
        Some(format!("{}/pull-requests/new?source={branch}&dest={}", page(&source), escape(&(repository + base))))
    } else {
        None
    }
}

/// The large forges take ssh on port 443 under a name of its own.
fn web_host(remote: &Remote) -> &str {
    ["ssh.", "altssh."].iter().find_map(|label| remote.host.strip_prefix(label)).unwrap_or(&remote.host)
}

fn page(remote: &Remote) -> String {
    let scheme = if remote.transport == Transport::Http { "http" } else { "https" };
    let host = if remote.is_on_the_web() { remote.authority() } else { web_host(remote).to_owned() };
    format!("{scheme}://{host}/{}{}", remote.escaped_prefix(), remote.escaped_name())
}

#[test]
fn each_forge_has_its_page() {
    let gitlab = "https://gitlab.com/g/s/r/-/merge_requests/new\
                  ?merge_request%5Bsource_branch%5D=x%2Fa%23b&merge_request%5Btarget_branch%5D=main";
    for (target, fork, expected) in [
        ("https://me:secret@github.com/o/r.git", None, "https://github.com/o/r/compare/main...x/a%23b?expand=1"),
        (
            "ssh://git@ssh.github.com:443/o/r",
            Some("git@github.com:me/r"),
            "https://github.com/o/r/compare/main...me:x/a%23b?expand=1",
        ),
        ("https://gitea.corp:8/git/o/r", None, "https://gitea.corp:8/git/o/r/compare/main...x/a%23b"),
        ("git@gitlab.com:g/s/r.git", None, gitlab),
        ("git@bitbucket.org:o/r", None, "https://bitbucket.org/o/r/pull-requests/new?source=x%2Fa%23b&dest=main"),
        ("git@github.com:o/r", Some("git@codeberg.org:o/r"), ""),
        ("git@server:o/r", None, ""),
        ("/srv/github.com/o/r", None, ""),
    ] {
        let head = Head { remote_url: fork.unwrap_or(target).to_owned(), branch: "x/a#b".to_owned() };
        assert_eq!(page_to_propose(target, &head, "main").unwrap_or_default(), expected);
    }
}
