//! What an agent needs to start: its command, its files and its tools.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::context::{SessionContext, SessionSpec};
use super::dialogue::Dialogue;
use super::home;
use super::tool_log::ToolLog;
use super::tool_server::ToolServer;
use super::tools::Tools;
use crate::Result;
use crate::agents::setup::{Setup, Sources};
use crate::agents::{self, Decoder, Login, StartRequest};
use crate::model::{McpServer, Role, RoleKind};
use crate::os::{self, Vars};
use crate::project::{ObjectView, Survey};
use crate::sandbox::{Exit, Io, Job, Output, Party, Reach, Sandbox, SandboxDirs, Watch};
use crate::terminal::Console;

const REPORTS_PIPE: &str = "reports";
const TOOLS_SOCKET: &str = "tools.sock";

pub struct Launch {
    pub sandbox: Sandbox,
    /// For an agent with a two-way protocol: what reads its stdout, and what writes to its stdin.
    pub dialogue: Option<(Box<dyn Decoder>, Dialogue)>,
    job: Job,
    tools: Option<ToolServer>,
    /// It must outlast the process.
    pub view: ObjectView,
}

impl Launch {
    /// With a console, the agent runs its own interface there.
    pub fn prepare(context: &SessionContext, login: &Login, console: Option<Arc<Console>>) -> Result<Self> {
        let SessionContext { project, dirs, .. } = *context;
        let Survey { change, config, tip, .. } = context.survey;
        let SessionSpec { role, system, prompt, resume, .. } = context.spec;
        let adapter = agents::adapter(role.agent.kind);
        let sandbox = project.sandbox(config)?;
        let mut program = agents::locate(&role.agent, &project.env)?;
        let files = sandbox.inside(dirs, SandboxDirs::FILES);
        std::fs::create_dir_all(dirs.part(SandboxDirs::FILES))?;

        let mut mcp = role.mcp.clone();
        let mut tools = None;
        if !role.tools.is_empty() {
            let socket = dirs.part(SandboxDirs::FILES).join(TOOLS_SOCKET);
            tools = Some(ToolServer::start(&socket, Tools::new(context))?);
            let own_program = os::own_program()?;
            program.installation.push(own_program.clone().into());
            mcp.insert(agents::mcp::SERVER.to_owned(), bridge(own_program, &files.join(TOOLS_SOCKET), role));
        }

        let sources = Sources { repo: &project.repo()?, tip, env: &project.env };
        let setup = Setup::gather(adapter, role.kind, &sources, &config.consent.given)?;
        let for_servers: Vec<_> = mcp.values().flat_map(|server| &server.env).map(String::as_str).collect();
        let server_vars = project.env.pick(&for_servers);
        let invocation = adapter.invocation(&StartRequest {
            session: &context.start.session,
            role,
            login,
            system,
            prompt,
            resume: *resume,
            mcp: &mcp,
            server_vars: &server_vars,
            setup: &setup,
            is_confined: sandbox.is_confined(),
            checkout: &dirs.work,
            work: sandbox.work_inside(dirs),
            home: sandbox.inside(dirs, SandboxDirs::HOME),
            reports: console.as_ref().map(|_| files.join(REPORTS_PIPE)),
            files,
        })?;
        for (path, content) in &invocation.files {
            dirs.write(SandboxDirs::FILES, path, content)?;
        }
        home::furnish(dirs, invocation.sealed, &setup)?;
        for (path, content) in &invocation.home_files {
            dirs.write(SandboxDirs::HOME, path, content)?;
        }
        let mut vars = invocation.vars;
        vars.extend(server_vars);
        vars.extend(session_vars(context, login)?);

        let servers = mcp.values().flat_map(|server| &server.url);
        let endpoints = login.endpoints.iter().chain(servers).cloned().chain(setup.automation.urls()).collect();
        let view = project.object_view(config, &change.spec.target, tip, dirs, context.stop)?;
        let needless = if console.is_some() { adapter.needless_urls() } else { &[] };
        let mut dialogue = None;
        let io = match (console, invocation.dialogue) {
            (Some(console), _) => Io::Terminal { console, reports: Some(dirs.pipe(REPORTS_PIPE)?) },
            (None, None) => Io::Headless { stdin: os::memory_file(invocation.input.as_bytes())?.into() },
            (None, Some(decoder)) => {
                let (stdin, ours) = std::io::pipe()?;
                dialogue = Some((decoder, Dialogue::start(ours, invocation.input)?));
                Io::Headless { stdin: stdin.into() }
            }
        };
        let mut job = Job {
            program: program.path,
            args: invocation.args.into_iter().map(Into::into).collect(),
            vars,
            installation: program.installation,
            covered: invocation.covered,
            replaced: home::hook_scripts(dirs, &setup.automation)?,
            sealed: invocation.sealed,
            objects: view.dir(),
            reach: if role.web { Reach::Public } else { Reach::Listed },
            party: Party::Agent(role.name.clone()),
            endpoints,
            needless,
            published: Vec::new(),
            services: if role.kind == RoleKind::Writer { config.services() } else { Vec::new() },
            io,
        };
        hide_covers_from_git(&mut job);
        Ok(Self { sandbox, dialogue, job, tools, view })
    }

    /// Set while one of our tools is at work for the agent.
    pub fn is_served(&self) -> Arc<AtomicBool> {
        self.tools.as_ref().map(|tools| tools.is_serving.clone()).unwrap_or_default()
    }

    /// The agent's tools end with it.
    pub fn run(
        self,
        dirs: &SandboxDirs,
        watch: Watch,
        tool_log: &ToolLog,
        mut on_output: impl FnMut(Output) -> Result<ControlFlow<()>> + Send,
    ) -> Result<Exit> {
        self.sandbox.run(dirs, self.job, watch, |output| {
            // Each refusal comes as a line of output too.
            if matches!(output, Output::Other(_)) {
                tool_log.record_refusals(&self.sandbox)?;
            }
            on_output(output)
        })
    }
}

/// Otherwise git would show what is covered as deleted, and `git stash` would fail on it.
fn hide_covers_from_git(job: &mut Job) {
    if job.covered.is_empty() {
        return;
    }
    const SCRIPT: &str = r#"printf %s "$0" | tr '\n' '\0' | xargs -0 git --literal-pathspecs ls-files -z -- |
        git update-index -z --skip-worktree --stdin >&2; exec "$@""#;
    let paths = job.covered.iter().map(|path| path.as_os_str()).collect::<Vec<_>>().join("\n".as_ref());
    let program = std::mem::replace(&mut job.program, "/bin/sh".into());
    job.args.splice(0..0, ["-c".into(), SCRIPT.into(), paths, program.into()]);
}

/// Our own program, as the server in the sandbox that passes calls on to `socket`.
fn bridge(own_program: String, socket: &Path, role: &Role) -> McpServer {
    let mut command = vec![own_program, "mcp".to_owned(), socket.to_string_lossy().into_owned()];
    command.extend(role.tools.iter().map(ToString::to_string));
    McpServer { command, ..McpServer::default() }
}

/// The variables that every kind of agent gets.
fn session_vars(context: &SessionContext, login: &Login) -> Result<Vars> {
    let mut vars = login.vars.clone();
    vars.extend([
        ("SUPERVISOR_ROLE".to_owned(), context.spec.role.name.to_string()),
        ("SUPERVISOR_CHANGE".to_owned(), context.recorder.name.to_string()),
        ("SUPERVISOR_ATTEMPT".to_owned(), context.spec.attempt.to_string()),
        ("SUPERVISOR_OPEN_FINDINGS".to_owned(), serde_json::to_string(&context.spec.open_findings)?),
    ]);
    Ok(vars)
}
