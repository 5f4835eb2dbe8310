//! A command's output as it comes, for those who watch. It is no evidence.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use crate::journal::Transcript;
use crate::model::ChangeName;
use crate::os::lock;
use crate::{Result, text};

/// The transcript that a change's checks share while any of them runs.
struct Shared {
    transcript: Transcript,
    latest_writer: u64,
}

/// Takes whole lines.
pub type LiveLog = Arc<dyn Fn(&str) + Send + Sync>;

/// One check's part in it. Where another's lines come between, a heading says whose follow.
pub struct TranscriptWriter {
    shared: Arc<Mutex<Shared>>,
    writer: u64,
    title: String,
}

impl TranscriptWriter {
    /// Starts the transcript anew, unless another check of `change` is writing to it.
    pub fn join(journal_dir: &Path, change: &ChangeName, title: &str) -> Result<Self> {
        static OPEN: Mutex<BTreeMap<PathBuf, Weak<Mutex<Shared>>>> = Mutex::new(BTreeMap::new());
        static WRITERS: AtomicU64 = AtomicU64::new(0);
        let writer = WRITERS.fetch_add(1, Ordering::Relaxed);
        let name = Transcript::name_for_checks(change);
        let key = journal_dir.join(&name);
        let mut open = lock(&OPEN);
        open.retain(|_, shared| shared.strong_count() > 0);
        let shared = match open.get(&key).and_then(Weak::upgrade) {
            Some(shared) => shared,
            None => {
                let transcript = Transcript::create(journal_dir, &name)?;
                Arc::new(Mutex::new(Shared { transcript, latest_writer: writer }))
            }
        };
        open.insert(key, Arc::downgrade(&shared));
        Ok(Self { shared, writer, title: text::inline(title) })
    }

    pub fn write(&self, lines: &str) {
        let mut shared = lock(&self.shared);
        let follows_another = std::mem::replace(&mut shared.latest_writer, self.writer) != self.writer;
        let heading = if follows_another { format!("==> {} <==\n", self.title) } else { String::new() };
        let ending = if lines.ends_with('\n') { "" } else { "\n" };
        // A full disk is reported by the sandbox.
        let _ = shared.transcript.write(&format!("{heading}{lines}{ending}"));
    }
}

#[test]
fn checks_side_by_side_share_a_transcript_under_headings() {
    let dir = tempfile::tempdir().unwrap();
    let change = ChangeName::new("fix");
    let join = |title| TranscriptWriter::join(dir.path(), &change, title).unwrap();
    let read = || crate::journal::Tail::of(dir.path(), &Transcript::name_for_checks(&change)).read().unwrap();
    let tests = join("tests");
    tests.write("a\n");
    let lint = join("lint");
    lint.write("b\n");
    lint.write("c");
    tests.write("d\n");
    assert_eq!(read(), "a\n==> lint <==\nb\nc\n==> tests <==\nd\n");
    drop((tests, lint));
    join("later").write("e\n");
    assert_eq!(read(), "e\n");
}
