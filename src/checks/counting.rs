//! Running a check's command so that it names its tests.

use std::path::Path;
use std::time::Instant;

use super::job::{CheckJob, Tests};
use super::reports::Reports;
use super::shell::Shell;
use crate::Result;
use crate::runners::{HookFile, Hooks, Reader, TestList};
use crate::sandbox::{Exit, Reach, SandboxDirs};

/// Among our files, which the sandbox cannot write.
const HOOKS: &str = "test-hooks";
/// In the sandbox's git directory, where no test looks.
const REPORTS: &str = "test-reports";

pub struct Counter<'a> {
    job: &'a CheckJob,
    dirs: &'a SandboxDirs,
    /// The tests of each round that could be counted.
    pub rounds: Vec<TestList>,
    /// A hook may be why the command failed.
    pub may_have_interfered: bool,
}

impl<'a> Counter<'a> {
    pub fn new(job: &'a CheckJob, dirs: &'a SandboxDirs) -> Self {
        Self { job, dirs, rounds: Vec::new(), may_have_interfered: false }
    }

    /// Runs `script` as often as the job asks, and gives its last exit.
    pub fn run(&mut self, shell: &mut Shell, script: &str, reach: Reach) -> Result<Exit> {
        let CheckJob { check, tests, rounds, .. } = self.job;
        if *tests == Tests::Uncounted {
            return shell.run(script, reach, check.timeout);
        }
        let inside = |part, name| shell.sandbox.inside(self.dirs, part).join(name).to_string_lossy().into_owned();
        let hooks_dir = inside(SandboxDirs::FILES, HOOKS);
        let reports_dir = inside(SandboxDirs::GIT, REPORTS);
        let hooks = Hooks { dir: &hooks_dir, reports: &reports_dir, selection: tests.selection() };
        // Its own report is then all that is read, and a hook would not know the tests by those names.
        let names_its_report = !check.report.patterns().is_empty();
        let script = if names_its_report { script.to_owned() } else { self.install(&hooks, script)? };
        let root = shell.sandbox.work_inside(self.dirs).to_string_lossy().into_owned();

        let reports = match names_its_report {
            true => Reports { dir: self.dirs.work.clone(), start: "", only: Some(&check.report) },
            false => Reports { dir: self.dirs.part(SandboxDirs::GIT), start: REPORTS, only: None },
        };

        let started = Instant::now();
        let mut done = 0;
        loop {
            let earlier = reports.find();
            let mut reader = Reader::new(&root);
            let exit = shell.run_and_read(&script, reach, check.timeout, &mut |lines| {
                if !names_its_report {
                    reader.read_output(lines);
                }
            })?;
            if earlier.and_then(|earlier| reports.read_new(&earlier, &mut reader)).is_none() {
                reader.give_up();
            }
            let list = reader.finish().map(TestList::redacted);
            // No test is to blame, and either a hook is named or a runner did not get as far as its first test.
            let counts = list.as_ref().map(TestList::counts);
            self.may_have_interfered = matches!(exit, Exit::Code(1..))
                && counts.is_none_or(|counts| counts.failed == 0)
                && (shell.output().contains(&hooks_dir) || counts.is_some_and(|counts| counts.total() == 0));
            let is_counted = list.is_some();
            self.rounds.extend(list);
            done += 1;
            let after_another = started.elapsed() / done * (done + 1);
            if !is_counted || !matches!(exit, Exit::Code(_)) || done >= rounds.most || after_another > rounds.within {
                return Ok(exit);
            }
        }
    }

    /// Gives `script` as it runs with them.
    fn install(&self, hooks: &Hooks, script: &str) -> Result<String> {
        let files = self.dirs.open(SandboxDirs::FILES)?;
        for HookFile { path, content } in hooks.files()? {
            files.replace_with_program(&Path::new(HOOKS).join(path), content.as_bytes())?;
        }
        self.dirs.open(SandboxDirs::GIT)?.make_dirs(Path::new(REPORTS))?;
        hooks.around(script)
    }
}
