//! What an agent needs to start: its command, its files and its one credential.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use super::redactor::Redactor;
use super::tool_log::ToolLog;
use super::tool_server::ToolServer;
use crate::agents::{self, Login, StartRequest};
use crate::engine::claimed::ClaimedChange;
use crate::model::{Agent, FindingId, McpServer, Role};
use crate::os::{self, Env, SafeDir};
use crate::project::{ObjectView, Survey};
use crate::sandbox::{Exit, Io, Job, Output, Party, Reach, Sandbox, SandboxDirs, Watch};
use crate::terminal::Console;
use crate::{Result, secrets};

/// One session's part.
pub struct SessionSpec<'a> {
    pub role: &'a Role,
    pub attempt: u32,
    pub system: String,
    pub prompt: String,
    pub resume: Option<&'a str>,
    pub open_findings: Vec<FindingId>,
    pub mode: Mode,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Headless,
    Interactive,
    /// The user has already begun the turn, in the interactive agent.
    Steered,
}

pub struct Launch {
    pub sandbox: Sandbox,
    job: Job,
    _tools: Option<ToolServer>,
    _view: ObjectView,
}

impl Launch {
    /// With a console, the agent runs its own interface there.
    pub fn prepare(
        claimed: &ClaimedChange,
        survey: &Survey,
        room: &SandboxDirs,
        session_spec: &SessionSpec,
        credential: &Credential,
        console: Option<Arc<Console>>,
    ) -> Result<Self> {
        const REPORTS: &str = "reports";
        const TOOLS: &str = "tools.sock";
        let sandbox = claimed.project.sandbox(&survey.config)?;
        let SessionSpec { role, attempt, system, prompt, resume, open_findings, .. } = session_spec;
        let program = agents::locate(&role.agent, &claimed.project.env)?;
        let files = sandbox.inside(room, SandboxDirs::FILES);
        let (mut mcp, mut installation) = (role.mcp.clone(), program.installation);
        std::fs::create_dir_all(room.part(SandboxDirs::FILES))?;
        let tools = (!role.tools.is_empty())
            .then(|| claimed.serve_tools(role, &room.part(SandboxDirs::FILES).join(TOOLS)))
            .transpose()?;
        if tools.is_some() {
            let bridge = [os::own_program()?, "mcp".to_owned(), files.join(TOOLS).to_string_lossy().into_owned()];
            installation.push(bridge[0].clone().into());
            let command = bridge.into_iter().chain(role.tools.iter().map(ToString::to_string)).collect();
            mcp.insert(agents::mcp::SERVER.to_owned(), McpServer { command, ..McpServer::default() });
        }
        let invocation = agents::adapter(role.agent.kind).invocation(&StartRequest {
            role,
            login: &credential.login,
            system,
            prompt,
            resume: *resume,
            mcp: &mcp,
            is_confined: sandbox.is_confined(),
            checkout: &room.work,
            work: sandbox.work_inside(room),
            home: sandbox.inside(room, SandboxDirs::HOME),
            reports: console.as_ref().map(|_| files.join(REPORTS)),
            files,
        })?;
        for (part, files) in [(SandboxDirs::FILES, &invocation.files), (SandboxDirs::HOME, &invocation.home_files)] {
            files.iter().try_for_each(|(path, content)| room.write(part, path, content))?;
        }
        let mut vars = invocation.vars;
        vars.extend(
            claimed
                .project
                .env
                .pick(&mcp.values().flat_map(|server| &server.env).map(String::as_str).collect::<Vec<_>>()),
        );
        vars.extend(credential.login.vars.clone());
        vars.extend([
            ("SUPERVISOR_ROLE".to_owned(), role.name.to_string()),
            ("SUPERVISOR_CHANGE".to_owned(), claimed.name.to_string()),
            ("SUPERVISOR_ATTEMPT".to_owned(), attempt.to_string()),
            ("SUPERVISOR_OPEN_FINDINGS".to_owned(), serde_json::to_string(open_findings)?),
        ]);
        let servers = mcp.values().flat_map(|server| &server.url);
        let endpoints = credential.login.endpoints.iter().chain(servers).cloned().collect();
        let view = claimed.project.object_view(&survey.config, &survey.tip, room, claimed.stop())?;
        let job = Job {
            program: program.path,
            args: invocation.args.into_iter().map(Into::into).collect(),
            vars,
            installation,
            covered: invocation.covered,
            objects: view.dir(),
            reach: if role.web { Reach::Public } else { Reach::Listed },
            party: Party::Agent(role.name.clone()),
            endpoints,
            needless: if console.is_some() { agents::adapter(role.agent.kind).needless_urls() } else { &[] },
            published: Vec::new(),
            io: match console {
                None => Io::Headless { input: invocation.input },
                Some(console) => Io::Terminal { console, reports: Some(room.pipe(REPORTS)?) },
            },
        };
        Ok(Self { sandbox, job, _tools: tools, _view: view })
    }

    /// The agent's tools end with it.
    pub fn run(
        self,
        room: &SandboxDirs,
        watch: Watch,
        tool_log: &ToolLog,
        mut on_output: impl FnMut(Output) -> Result<ControlFlow<()>> + Send,
    ) -> Result<Exit> {
        self.sandbox.run(room, self.job, watch, |output| {
            // Each refusal comes as a line of output too.
            if matches!(output, Output::Other(_)) {
                tool_log.note_refusals(&self.sandbox)?;
            }
            on_output(output)
        })
    }
}

/// A login for as long as an agent has it.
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

    pub fn put_in(&self, room: &SandboxDirs) -> Result<()> {
        // A supervisor that was killed has left its last one.
        Self::take_out(room);
        self.login.file.iter().try_for_each(|(path, content)| room.write(SandboxDirs::HOME, path, content))
    }

    pub fn take_out(room: &SandboxDirs) {
        for path in agents::login_files() {
            let _ = SafeDir::open(&room.part(SandboxDirs::HOME)).and_then(|home| home.remove(Path::new(path)));
        }
    }

    /// When the user's own program renews their login, the session's copy would stop working.
    pub fn follow_renewal(&mut self, room: &SandboxDirs, env: &Env) {
        let current = self.login.file.as_ref().and_then(|_| Self::of(&self.agent, env).ok());
        if let Some(Self { login, .. }) = current.filter(|current| current.login.secrets != self.login.secrets)
            && login.file.as_ref().is_some_and(|(path, content)| room.write(SandboxDirs::HOME, path, content).is_ok())
        {
            self.redactor.add(&login.secrets);
            self.login = login;
        }
    }
}
