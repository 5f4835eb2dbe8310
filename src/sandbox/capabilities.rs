//! What each kind of sandbox can do. Code that relies on one of these asks for it, and not for the kind.

use crate::model::SandboxKind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Capabilities {
    /// A job sees only what it is shown of the host, so the repository's other objects are hidden too.
    pub hides_host: bool,
    /// Every job sees its directories at the same paths, so what one installed or built works in another.
    pub fixed_paths: bool,
    /// Directories can be stacked without a copy, where the kernel and the file system allow it.
    pub overlays: bool,
    /// A job can have a network of its own, whose only way out is our proxy.
    pub private_loopback: bool,
}

impl Capabilities {
    pub fn of(kind: SandboxKind) -> Self {
        match kind {
            SandboxKind::Bubblewrap => {
                Self { hides_host: true, fixed_paths: true, overlays: true, private_loopback: true }
            }
            SandboxKind::None => {
                Self { hides_host: false, fixed_paths: false, overlays: false, private_loopback: false }
            }
        }
    }
}
