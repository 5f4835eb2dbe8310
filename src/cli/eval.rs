use super::Exit;
use crate::Result;

/// eval
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, _json: bool) -> Result<Exit> {
    unimplemented!()
}
