//! Finding the changed lines that the change's own tests do not hold.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use crate::checks::Fate;
use crate::engine::claimed::ClaimedChange;
use crate::model::*;
use crate::mutants::{self, Mutant};
use crate::project::Survey;
use crate::repo::FileChange;
use crate::runners::Selection;
use crate::{Result, gate};

/// For all of them. A suite that takes longer may use the time of one run.
const TIME_FOR_MUTANTS: Duration = Duration::from_secs(20);
const MOST_MUTANTS: usize = 500;
const MOST_FILES: usize = 500;

/// A check that runs some of the change's own tests.
struct OwnTests<'a> {
    check: &'a Check,
    /// Empty if its tests are not known by name.
    selection: Selection,
    /// Those that the change wrote tests in.
    files: &'a [String],
    duration: Duration,
}

impl OwnTests<'_> {
    /// Tests in a language that is not parsed, such as a shell's, may run anything.
    fn may_run(&self, path: &str) -> bool {
        let files = if self.selection.files.is_empty() { self.files } else { &self.selection.files };
        let family = mutants::family_of(path);
        family.is_none()
            || files.is_empty()
            || files.iter().any(|it| mutants::family_of(it).is_none_or(|it| Some(it) == family))
    }
}

impl ClaimedChange {
    pub fn try_mutants(&self, survey: &Survey, diff: &Diff) -> Result<()> {
        self.while_checking(NAME_OF_MUTANTS.to_owned(), || {
            let started = Instant::now();
            let own = self.own_tests(survey, diff)?;
            let mut score = MutationScore::default();
            let mut all = Vec::new();
            for (path, mutants) in self.changed_code(survey, diff)? {
                if own.iter().any(|tests| tests.may_run(&path)) {
                    all.extend(mutants)
                } else {
                    score.untested.push(path)
                }
            }
            let line_of = |mutant: &Mutant| (mutant.path.clone(), mutant.line);
            score.lines = all.iter().map(line_of).collect::<BTreeSet<_>>().len();
            let all: Vec<_> = mutants::spread(all).into_iter().take(MOST_MUTANTS).collect();

            let fates = self.fates(survey, diff, &own, &all, started)?;
            let with = |is_wanted: fn(Fate) -> bool| {
                all.iter().zip(&fates).filter(move |(_, fate)| is_wanted(**fate)).map(|(mutant, _)| mutant)
            };
            score.tried = with(|fate| fate != Fate::Untried).count();
            score.tried_lines = with(|fate| fate != Fate::Untried).map(line_of).collect::<BTreeSet<_>>().len();
            let unheld = |it: &Mutant| UnheldLine { path: it.path.clone(), line: it.line, fault: it.fault.clone() };
            score.unheld = with(|fate| fate == Fate::Unnoticed).map(unheld).collect();
            score.unheld.sort_by_key(|it| (it.path.clone(), it.line));
            score.unheld.dedup_by_key(|it| (it.path.clone(), it.line));

            let policy = &survey.config.policy;
            Ok(vec![Event::MutantsTried(MutationResult {
                digest: diff.digest.clone(),
                definition: policy.definition_of_tests(),
                sandbox: policy.sandbox,
                score,
                millis: started.elapsed().as_millis() as u64,
            })])
        })
    }

    fn own_tests<'a>(&self, survey: &'a Survey, diff: &Diff) -> Result<Vec<OwnTests<'a>>> {
        let policy = &survey.config.policy;
        let Some(written) = survey.candidate.trial_trees.iter().find(|it| it.trial == Trial::NewTests) else {
            return Ok(Vec::new());
        };
        let mut own = Vec::new();
        for check in policy.test_checks() {
            let Some(result) = gate::results(&survey.change, diff, policy, check).pop() else { continue };
            let duration = Duration::from_millis(result.millis);
            let selection = match result.tests {
                Some(_) => self.both_sides(survey, check, result)?.comparison.own,
                None => Selection::default(),
            };
            own.push(OwnTests { check, selection, files: &written.paths, duration });
        }
        // Without a test of its own by name, as when it has only edited their data, any test may be the one.
        if own.iter().any(|tests| !tests.selection.tests.is_empty()) {
            own.retain(|tests| !tests.selection.tests.is_empty());
        }
        Ok(own)
    }

    /// Each source file that has new code, with the faults that can be made in that.
    fn changed_code(&self, survey: &Survey, diff: &Diff) -> Result<Vec<(String, Vec<Mutant>)>> {
        let repo = self.project.repo()?;
        let sources: BTreeSet<_> = survey.candidate.sources.iter().collect();
        let mut files = repo.review_diff(&survey.candidate.onto, &diff.tree, &survey.tip)?;
        files.retain(|file| {
            sources.contains(&file.path) && !file.is_generated && !matches!(file.kind, FileChange::Deleted)
        });
        let mut changed = Vec::new();
        for file in files.into_iter().filter(|file| !file.new_lines.is_empty()).take(MOST_FILES) {
            let Some(source) = repo.source_at(&diff.tree, &file.path)? else { continue };
            match mutants::changes_in(&file.path, &source, &file.new_lines) {
                Some(changes) if !changes.has_code => {}
                changes => changed.push((file.path, changes.map(|it| it.mutants).unwrap_or_default())),
            }
        }
        Ok(changed)
    }

    /// What one check does not notice, the next still may.
    fn fates(
        &self,
        survey: &Survey,
        diff: &Diff,
        own: &[OwnTests],
        all: &[Mutant],
        started: Instant,
    ) -> Result<Vec<Fate>> {
        let allowance = own.iter().map(|tests| tests.duration).fold(TIME_FOR_MUTANTS, Duration::max);
        let mut fates = vec![Fate::Untried; all.len()];
        for (done, tests) in own.iter().enumerate() {
            let is_open = |position: &usize| fates[*position] != Fate::Noticed && tests.may_run(&all[*position].path);
            let open: Vec<_> = (0..all.len()).filter(is_open).collect();
            let within = allowance.saturating_sub(started.elapsed()) / (own.len() - done) as u32;
            // Code with a fault in it is not let near a real database.
            if tests.check.network == CheckNetwork::Host || !tests.check.connect.is_empty() {
                continue;
            }
            // A whole suite must fit twice, once without any fault.
            if open.is_empty() || tests.selection.tests.is_empty() && within < 2 * tests.duration {
                continue;
            }
            let mutants = open.iter().map(|position| all[*position].clone()).collect();
            let runner = self.check_runner(survey);
            let found = runner.fates(
                &survey.candidate.onto,
                &diff.tree,
                tests.check,
                tests.selection.clone(),
                mutants,
                within,
            )?;
            for (position, fate) in open.into_iter().zip(found).filter(|(_, fate)| *fate != Fate::Untried) {
                fates[position] = fate;
            }
        }
        Ok(fates)
    }
}
