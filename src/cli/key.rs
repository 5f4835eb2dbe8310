use super::{Exit, output};
use crate::Result;
use crate::attest::Key;
use crate::os::Env;

/// Print the public half of the key that signs what you land; the first use makes the key
///
/// One Ed25519 key serves all your repositories. It is `~/.local/state/supervisor/.signing-key.pem`, under
/// $XDG_STATE_HOME if that is set, as unencrypted PKCS #8 with mode 0600. No sandbox sees it, whatever `sandbox.read`
/// says. A damaged key stops `land`, and is never replaced for you.
///
/// With --json: `key` and `path`.
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, json: bool) -> Result<Exit> {
    let env = Env::capture(&[])?;
    let key = Key::find_or_make(&env)?.signer();
    output::report(json, &serde_json::json!({"key": key, "path": Key::path(&env)}), || key.to_string())?;
    Ok(Exit::Done)
}
