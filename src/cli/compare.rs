use super::{Context, Exit};
use crate::Result;

/// Compare
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, _: &Context) -> Result<Exit> {
    unimplemented!()
}
