//! The clients of each forge.
