//! Putting our pre-push hook beside the user's own, and taking it out again.
//!
//! Hooks often go by their own name, or find their helpers relative to themselves. So one that was there before is not
//! renamed: it moves to a directory next to the hooks', with links to all that used to be around it.

use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::repo::Repo;
use crate::{Context, Problem, Result, refuse};

const NAME: &str = "pre-push";
const SCRIPT: &str = include_str!("pre-push.sh");
/// These two are in the script.
const MARK: &str = "# Written by `supervisor hook install`";
const PROGRAM: &str = "/usr/local/bin/supervisor";

pub struct Hook<'a> {
    repo: &'a Repo,
    dir: PathBuf,
    aside: PathBuf,
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

impl<'a> Hook<'a> {
    pub fn of(repo: &'a Repo) -> Result<Self> {
        let named = repo.hooks_dir()?;
        if let Err(error) = fs::create_dir_all(&named) {
            let named = named.display();
            refuse!("{named} cannot hold hooks: {error}", "Set core.hooksPath to a directory, or unset it.");
        }
        let dir = named.canonicalize()?;
        let mut aside = dir.clone().into_os_string();
        aside.push(Repo::HOOKS_ASIDE);
        Ok(Self { repo, dir, aside: aside.into() })
    }

    pub fn path(&self) -> PathBuf {
        self.dir.join(NAME)
    }

    /// Where the user's own hook is while ours is installed.
    pub fn earlier(&self) -> Option<PathBuf> {
        Some(self.aside.join(NAME)).filter(|path| exists(path))
    }

    /// Whether other repositories may use the same directory.
    pub fn is_shared(&self) -> Result<bool> {
        Ok(!self.dir.starts_with(self.repo.root()) && !self.dir.starts_with(self.repo.common_dir()?))
    }

    pub fn is_installed(&self) -> bool {
        fs::read_to_string(self.path()).is_ok_and(|script| script.lines().any(|line| line.starts_with(MARK)))
    }

    /// `path` from the root, if git would see it as part of the checkout.
    fn in_checkout(&self, path: &Path) -> Result<Option<PathBuf>> {
        let is_gits = path.starts_with(self.repo.common_dir()?);
        Ok(path.strip_prefix(self.repo.root()).ok().filter(|_| !is_gits).map(Path::to_owned))
    }

    /// Refuses if writing or removing the hook would lose something, or change the project.
    fn check_replaceable(&self) -> Result<()> {
        let is_ours = |line: &str| {
            SCRIPT.lines().any(|it| it == line) || line.starts_with("program=") || line.starts_with("has_earlier=")
        };
        if self.is_installed() && !fs::read_to_string(self.path())?.lines().all(is_ours) {
            let path = self.path().display().to_string();
            refuse!("{path} has been edited since it was installed", "Take your lines out, or keep it up by hand.");
        }
        let Some(path) = self.in_checkout(&self.path())? else { return Ok(()) };
        if self.repo.is_tracked(&path)? {
            let path = path.display();
            refuse!(
                "{path} is tracked, so changing it would change the project",
                "Edit it yourself. The check is `supervisor hook pre-push`, which needs the hook's stdin."
            );
        }
        Ok(())
    }

    /// Has the hook call `program`, or else the one on PATH.
    pub fn install(&self, program: &Path) -> Result<()> {
        self.check_replaceable()?;
        let program = shlex::try_quote(&program.to_string_lossy())?.into_owned();
        let mut draft =
            tempfile::NamedTempFile::new_in(&self.dir).cannot(format_args!("write in {}", self.dir.display()))?;
        self.exclude(true)?;
        if exists(&self.path()) && !self.is_installed() {
            self.set_aside()?;
        }
        // A file that only turns up there later is no hook of the user's.
        let script = SCRIPT.replacen("has_earlier=false", &format!("has_earlier={}", self.earlier().is_some()), 1);
        draft.write_all(script.replacen(PROGRAM, &program, 1).as_bytes())?;
        draft.as_file().set_permissions(fs::Permissions::from_mode(0o755))?;
        draft.persist(self.path()).cannot(format_args!("write {}", self.path().display()))?;
        if self.earlier().is_some() { self.link_neighbours() } else { Ok(()) }
    }

    /// The user's hook stays in place until ours replaces it, so that no push finds neither.
    fn set_aside(&self) -> Result<()> {
        let path = self.path();
        let kept = self.aside.join(NAME);
        // A hook that runs what is in such a directory may not follow a link to it, and would run nothing.
        let is_its_own = |dir: &PathBuf| dir.is_dir() && dir.file_stem().is_some_and(|stem| stem == NAME);
        if let Some(dir) = fs::read_dir(&self.dir)?.flatten().map(|entry| entry.path()).find(is_its_own) {
            let dir = dir.display();
            refuse!(
                "your hook has its parts in {dir}, and might not find them if it were moved",
                "Add a script there that runs `supervisor hook pre-push` with the hook's stdin."
            );
        }
        if exists(&kept) {
            // Some tool has written its hook over ours.
            if fs::read(&kept).ok() == fs::read(&path).ok() {
                return Ok(());
            }
            let cause = format!("{} is not supervisor's, and {} holds an earlier hook", path.display(), kept.display());
            return Err(Problem::new(cause, "Make one hook of the two, remove the other, and install again."));
        }
        let moved = fs::create_dir_all(&self.aside).and_then(|()| match path.read_link() {
            Ok(destination) => symlink(destination, &kept),
            Err(_) => fs::copy(&path, &kept).map(drop),
        });
        moved.cannot(format_args!("keep your hook as {}", kept.display()))
    }

    fn link_neighbours(&self) -> Result<()> {
        let back = Path::new("..").join(self.dir.file_name().unwrap_or_default());
        for entry in fs::read_dir(&self.dir)? {
            let name = entry?.file_name();
            if !exists(&self.aside.join(&name)) {
                symlink(back.join(&name), self.aside.join(&name))?;
            }
        }
        Ok(())
    }

    pub fn uninstall(&self) -> Result<()> {
        if !self.is_installed() {
            return Ok(());
        }
        self.check_replaceable()?;
        let undone = self.earlier().map_or_else(|| fs::remove_file(self.path()), |kept| fs::rename(kept, self.path()));
        undone.cannot(format_args!("replace {}", self.path().display()))?;
        // Only links go. What the user's hook may have written there stays, and with it the directory.
        let entries = fs::read_dir(&self.aside).into_iter().flatten().flatten().map(|entry| entry.path());
        entries.filter(|path| path.is_symlink()).try_for_each(fs::remove_file)?;
        let _ = fs::remove_dir(&self.aside);
        self.exclude(false)
    }

    /// Keeps what we put into a checkout out of `git status`, or stops doing so.
    fn exclude(&self, is_wanted: bool) -> Result<()> {
        let paths = [self.in_checkout(&self.path())?, self.in_checkout(&self.aside)?];
        let escaped = |path: &PathBuf| {
            let escape = |c: char| if "\\*?[ ".contains(c) { format!("\\{c}") } else { c.into() };
            format!("/{}\n", path.to_string_lossy().chars().map(escape).collect::<String>())
        };
        let lines: String = paths.iter().flatten().map(escaped).collect();
        if lines.is_empty() {
            return Ok(());
        }
        let file = self.repo.common_dir()?.join("info/exclude");
        let block = format!("\n{MARK}\n{lines}");
        let rest = match fs::read_to_string(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            read => read.cannot(format_args!("read {}", file.display()))?.replace(&block, ""),
        };
        let written = fs::create_dir_all(file.with_file_name(""))
            .and_then(|()| fs::write(&file, if is_wanted { rest + &block } else { rest }));
        written.cannot(format_args!("write {}", file.display()))
    }
}
