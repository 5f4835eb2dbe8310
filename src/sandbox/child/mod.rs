//! The life of one untrusted program: its input and output, its deadlines, and its certain end.

mod process;
mod source;
mod stdio;

pub use process::{Child, Ending};
