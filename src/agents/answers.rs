//! The structured answers that roles owe.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::model::ChangeName;

const LARGEST: usize = 128 << 10;

/// Neither CLI can be relied on to validate an answer, so we do.
pub fn parse<T: DeserializeOwned>(answer: &str) -> Result<T, String> {
    if !answer.trim_start().starts_with('{') || answer.len() > LARGEST {
        return Err("its answer was not a JSON object of at most 128 KiB".to_owned());
    }
    serde_json::from_str(answer).map_err(|error| error.to_string())
}

#[derive(Deserialize)]
pub struct Choices {
    pub choices: Vec<Choice>,
}

#[derive(Deserialize)]
pub struct Choice {
    pub choice: String,
    pub owner: Owner,
    pub question: Option<String>,
    #[serde(default)]
    pub options: Vec<String>,
    /// Those that cannot start without the answer. None named means all.
    #[serde(default)]
    pub changes: Vec<ChangeName>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Owner {
    User,
    Agents,
}
