//! Keeping a login's secrets out of all that is stored or shown.

use crate::secrets;

/// A shorter value is a placeholder, and replacing it would only garble the text.
const SHORTEST_SECRET: usize = 8;

#[derive(Clone, Default)]
pub struct Redactor {
    secrets: Vec<String>,
}

impl Redactor {
    pub fn add(&mut self, secrets: &[String]) {
        self.secrets.extend(secrets.iter().filter(|secret| secret.len() >= SHORTEST_SECRET).cloned());
    }

    pub fn redact(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, secrets::MARK))
    }

    pub fn finds_secret_in(&self, text: &str) -> bool {
        self.secrets.iter().any(|secret| text.contains(secret))
    }
}
