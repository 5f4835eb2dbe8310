//! The limit on open files. Ours must cover every sandbox's connections; theirs stays what the user set.

use std::io;
use std::sync::LazyLock;

use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};

#[derive(Clone, Copy)]
pub(super) struct Limit {
    soft: rlim_t,
    hard: rlim_t,
}

impl Limit {
    /// As it was before we raised it.
    pub fn of_user() -> io::Result<Self> {
        static FIRST_SEEN: LazyLock<nix::Result<(rlim_t, rlim_t)>> =
            LazyLock::new(|| getrlimit(Resource::RLIMIT_NOFILE));
        let (soft, hard) = (*FIRST_SEEN)?;
        Ok(Self { soft, hard })
    }

    pub fn apply(self) -> io::Result<()> {
        Ok(setrlimit(Resource::RLIMIT_NOFILE, self.soft, self.hard)?)
    }
}

pub fn raise_open_file_limit() {
    if let Ok(Limit { hard, .. }) = Limit::of_user() {
        let _ = Limit { soft: hard, hard }.apply();
    }
}
