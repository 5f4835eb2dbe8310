//! Checks on other machines, and sharing out the slots of this one.

mod failures;
mod jobs;
mod privacy;
mod slots;
mod ssh;
mod support;
