//! Counting the tokens that an agent process uses.

mod files;
mod meter;
mod totals;

pub use meter::{ClaimState, UsageMeter};
