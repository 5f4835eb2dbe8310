//! What the user may say about a landing.

use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct LandOptions {
    /// The digest that the user saw.
    pub digest: Option<String>,
    pub branch: Option<String>,
    pub overridden: Option<String>,
    pub message: Option<String>,
}
