//! Live progress on stderr, read from the journal while the daemon works.

use std::collections::{BTreeMap, HashSet};

use indicatif::ProgressBar;

use super::output;
use crate::daemon::{self, Request, requests};
use crate::journal::{Journal, Tail, Transcript};
use crate::model::{
    ChangeKind, ChangeName, Event, Halt, Pending, QuestionId, Record, Refusal, Refuser, StreamId, Work,
};
use crate::project::Project;
use crate::{ProblemKind, Result, text, view};

/// Makes `request`, and meanwhile tells of the events in `stream` that come after `seen`.
pub fn follow<R: Request>(project: &Project, stream: &StreamId, seen: i64, request: R) -> Result<R::Reply> {
    let mut progress = Progress::new(project, seen, has_several(project, stream)?, false)?;
    daemon::call_with_progress(project, request, |note| progress.catch_up(std::slice::from_ref(stream), note))
}

/// As [`follow`], for the end of a run.
pub fn follow_run(project: &Project, stream: &StreamId, seen: i64) -> Result<()> {
    let mut progress = Progress::new(project, seen, has_several(project, stream)?, true)?;
    let wait = requests::Wait { stream: stream.clone() };
    daemon::call_with_progress(project, wait, |note| progress.catch_up(std::slice::from_ref(stream), note))
}

fn has_several(project: &Project, stream: &StreamId) -> Result<bool> {
    Ok(project.journal()?.run(stream.as_str())?.is_some_and(|run| run.changes.len() > 1))
}

/// As [`follow`], for a request about several `streams`.
pub fn follow_several<R: Request>(project: &Project, streams: &[StreamId], seen: i64, request: R) -> Result<R::Reply> {
    let mut progress = Progress::new(project, seen, true, true)?;
    daemon::call_with_progress(project, request, |note| progress.catch_up(streams, note))
}

/// Waits for all of `runs`, and meanwhile tells of their events that come after `seen`.
pub fn follow_all(project: &Project, runs: &[StreamId], seen: i64) -> Result<()> {
    let mut progress = Progress::new(project, seen, true, false)?;
    let mut waits = runs.iter().map(|run| requests::Wait { stream: run.clone() });
    waits.try_for_each(|wait| daemon::call_with_progress(project, wait, |note| progress.catch_up(runs, note)))
}

struct Progress<'a> {
    project: &'a Project,
    journal: Journal,
    seen: i64,
    /// Not for `verify`, which prints them at its end.
    shows_logs: bool,
    /// Whether the run has several changes, so that each line must say which it is about.
    has_several: bool,
    questions: HashSet<QuestionId>,
    /// The refused connections that have been told of.
    refused: HashSet<String>,
    /// What is under way, for each change that has anything.
    under_way: BTreeMap<ChangeName, Pending>,
    spinner: Option<Spinner>,
}

/// One line for all that runs, with the output of what began last. It draws only on a terminal.
struct Spinner {
    line: ProgressBar,
    transcript: String,
    tail: Tail,
}

/// Beside the spinner. More would leave no room for output.
const MOST_LABELS: usize = 3;

impl<'a> Progress<'a> {
    fn new(project: &'a Project, seen: i64, has_several: bool, shows_logs: bool) -> Result<Self> {
        let journal = project.journal()?;
        Ok(Self {
            project,
            journal,
            seen,
            shows_logs,
            has_several,
            questions: HashSet::new(),
            refused: HashSet::new(),
            under_way: BTreeMap::new(),
            spinner: None,
        })
    }

    fn catch_up(&mut self, streams: &[StreamId], note: Option<String>) {
        if let Some(note) = note {
            self.above_spinner(|| output::note(&note));
        }
        let only = streams.first().filter(|_| streams.len() == 1);
        for record in self.journal.records_after(self.seen, only).unwrap_or_default() {
            self.seen = record.seq;
            if streams.contains(&record.stream) {
                self.tell(&record);
            }
        }
        self.update_spinner();
        self.show_latest_output();
    }

    fn tell(&mut self, record: &Record) {
        // The command itself reports how things ended, and most refusals are for the log.
        let lines = match record.event {
            // A plan's question goes to each change that waits for it.
            Event::Asked(ref question) if !self.questions.insert(question.id.clone()) => Vec::new(),
            Event::Halted(Halt::Waiting(ref hold))
                if hold.kind == ProblemKind::NeedsAnswer && !self.questions.is_empty() =>
            {
                Vec::new()
            }
            Event::Halted(Halt::Waiting(_) | Halt::Failed(_) | Halt::Broken(_)) if self.has_several => {
                view::narrate(&record.event)
            }
            Event::Refused(Refusal { by: Refuser::Proxy, ref text, .. }) if self.refused.insert(text.clone()) => {
                view::narrate(&record.event)
            }
            Event::Halted(_) | Event::Judged { .. } | Event::Refused(_) | Event::Landed(_) | Event::ChangeRemoved => {
                Vec::new()
            }
            _ => view::narrate(&record.event),
        };
        self.has_several |= matches!(&record.event, Event::ChangeOpened(spec) if spec.kind == ChangeKind::Member);
        let subject =
            record.change.as_ref().filter(|_| self.has_several).map(|name| format!("{name}: ")).unwrap_or_default();
        let failed_log = match &record.event {
            Event::CheckFinished(result) | Event::BaseChecked(result) if result.has_failed() && !lines.is_empty() => {
                self.project.blobs().get(&result.log).ok()
            }
            _ => None,
        };
        let print = || {
            for (tone, line) in &lines {
                let mark = output::style(*tone).for_stderr().apply_to(tone.mark());
                output::aside(output::fitted(&format!("{mark} {subject}{line}")));
            }
            if let Some(log) = failed_log.filter(|log| !log.trim().is_empty() && self.shows_logs) {
                output::aside(output::quoted(&text::excerpt(&log, 600)));
            }
        };
        self.above_spinner(print);
        if let Some(change) = &record.change {
            self.note_what_runs(change, record);
        }
    }

    fn note_what_runs(&mut self, change: &ChangeName, record: &Record) {
        let pending = self.under_way.entry(change.clone()).or_default();
        pending.apply(&record.event, record.at);
        if pending.running.is_empty() {
            self.under_way.remove(change);
        }
    }

    fn above_spinner(&self, print: impl FnOnce()) {
        match &self.spinner {
            Some(spinner) => spinner.line.suspend(print),
            None => print(),
        }
    }

    /// The label and the transcript of each thing that runs, oldest first.
    fn activities(&self) -> Vec<(String, String)> {
        let all = self.under_way.iter().flat_map(|(change, it)| it.running.iter().map(move |it| (change, it)));
        let mut running: Vec<_> = all.collect();
        running.sort_by_key(|(_, activity)| activity.started_at);
        let running = running.into_iter().map(|(change, activity)| match &activity.work {
            work @ Work::Session { session, .. } => (work.to_string(), session.to_string()),
            work => (work.to_string(), Transcript::name_for_checks(change)),
        });
        running.collect()
    }

    fn update_spinner(&mut self) {
        let activities = self.activities();
        let Some((_, transcript)) = activities.last() else {
            self.spinner = None;
            return;
        };
        let labels: Vec<_> = activities.iter().take(MOST_LABELS).map(|(label, _)| label.as_str()).collect();
        let mut label = text::headline(&labels.join(" · "), 56);
        if activities.len() > labels.len() {
            label += &format!(" and {} more", activities.len() - labels.len());
        }
        let tail = Tail::of(&self.project.journal_dir, transcript);
        match &mut self.spinner {
            Some(spinner) if spinner.transcript == *transcript => {
                if spinner.line.prefix() != text::inline(&label) {
                    spinner.line.set_prefix(text::inline(&label));
                    spinner.tail = tail;
                }
            }
            _ => self.spinner = Some(Spinner { line: output::spinner(&label), transcript: transcript.clone(), tail }),
        }
    }

    fn show_latest_output(&mut self) {
        let Some(Spinner { line: spinner, tail, .. }) = self.spinner.as_mut().filter(|it| !it.line.is_hidden()) else {
            return;
        };
        if let Some(line) = tail
            .read()
            .unwrap_or_default()
            .lines()
            .rfind(|line| !line.starts_with('\x1b') && line.contains(char::is_alphanumeric))
        {
            spinner.set_message(text::headline(&text::printed(line.as_bytes()), 200));
        }
    }
}
