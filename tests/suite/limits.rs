//! What one sandbox may use.
