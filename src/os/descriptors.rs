//! The limit on open files. Ours must cover every sandbox's connections; theirs stays what the user set.

use std::sync::LazyLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub static USERS_LIMIT: LazyLock<Rlimit> = LazyLock::new(|| getrlimit(Resource::Nofile));

pub fn raise_limit() {
    let _ = setrlimit(Resource::Nofile, Rlimit { current: USERS_LIMIT.maximum, ..*USERS_LIMIT });
}
