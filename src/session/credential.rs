//! A login, for as long as an agent has it.

use std::path::Path;

use super::redactor::Redactor;
use crate::agents::{self, Login};
use crate::model::Agent;
use crate::os::{Env, SafeDir};
use crate::sandbox::SandboxDirs;
use crate::{Result, secrets};

pub struct Credential {
    agent: Agent,
    pub login: Login,
    /// For this login and any that it replaced.
    pub redactor: Redactor,
}

impl Credential {
    pub fn of(agent: &Agent, env: &Env) -> Result<Self> {
        let login = agents::login(agent, env)?;
        secrets::learn(login.secrets.iter().map(String::as_str));
        let mut redactor = Redactor::default();
        redactor.add(&login.secrets);
        Ok(Self { agent: agent.clone(), login, redactor })
    }

    pub fn put_in(&self, dirs: &SandboxDirs) -> Result<()> {
        // A supervisor that was killed has left its last one.
        Self::take_out(dirs);
        if let Some((path, content)) = &self.login.file {
            dirs.write(SandboxDirs::HOME, path, content)?;
        }
        Ok(())
    }

    pub fn take_out(dirs: &SandboxDirs) {
        for path in agents::login_files() {
            let _ = SafeDir::open(&dirs.part(SandboxDirs::HOME)).and_then(|home| home.remove(Path::new(path)));
        }
    }

    /// When the user's own program renews their login, the session's copy would stop working.
    pub fn follow_renewal(&mut self, dirs: &SandboxDirs, env: &Env) {
        let current = self.login.file.as_ref().and_then(|_| Self::of(&self.agent, env).ok());
        if let Some(Self { login, .. }) = current.filter(|current| current.login.secrets != self.login.secrets)
            && login.file.as_ref().is_some_and(|(path, content)| dirs.write(SandboxDirs::HOME, path, content).is_ok())
        {
            self.redactor.add(&login.secrets);
            self.login = login;
        }
    }
}
