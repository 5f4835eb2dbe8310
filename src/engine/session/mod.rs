//! One agent's session: starting it, following it, and recording what it did and cost.

pub mod admission;
pub mod headless;
pub mod interactive;
pub mod launch;
pub mod lifecycle;
pub mod redactor;
pub mod saved_answer;
pub mod tool_log;
pub mod tool_server;
pub mod transcript;
pub mod usage;
pub mod usage_files;
pub mod usage_totals;
