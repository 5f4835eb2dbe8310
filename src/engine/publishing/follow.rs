//! A thread for each open pull request, which asks its forge for news and acts on it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Publisher;
use super::fate::{Fate, check_base};
use super::feedback::{self, Arrival};
use crate::engine::claimed::ClaimedChange;
use crate::engine::steps::series::ClaimedSeries;
use crate::engine::{Caller, Engine, LandOptions};
use crate::forge::{Forge, ForgeError, ForgeErrorKind};
use crate::model::*;
use crate::os::{Stop, lock};
use crate::project::{Project, PublishOptions};
use crate::workflow::following::{self, Reaction, Sighting, TargetState};
use crate::{Problem, Result};

/// Between looks. It grows by half after each that finds nothing new.
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(120);
/// A head that has no jobs after this long will get none.
const TIME_FOR_CI_TO_START: Duration = Duration::from_secs(60);
/// How often publishing is tried again for one head, when the remote answers and it fails all the same.
const MOST_RETRIES: u32 = 3;

#[derive(Default)]
pub struct Followers(Mutex<HashMap<StreamId, Stop>>);

impl Followers {
    pub fn stop(&self, stream: &StreamId) {
        lock(&self.0).remove(stream).inspect(Stop::request);
    }

    pub fn stop_all(&self) {
        lock(&self.0).drain().for_each(|(_, stop)| stop.request());
    }
}

#[derive(PartialEq)]
pub enum Following {
    Yes,
    /// It has no open pull request.
    No,
}

impl Engine {
    pub fn followed(&self) -> Vec<StreamId> {
        lock(&self.followers.0).keys().cloned().collect()
    }

    pub fn follow_all(self: &Arc<Self>, project: &Project) -> Result<()> {
        let (_, changes, _) = self.store.lock().journal().current(0)?;
        let has_one = |it: &&ChangeSummary| it.publication.as_ref().is_some_and(|it| it.pull_request.is_some());
        for change in changes.iter().filter(has_one) {
            let (stream, _) = self.store.lock().journal().resolve(change.name.as_str())?;
            self.follow(project, &stream)?;
        }
        Ok(())
    }

    /// Leaves a follower that is at work as it is.
    pub(super) fn keep_following(self: &Arc<Self>, project: &Project, stream: &StreamId) -> Result<Following> {
        if lock(&self.followers.0).contains_key(stream) { Ok(Following::Yes) } else { self.follow(project, stream) }
    }

    /// Looks at once, and from now on with the login of `project`.
    pub fn follow(self: &Arc<Self>, project: &Project, stream: &StreamId) -> Result<Following> {
        let head = self.store.lock().stream(stream)?.head().cloned();
        let Some(head) = head.filter(|it| it.publishing.open_pull_request().is_some() && it.landed().is_none()) else {
            return Ok(Following::No);
        };
        let caller = Caller::unattended(project)?;
        let remote = head.publishing.destination.as_ref().map_or("", |destination| &destination.target.remote);
        let Some(forge) = project.forge_at(remote, &caller.stop)? else { return Ok(Following::No) };
        lock(&self.followers.0).insert(stream.clone(), caller.stop.clone()).inspect(Stop::request);
        let follower = Follower {
            engine: self.clone(),
            caller,
            forge,
            stream: stream.clone(),
            name: head.spec.name,
            head: None,
            retries: 0,
            told: None,
        };
        std::thread::Builder::new().spawn(move || follower.run())?;
        Ok(Following::Yes)
    }
}

struct Follower {
    engine: Arc<Engine>,
    caller: Caller,
    forge: Box<dyn Forge>,
    stream: StreamId,
    name: ChangeName,
    /// What was published last, and since when that is known.
    head: Option<(CommitId, Instant)>,
    retries: u32,
    /// The last trouble that the user was told of.
    told: Option<String>,
}

impl Drop for Follower {
    fn drop(&mut self) {
        lock(&self.engine.followers.0).retain(|_, stop| *stop != self.caller.stop);
    }
}

#[derive(PartialEq)]
enum Look {
    News,
    Nothing,
    Over,
}

enum Trouble {
    Forge(ForgeError),
    Other(Problem),
}

impl From<ForgeError> for Trouble {
    fn from(error: ForgeError) -> Self {
        Self::Forge(error)
    }
}

impl From<Problem> for Trouble {
    fn from(problem: Problem) -> Self {
        Self::Other(problem)
    }
}

impl Follower {
    fn run(mut self) {
        let _span = tracing::debug_span!("follower", name = %self.name).entered();
        let mut wait = SHORTEST_WAIT;
        loop {
            wait = (wait + wait / 2).min(LONGEST_WAIT);
            let mut at_least = Duration::ZERO;
            match self.look() {
                Ok(Look::Over) => return,
                _ if self.caller.stop.is_requested() => return,
                Ok(Look::News) => wait = SHORTEST_WAIT,
                Ok(Look::Nothing) => {}
                Err(Trouble::Forge(ForgeError { kind: ForgeErrorKind::NotLoggedIn, problem })) => {
                    let Problem { cause, next, .. } = problem;
                    let name = &self.name;
                    self.tell(format!("it is followed no more: {cause}. {next} Then run `supervisor resume {name}`"));
                    return;
                }
                Err(Trouble::Forge(ForgeError { kind, problem })) => {
                    if let ForgeErrorKind::RateLimited { until } = kind {
                        at_least = Timestamp::now().duration_until(until).try_into().unwrap_or_default();
                    }
                    self.tell(format!("{}; it is tried again", problem.cause));
                }
                Err(Trouble::Other(problem)) => self.tell(format!("{}; it is tried again", problem.cause)),
            }
            if self.caller.stop.is_requested_within(wait.max(at_least)) {
                return;
            }
        }
    }

    fn tell(&mut self, text: String) {
        if self.told.replace(text.clone()).as_ref() != Some(&text) {
            // If the journal cannot be written, there is nowhere to say so.
            let _ = self.engine.store.amend(&self.stream, &self.name, |_| Ok(vec![Event::Notice { text }]));
        }
    }

    fn read_stream(&self) -> Result<Stream> {
        self.engine.store.lock().stream(&self.stream).cloned()
    }

    /// Nothing while someone else works on the change.
    fn claim(&self) -> Result<Option<ClaimedChange>> {
        let claimed = self.engine.claim(&self.caller, &self.name, |_| false)?;
        claimed.iter().try_for_each(ClaimedChange::settle)?;
        Ok(claimed)
    }

    fn look(&mut self) -> Result<Look, Trouble> {
        let stream = self.read_stream()?;
        let Some(head) = stream.head().filter(|head| !head.removed && head.landed().is_none()) else {
            return Ok(Look::Over);
        };
        let Publishing { destination: Some(destination), publication: Some(publication), .. } = &head.publishing else {
            return Ok(Look::Over);
        };
        let Some(known) = head.publishing.open_pull_request() else { return Ok(Look::Over) };
        let is_new_head = self.head.as_ref().is_none_or(|(commit, _)| *commit != publication.commit);
        if is_new_head {
            self.head = Some((publication.commit.clone(), Instant::now()));
            self.retries = 0;
        }

        let pull_request = self.forge.pull_request(known.number)?;
        if pull_request.state != PullRequestState::Open {
            return Ok(self.conclude()?);
        }
        let jobs = self.forge.jobs(&publication.commit)?;
        let comments = self.forge.comments(known.number)?;
        let review = self.forge.review_state(known.number)?;
        let status = PullRequestStatus { pull_request, ci: jobs.iter().map(|job| job.state).min(), review };
        let bots = feedback::named_bots(&self.caller.project)?;
        let (for_builder, withheld): (Vec<_>, Vec<_>) =
            feedback::arrivals(&*self.forge, &stream, &bots, &comments, &jobs)?
                .into_iter()
                .partition(|arrival| arrival.objection.is_some());
        let is_news = head.publishing.pull_request.as_ref() != Some(&status);
        if is_news {
            // Unless a publication has come to know better meanwhile.
            let is_current = |change: &Change| change.publishing.pull_request == head.publishing.pull_request;
            let seen = Event::PullRequestSeen(status.clone());
            self.engine
                .store
                .amend(&self.stream, &self.name, |it| Ok(Vec::from_iter(is_current(it).then_some(seen))))?;
        }
        self.record(withheld, &publication.commit)?;

        let repo = self.caller.project.repo()?;
        let connection = self.caller.project.connect(&repo, &self.caller.stop);
        let on_remote = connection.head_of(&destination.head)?;
        let target = match connection.fetch_target(&destination.target)? {
            tip if tip == publication.onto => TargetState::AsJudged,
            tip if repo.conflicts_with(&tip, publication)? => TargetState::Conflicts,
            _ => TargetState::Moved,
        };
        let seen = Sighting {
            status: &status,
            has_feedback: !for_builder.is_empty(),
            has_foreign_commits: on_remote.is_some_and(|on_remote| on_remote != publication.commit),
            target,
            is_settled: self.head.as_ref().is_some_and(|(_, since)| since.elapsed() >= TIME_FOR_CI_TO_START),
        };
        if following::react(&stream, head, &seen) != Reaction::Wait && !head.spec.kind.is_by_hand() {
            self.save_worktrees(&stream)?;
        }
        // All of that took time, in which the user may have spoken.
        let stream = self.read_stream()?;
        let Some(head) = stream.head().filter(|it| it.publishing.publication.as_ref() == Some(publication)) else {
            return Ok(Look::News);
        };
        match following::react(&stream, head, &seen) {
            Reaction::Raise => self.raise(for_builder, head, &publication.commit)?,
            Reaction::Republish if self.retries < MOST_RETRIES => self.republish(head, publication)?,
            Reaction::Merge => return Ok(self.merge(publication)?),
            Reaction::Wait | Reaction::Republish => {
                if let Some(text) = self.left_to_the_user(&stream, head, destination, &seen) {
                    self.tell(text);
                }
                // Its next push is not far off.
                let is_busy = stream.changes.iter().any(Change::is_at_work) && head.publishing.is_due;
                return Ok(if is_news || is_new_head || is_busy && seen.has_feedback {
                    Look::News
                } else {
                    Look::Nothing
                });
            }
        }
        Ok(Look::News)
    }

    /// What has been seen that no builder will act on unasked.
    fn left_to_the_user(
        &self,
        stream: &Stream,
        head: &Change,
        destination: &Destination,
        seen: &Sighting,
    ) -> Option<String> {
        let name = &self.name;
        let is_by_hand = head.spec.kind.is_by_hand();
        if let Err(Problem { cause, next, .. }) = check_base(name, destination, &seen.status.pull_request) {
            Some(format!("{cause}. {next}"))
        } else if seen.has_feedback && head.is_published() && !stream.members().all(Change::is_as_published) {
            Some(format!("its pull request has feedback, which waits for `supervisor publish {name}`"))
        } else if is_by_hand && seen.has_foreign_commits {
            Some(format!("others have pushed to {}; `supervisor publish {name}` gates that", destination.head))
        } else if is_by_hand && seen.target == TargetState::Conflicts {
            let target = &destination.target;
            Some(format!("it conflicts with {target}; `supervisor send {name} \"...\"` has a builder mend that"))
        } else {
            None
        }
    }

    /// The user may have edited them, and a repair would then push that.
    fn save_worktrees(&self, stream: &Stream) -> Result<()> {
        for change in stream.members() {
            let claimed = self.engine.claim(&self.caller, change.name(), |_| false)?;
            if let Some(claimed) = claimed.filter(|_| self.caller.project.check_worktree(change).is_ok()) {
                claimed.save()?;
            }
        }
        Ok(())
    }

    fn conclude(&self) -> Result<Look> {
        let Some(claimed) = self.claim()? else { return Ok(Look::Nothing) };
        if let Fate::Open = ClaimedSeries::of(&claimed, &Caller::unattended(&claimed.project)?)?.learn_fate()? {
            return Ok(Look::News);
        }
        claimed.notify().map(|()| Look::Over)
    }

    /// Gives the changes that now have a finding. One for a file goes to the last change that touches it.
    fn record(&self, arrivals: Vec<Arrival>, published: &CommitId) -> Result<Vec<ChangeName>> {
        let mut store = self.engine.store.lock();
        let stream = store.stream(&self.stream)?.clone();
        let is_current =
            stream.head().and_then(|it| it.publishing.publication.as_ref()).is_some_and(|it| it.commit == *published);
        let mut parts: Vec<_> = stream.members().collect();
        parts.sort_by_key(|change| change.place_in_line());
        let mut events = Vec::new();
        let mut raised = Vec::new();
        for Arrival { mut feedback, objection } in arrivals {
            // A follower that has just been replaced may have seen it too.
            if !is_current || feedback::known(&stream).any(|known| known.id == feedback.id) {
                continue;
            }
            let mut name = self.name.clone();
            if let Some(objection) = objection {
                let touches = |change: &&&Change| {
                    let mut paths = change.workspace.snapshot.iter().flat_map(|snapshot| &snapshot.paths);
                    paths.any(|path| objection.path.as_ref().map_or(feedback.text.contains(path), |it| it == path))
                };
                let Some(part) = parts.iter().rfind(touches).or(parts.last()) else { continue };
                let Some(Publication { digest, .. }) = part.publishing.publication.clone() else { continue };
                let id = FindingId::new(store.journal().next_id("F")?);
                feedback.finding = Some(Finding { id, role: None, digest, objection });
                name = part.name().clone();
                raised.push(name.clone());
            }
            events.push((Some(name), Event::FeedbackReceived(feedback)));
        }
        let has_builder = stream.run.is_some();
        events.extend((has_builder && !raised.is_empty()).then(|| (Some(self.name.clone()), Event::PublicationWanted)));
        if !events.is_empty() {
            store.append(&self.stream, events)?;
        }
        raised.sort();
        raised.dedup();
        Ok(raised)
    }

    fn raise(&self, arrivals: Vec<Arrival>, head: &Change, published: &CommitId) -> Result<()> {
        let raised = self.record(arrivals, published)?;
        if head.spec.kind.is_by_hand() {
            return self.claim()?.filter(|_| !raised.is_empty()).iter().try_for_each(ClaimedChange::notify);
        }
        // Its own caller, since this follower may be replaced before the claims are free.
        let caller = Caller::unattended(&self.caller.project)?;
        let is_open = |phase: &Phase| !matches!(phase, Phase::Landed(_) | Phase::Halted(Halt::Cancelled));
        raised.iter().try_for_each(|name| self.engine.continue_work(&caller, name, is_open).map(drop))
    }

    fn republish(&mut self, head: &Change, publication: &Publication) -> Result<()> {
        let Some(claimed) = self.claim()? else { return Ok(()) };
        if claimed.change()?.phase != head.phase {
            return Ok(());
        }
        self.retries += 1;
        if !head.spec.kind.is_by_hand() {
            claimed.record_all(vec![Event::PublicationWanted, Event::Resumed])?;
            return claimed.drive_in_background();
        }
        let options = PublishOptions { digest: Some(publication.digest.to_string()), ..PublishOptions::default() };
        claimed.publish(&Caller::unattended(&claimed.project)?, &options, Publisher::Follower).map(drop)
    }

    fn merge(&self, publication: &Publication) -> Result<Look> {
        let Some(claimed) = self.claim()? else { return Ok(Look::Nothing) };
        let caller = Caller::unattended(&claimed.project)?;
        let _listener = self.caller.stop.forward_to(&caller.stop);
        let options = LandOptions { digest: Some(publication.digest.to_string()), ..LandOptions::default() };
        match claimed.merge(&caller, &options)?.landing {
            Some(_) => claimed.notify().map(|()| Look::Over),
            None => Ok(Look::Nothing),
        }
    }
}
