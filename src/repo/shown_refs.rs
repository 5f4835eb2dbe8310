//! The user's refs that a sandbox sees: the target, what it follows, and the tags that those reach.

use std::collections::BTreeMap;
use std::path::Path;

use git2::Reference;

use super::{PackUse, Repo, shown};
use crate::Result;
use crate::model::{CommitId, Hash};
use crate::os::{HostCommand, Stop};

/// What a project's main line is called where no remote says.
const USUAL_BRANCHES: [&str; 2] = ["main", "master"];

#[derive(Debug)]
pub struct ShownRefs {
    /// The target, as far as the sandbox's own commit has it.
    tip: CommitId,
    /// Local and remote ones, by their full names.
    branches: BTreeMap<String, CommitId>,
    remote: Option<Remote>,
    /// Stands for all of the repository's tags, if it has any. Which of them to show takes a walk through history.
    tags: Option<Hash>,
}

#[derive(Debug)]
struct Remote {
    name: String,
    url: Option<String>,
    /// The full name of the branch that its `HEAD` names.
    default_branch: Option<String>,
    /// The target, and the remote's own name for the branch that it follows.
    following: Option<(String, String)>,
}

pub struct Tag {
    pub name: String,
    pub id: String,
    is_annotated: bool,
}

impl ShownRefs {
    pub fn id(&self) -> Hash {
        Hash::of(format!("{self:?}"))
    }

    /// Whether the history of the target has all that they need.
    pub fn are_all_on_target(&self) -> bool {
        self.tags.is_none() && self.remote_tips().is_empty()
    }

    fn remote_tips(&self) -> Vec<CommitId> {
        let remote = self.branches.iter().filter(|(name, tip)| name.starts_with("refs/remotes/") && **tip != self.tip);
        remote.map(|(_, tip)| tip.clone()).collect()
    }

    /// In the format of `packed-refs`.
    pub fn listing(&self, tags: &[Tag]) -> String {
        let branches = self.branches.iter().map(|(name, tip)| format!("{tip} {name}\n"));
        branches.chain(tags.iter().map(|Tag { name, id, .. }| format!("{id} {name}\n"))).collect()
    }

    /// The name of the remote's `HEAD`, with the branch that it names and its commit.
    pub(super) fn remote_head(&self) -> Option<(String, &String, &CommitId)> {
        let remote = self.remote.as_ref()?;
        let branch = remote.default_branch.as_ref()?;
        Some((format!("refs/remotes/{}/HEAD", remote.name), branch, self.branches.get(branch)?))
    }

    /// In the format of git's settings.
    pub(super) fn settings(&self) -> String {
        let Some(Remote { name, url, following, .. }) = &self.remote else { return String::new() };
        let mut lines = vec![format!("[remote {}]", quoted(name))];
        lines.extend(url.iter().map(|url| format!("url = {}", quoted(url))));
        lines.push(format!("fetch = {}", quoted(&format!("+refs/heads/*:refs/remotes/{name}/*"))));
        if let Some((branch, merge)) = following {
            lines.push(format!("[branch {}]\nremote = {}\nmerge = {}", quoted(branch), quoted(name), quoted(merge)));
        }
        lines.join("\n") + "\n"
    }
}

pub(super) fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', ""))
}

/// An address with no login in it. A token can be its user, its password or its query.
fn without_login(address: &str) -> Option<String> {
    let address = match url::Url::parse(address) {
        Ok(mut url) if url.has_host() => {
            url.set_password(None).ok()?;
            if url.scheme() != "ssh" {
                url.set_username("").ok()?;
            }
            url.set_query(None);
            url.to_string()
        }
        // Such as `git@host:path`. A helper's command, as in `ext::`, could hold anything.
        _ if !address.contains("::") && !address.contains("://") => address.to_owned(),
        _ => return None,
    };
    (crate::secrets::redact(&address) == address).then_some(address)
}

impl Repo {
    /// For a sandbox whose own commit is `head`, and whose `target` is at `tip`.
    ///
    /// A local branch is shown where `head` left it. That gives the usual `git diff main...HEAD`, and no more history.
    pub fn shown_refs(&self, target: &str, tip: &CommitId, head: &CommitId) -> Result<ShownRefs> {
        let on_remote = self.as_remote_branch(target)?;
        let target = self.local_name(target)?;
        let parting = || self.merge_bases(head, tip).unwrap_or_default().pop().unwrap_or(tip.clone());
        let tip = self.env.recently(("parting", head, tip), parting);
        let remote = self.remote_of(&target, on_remote.map(|it| it.remote));
        let mut lines = Vec::from(USUAL_BRANCHES);
        let default_branch = remote.as_ref().and_then(|it| {
            it.default_branch.as_ref()?.strip_prefix("refs/remotes/")?.strip_prefix(&it.name)?.strip_prefix('/')
        });
        lines.extend(default_branch);

        let mut branches = BTreeMap::new();
        for line in lines.iter().filter(|line| **line != target) {
            let parting = self.find_tip(line)?.and_then(|other| self.merge_bases(&other, &tip).ok()?.pop());
            branches.extend(parting.map(|commit| (format!("refs/heads/{line}"), commit)));
        }
        let own = format!("refs/heads/{target}");
        let upstream = self.git.branch_upstream_name(&own).ok().map(|name| shown(&name));
        // An audit's target can be any revision.
        if Reference::is_valid_name(&own) {
            branches.insert(own, tip.clone());
        }
        if let Some(remote) = &remote {
            lines.push(&target);
            // A fork has both of these, and scripts name either.
            let remotes = [remote.name.as_str(), "origin", "upstream"];
            let published = lines.iter().flat_map(|line| remotes.map(|remote| format!("refs/remotes/{remote}/{line}")));
            for name in published.chain(upstream.filter(|name| name.starts_with("refs/remotes/"))) {
                branches.extend(self.git.refname_to_id(&name).ok().map(|id| (name, CommitId::new(id))));
            }
        }
        Ok(ShownRefs { tip, branches, remote, tags: self.all_tags()? })
    }

    fn remote_of(&self, target: &str, named: Option<String>) -> Option<Remote> {
        let followed = self.setting_of("branch", target, "remote").filter(|name| name != ".");
        let merge = self.setting_of("branch", target, "merge").filter(|_| followed.is_some());
        let name = named.or(followed).unwrap_or("origin".to_owned());
        let url = self.setting_of("remote", &name, "url");
        let head = self.git.find_reference(&format!("refs/remotes/{name}/HEAD")).ok();
        let has_branches = self.git.references_glob(&format!("refs/remotes/{name}/*")).ok()?.next().is_some();
        (url.is_some() || has_branches).then(|| Remote {
            url: url.as_deref().and_then(without_login),
            default_branch: head.and_then(|head| head.symbolic_target_bytes().map(shown)),
            following: merge.map(|merge| (target.to_owned(), merge)),
            name,
        })
    }

    fn all_tags(&self) -> Result<Option<Hash>> {
        let tags = self.git.references_glob("refs/tags/*")?.flatten();
        let tags: BTreeMap<_, _> = tags.map(|tag| (shown(tag.name_bytes()), tag.target())).collect();
        Ok((!tags.is_empty()).then(|| Hash::of(format!("{tags:?}"))))
    }

    /// The tags on the history that `refs` show. Any other may mark private work.
    pub fn reached_tags(&self, refs: &ShownRefs, stop: &Stop) -> Result<Vec<Tag>> {
        if refs.tags.is_none() {
            return Ok(Vec::new());
        }
        let merged = refs.remote_tips().into_iter().chain([refs.tip.clone()]).map(|tip| format!("--merged={tip}"));
        let git = self.cli()?.args(["for-each-ref", "--format=%(objectname) %(refname) %(type)"]).args(merged);
        let listing = git.arg("refs/tags").within(HostCommand::LONG_TIME_LIMIT).stopped_by(stop).text()?;
        let tag = |line: &str| match line.trim_end().split(' ').collect::<Vec<_>>()[..] {
            [id, name] => Some(Tag { name: name.to_owned(), id: id.to_owned(), is_annotated: false }),
            [id, name, "commit"] => Some(Tag { name: name.to_owned(), id: id.to_owned(), is_annotated: true }),
            _ => None,
        };
        Ok(listing.lines().filter_map(tag).collect())
    }

    /// Writes into `dir` the objects of `refs` and `tags` that the history of the target lacks.
    pub fn pack_shown(&self, refs: &ShownRefs, tags: &[Tag], dir: &Path, stop: &Stop) -> Result<()> {
        let remote_tips = refs.remote_tips();
        if !remote_tips.is_empty() {
            self.pack(&remote_tips, Some(&refs.tip), dir, PackUse::Lasting, stop)?;
        }
        let annotations: String = tags.iter().filter(|tag| tag.is_annotated).map(|it| format!("{}\n", it.id)).collect();
        if !annotations.is_empty() {
            let git = self.cli()?.args(["pack-objects", "--quiet"]).arg(dir.join("pack"));
            git.input(annotations.as_bytes())?.stopped_by(stop).run()?;
        }
        Ok(())
    }
}

#[test]
fn a_remotes_address_is_shown_without_its_login() {
    for (address, expected) in [
        ("https://example.com/a/b.git", Some("https://example.com/a/b.git")),
        ("https://token@example.com/a.git?key=1", Some("https://example.com/a.git")),
        ("https://me:word@example.com/a.git", Some("https://example.com/a.git")),
        ("ssh://git:word@example.com/a.git", Some("ssh://git@example.com/a.git")),
        ("git@example.com:a/b.git", Some("git@example.com:a/b.git")),
        ("ext::ssh -i key %S", None),
        ("https://me:word@[broken/a.git", None),
    ] {
        assert_eq!(without_login(address).as_deref(), expected);
    }
}
