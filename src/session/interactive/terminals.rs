//! The terminals that are open, at most one for each change.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::terminal::Terminal;
use crate::model::{ChangeName, SessionId};
use crate::os::lock;
use crate::terminal::Console;

/// Its clones are the same set.
#[derive(Clone, Default)]
pub struct Terminals(Arc<Mutex<HashMap<ChangeName, Arc<Terminal>>>>);

impl Terminals {
    /// Gives the id of the change's terminal. If it has none, `session` opens one.
    pub fn open(&self, name: &ChangeName, session: &SessionId) -> SessionId {
        self.get_or_open(name, session).id.clone()
    }

    pub(super) fn get_or_open(&self, name: &ChangeName, session: &SessionId) -> Arc<Terminal> {
        lock(&self.0).entry(name.clone()).or_insert_with(|| Arc::new(Terminal::new(session.clone()))).clone()
    }

    pub fn is_open(&self, name: &ChangeName) -> bool {
        lock(&self.0).contains_key(name)
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.0).is_empty()
    }

    pub fn console(&self, name: &ChangeName) -> Option<Arc<Console>> {
        lock(&self.0).get(name).map(|terminal| terminal.console.clone())
    }

    /// Ends an interactive builder's program, but keeps its viewers for the next.
    pub fn pause(&self, name: &ChangeName) {
        let Some(terminal) = lock(&self.0).get(name).cloned() else { return };
        terminal.end_process();
    }

    /// Ends a change's interactive builder, if it has one. Nothing of its sandbox is alive afterwards.
    pub fn close(&self, name: &ChangeName) {
        let Some(terminal) = lock(&self.0).remove(name) else { return };
        terminal.end_process();
        terminal.console.close();
    }

    pub fn close_all(&self) {
        let names: Vec<_> = lock(&self.0).keys().cloned().collect();
        for name in &names {
            self.close(name);
        }
    }

    /// For one whose program has ended by itself. Its change may have a newer one by now.
    pub(super) fn remove(&self, ended: &Arc<Terminal>) {
        lock(&self.0).retain(|_, terminal| !Arc::ptr_eq(terminal, ended));
        ended.console.close();
    }
}
