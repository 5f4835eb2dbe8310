//! An interactive builder: the agent's own interface, which stays open between turns for the user to step into.
//!
//! When we have something to say, the program is started again on the same conversation with that as its argument.

mod hook_listener;
mod process;
mod stillness;
mod terminal;
mod terminals;
mod turn;

pub use terminals::Terminals;
pub use turn::run_turn;
