//! Test runners: having them name their tests, reading what they say, and comparing two lists of tests. No I/O.
//!
//! What is known of each runner is in `runners.toml`. The code under test writes all that is read here, so every
//! reader is bounded, and one that cannot make sense of its input gives no list.

mod compare;
mod definitions;
mod edits;
mod hooks;
mod json;
mod junit;
mod lines;
mod list;
mod reader;
mod table;
mod tap;
#[cfg(test)]
mod tests;

pub use compare::{Comparison, failing_before, unsteady};
pub use definitions::defines_tests;
pub use edits::{EditedFile, TestEdits};
pub use hooks::{HookFile, Hooks};
pub use list::{Selection, Status, TestList};
pub use reader::Reader;
