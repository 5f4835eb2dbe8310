//! Answers that are kept for a moment, since one step of work would ask the same question many times.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::lock;

const LIFETIME: Duration = Duration::from_secs(2);

/// Its clones share their answers.
#[derive(Clone, Default)]
pub(super) struct RecentAnswers(Arc<Mutex<HashMap<Question, Arc<OnceLock<Answer>>>>>);

/// Its subject, and the type of its answer.
type Question = (String, TypeId);

struct Answer {
    given: Instant,
    value: Box<dyn Any + Send + Sync>,
}

impl RecentAnswers {
    /// Whoever comes while the question is being asked waits for that answer.
    pub fn get_or_ask<T: Clone + Send + Sync + 'static>(&self, subject: String, ask: impl Fn() -> T) -> T {
        self.drop_expired();
        // The lock is not held while it is asked, since one question may lead to another.
        let slot = lock(&self.0).entry((subject, TypeId::of::<T>())).or_default().clone();
        let answer = slot.get_or_init(|| Answer { value: Box::new(ask()), given: Instant::now() });
        answer.value.downcast_ref().cloned().unwrap_or_else(ask)
    }

    pub fn drop_expired(&self) {
        let now = Instant::now();
        lock(&self.0).retain(|_, slot| slot.get().is_none_or(|answer| now.duration_since(answer.given) < LIFETIME));
    }

    pub fn forget(&self) {
        lock(&self.0).clear();
    }
}

#[test]
fn a_question_is_its_subject_and_the_type_of_its_answer() {
    let answers = RecentAnswers::default();
    let nested = answers.get_or_ask("a".to_owned(), || answers.get_or_ask("b".to_owned(), || 1) + 1);
    assert_eq!(nested, 2);
    assert_eq!(answers.get_or_ask("a".to_owned(), || "text"), "text");
    assert_eq!(answers.get_or_ask("c".to_owned(), || 3), 3);
    answers.forget();
    assert_eq!(answers.get_or_ask("c".to_owned(), || 4), 4);
}
