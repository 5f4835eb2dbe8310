//! Checks on other machines.
