use super::{Exit, output};
use crate::Result;
use crate::attest::Key;
use crate::os::Env;

/// Print the public half of the key that signs what you land; the first use makes the key
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, json: bool) -> Result<Exit> {
    let env = Env::capture(&[])?;
    let key = Key::find_or_make(&env)?.signer();
    output::report(json, &serde_json::json!({"key": key, "path": Key::path(&env)}), || key.to_string())?;
    Ok(Exit::Done)
}
