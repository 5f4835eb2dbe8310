//! Checks, trials and reviews that run side by side.
