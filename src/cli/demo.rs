use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::Exit;
use crate::os::{self, HostCommand};
use crate::{Problem, Result, refuse, sandbox};

macro_rules! embedded {
    ($($path:literal),*) => { [$(($path, include_str!(concat!("../../demo/", $path)))),*] };
}

const FILES: [(&str, &str); 7] = embedded![
    "run.sh",
    "agents/builder.sh",
    "agents/reviewer.sh",
    "project/README.md",
    "project/pages.sh",
    "project/supervisor.toml",
    "project/test.sh"
];

pub fn run(json: bool) -> Result<Exit> {
    if json {
        refuse!("the demo is a story for people, and has no JSON form", "Leave out --json.");
    }
    let dir = tempfile::Builder::new().prefix("supervisor-demo.").tempdir()?;
    for (name, content) in FILES {
        let path = dir.path().join(name);
        let mode = if name.ends_with(".sh") { 0o755 } else { 0o644 };
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(&path, content).and_then(|()| fs::set_permissions(&path, fs::Permissions::from_mode(mode)))?;
    }
    let story =
        HostCommand::new("bash", &sandbox::capture_env(&[])?)?.arg(dir.path().join("run.sh")).arg(os::own_program()?);
    let told =
        story.in_foreground().map_err(|it| Problem::new(it.cause, "`supervisor doctor` says what this machine lacks."));
    told.map(|()| Exit::Done)
}
