//! Gathering a setup, by what each adapter knows of its program.

use super::{Holds, Setup, Sources};
use crate::Result;
use crate::agents::{Adapter, adapters};
use crate::model::RoleKind;

impl Setup {
    /// A writer gets all of it, a reader only what restricts it, and a judge none.
    pub fn gather(adapter: &dyn Adapter, role: RoleKind, sources: &Sources, trusted: &[String]) -> Result<Self> {
        let mut setup = Self::default();
        if role == RoleKind::Judge {
            return Ok(setup);
        }
        adapter.add_settings(sources, &mut setup)?;
        for folder in adapter.folders(sources) {
            if role == RoleKind::Writer || folder.holds == Holds::Rules {
                folder.add_to(&mut setup, sources, trusted)?;
            }
        }
        if role == RoleKind::Writer {
            setup.automation = adapter.automation(sources)?.agreed(trusted, &mut setup.left_out);
        }
        Ok(setup)
    }
}

/// All that the project would have any kind of agent run, in the words that the user must agree to.
pub fn requests(sources: &Sources) -> Result<Vec<String>> {
    let mut requests = Vec::new();
    for adapter in adapters() {
        requests.extend(adapter.automation(sources)?.requests());
        for folder in adapter.project_folders() {
            requests.extend(folder.requests(sources)?);
        }
    }
    Ok(requests)
}
