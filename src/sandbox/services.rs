//! Letting a job connect to single ports and sockets of the host.

use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use super::network::Endpoint;
use super::visibility::Mounts;
use crate::model::Service;
use crate::os::Vars;
use crate::{Result, refuse};

pub fn ports(services: &[Service]) -> Vec<Endpoint> {
    let port = |service: &Service| match service {
        Service::Port(port) => Endpoint::of_setting(&format!("localhost:{port}")),
        Service::Socket(_) => None,
    };
    services.iter().filter_map(port).flatten().collect()
}

/// Those that are there. A job that needs another fails as it would outside.
pub fn sockets<'a>(services: &'a [Service], mounts: &Mounts) -> Result<Vec<&'a Path>> {
    let mut sockets = Vec::new();
    for service in services {
        let Service::Socket(path) = service else { continue };
        let Ok(metadata) = path.metadata() else { continue };
        if !metadata.file_type().is_socket() {
            refuse!(
                "`connect` names {service}, but that is no socket",
                "Name a socket, or show a file with `sandbox.read`."
            );
        }
        if !mounts.may_share_socket(path) {
            refuse!("`connect` names {service}, which no sandbox may reach", "Take it out of the check.");
        }
        sockets.push(path.as_path());
    }
    Ok(sockets)
}

/// What sends Docker's clients to the socket, wherever it is.
pub fn vars(services: &[Service]) -> Vars {
    let address = |service: &Service| match service {
        Service::Socket(path) if service.runs_containers() => Some(format!("unix://{}", path.display())),
        _ => None,
    };
    Vars::from_iter(services.iter().find_map(address).map(|address| ("DOCKER_HOST".to_owned(), address)))
}
