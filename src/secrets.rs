//! Keeping keys and tokens out of all that is stored: those that we were given, and those that have a known shape.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::{LazyLock, PoisonError, RwLock};

use regex_automata::meta::Regex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub const MARK: &str = "[redacted]";

/// Anything shorter may be a placeholder or a word, and replacing it would garble the text.
const SHORTEST: usize = 12;

const SHAPES: &[&str] = &[
    r"\bsk-(ant|proj|svcacct|admin|or)-[\w-]{16,}",
    r"\bsk-[A-Za-z0-9]{32,}",
    r"\b[sr]k_live_[A-Za-z0-9]{16,}",
    r"\b(gh[pousr]|npm|hf)_[A-Za-z0-9]{30,}",
    r"\bgithub_pat_\w{30,}",
    r"\bglpat-[\w-]{20,}",
    r"\bpypi-AgE[\w-]{30,}",
    r"\bxox[abeprs]-[\w-]{20,}",
    r"\b(AKIA|ASIA)[A-Z0-9]{16}\b",
    r"\bAIza[\w-]{35}",
    r"\beyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]*",
    r"\bBearer [\w.~+/-]{24,}=*",
    // Its lines may be those of a diff.
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----(\s+[-+]?[A-Za-z0-9+/=]{16,})+(\s+[-+]?[A-Za-z0-9+/=]*\s*[-+]+END [A-Z ]*-----)?",
    r"://[^\s/:@]+:[^\s/@$]{12,}@",
];

/// Fields by which things are found again. They hold names, and a changed name would be another.
const NAMING_FIELDS: &[&str] =
    &["name", "change", "changes", "after", "target", "branch", "root", "worktree", "private", "home", "owns", "paths"];

/// For the whole process, since one caller's key can turn up in another's output.
static KNOWN: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());

pub fn learn<'a>(values: impl IntoIterator<Item = &'a str>) {
    let is_secret = |it: &&str| it.len() >= SHORTEST && !it.starts_with('/') && !it.chars().all(char::is_lowercase);
    KNOWN
        .write()
        .unwrap_or_else(PoisonError::into_inner)
        .extend(values.into_iter().filter(is_secret).map(str::to_owned));
}

/// For another of our processes to learn.
pub fn known() -> Vec<String> {
    KNOWN.read().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
}

/// Learns the values of those variables whose names say that they are secret.
pub fn learn_variables<'a>(variables: impl IntoIterator<Item = (&'a str, &'a str)>) {
    let is_secret = |name: &str| {
        let is_telling = |word: &str| ["KEY", "TOKEN", "SECRET", "PASSWORD"].iter().any(|it| word.ends_with(it));
        !name.starts_with("GIT_CONFIG_") && name.to_uppercase().split('_').any(is_telling)
    };
    learn(variables.into_iter().filter(|(name, _)| is_secret(name)).map(|(_, value)| value));
}

/// The same for a file of `NAME=value` lines.
pub fn learn_from_env_file(text: &str) {
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    learn_variables(pairs.map(|(name, value)| (name.trim(), value.trim().trim_matches(['"', '\'']))));
}

pub fn redact(text: &str) -> Cow<'_, str> {
    static SHAPED: LazyLock<Regex> = LazyLock::new(|| {
        let ascii = regex_automata::util::syntax::Config::new().unicode(false).utf8(false);
        Regex::builder().syntax(ascii).build_many(SHAPES).expect("the shapes are valid")
    });
    if text.len() < SHORTEST {
        return text.into();
    }
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    let copies = known.iter().flat_map(|secret| text.match_indices(secret).map(|(at, it)| at..at + it.len()));
    let shaped = SHAPED.find_iter(text).map(|found| match text[found.range()].starts_with("://") {
        true => found.start() + 3..found.end() - 1,
        false => found.range(),
    });
    let mut places: Vec<_> = copies.chain(shaped).collect();
    if places.is_empty() {
        return text.into();
    }
    places.sort_by_key(|place| place.start);
    let (mut redacted, mut done) = (String::new(), 0);
    for place in places {
        if let Some(between) = text.get(done..place.start) {
            redacted.extend([between, MARK]);
        }
        done = done.max(place.end);
    }
    (redacted + &text[done..]).into()
}

/// Leaves alone what is not text.
pub fn redact_bytes(bytes: &[u8]) -> Cow<'_, [u8]> {
    match str::from_utf8(bytes).map(redact) {
        Ok(Cow::Owned(redacted)) => redacted.into_bytes().into(),
        _ => bytes.into(),
    }
}

/// `data` with every text in it redacted.
pub fn redact_within<T: Serialize + DeserializeOwned>(data: T) -> serde_json::Result<T> {
    /// Says whether it changed anything.
    fn visit(value: &mut Value) -> bool {
        let inner: Vec<_> = match value {
            Value::String(text) => match redact(text) {
                Cow::Owned(redacted) => return std::mem::replace(text, redacted) != *text,
                Cow::Borrowed(_) => return false,
            },
            Value::Array(items) => items.iter_mut().collect(),
            Value::Object(fields) => {
                let is_a_name = |name: &str, value: &Value| {
                    NAMING_FIELDS.contains(&name)
                        && value.as_array().and_then(|it| it.first()).unwrap_or(value).is_string()
                };
                fields.iter_mut().filter(|(name, value)| !is_a_name(name, value)).map(|(_, value)| value).collect()
            }
            _ => Vec::new(),
        };
        inner.into_iter().fold(false, |any, value| visit(value) | any)
    }
    let mut value = serde_json::to_value(&data)?;
    if visit(&mut value) { serde_json::from_value(value) } else { Ok(data) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_shapes_go_and_their_lookalikes_stay() {
        let body = "a1B2".repeat(10);
        let key = format!("-----BEGIN EC PRIVATE KEY-----\n+{body}\n+{body}\n+AA==\n+-----END EC PRIVATE KEY-----");
        for secret in
            ["sk-ant-api03-", "sk-", "ghp_", "glpat-", "Bearer "].map(|it| it.to_owned() + &body).iter().chain([&key])
        {
            assert_eq!(redact(&format!("é=\"{secret}\"\nnext")), "é=\"[redacted]\"\nnext");
        }
        assert_eq!(redact(&format!("https://me:{body}@host/x")), "https://[redacted]@host/x");
        for text in [
            "git checkout sk-1234-fix-the-thing-about-the-login-page",
            &format!("task-{body}"),
            "postgres://postgres:postgres@localhost, https://me:${SOME_LONG_TOKEN}@host",
            "it looks for -----BEGIN PRIVATE KEY----- in the file",
        ] {
            assert_eq!(redact(text), text);
        }
    }

    #[test]
    fn values_are_learnt_by_their_names_and_overlaps_leave_nothing() {
        learn_from_env_file(
            "export A_TOKEN='zebra-okapi-1'\nAPIKEY = okapi-1-and-more\nDB_PASSWORD=postgresdefault\nURL=giraffe-12345",
        );
        assert_eq!(
            redact("<zebra-okapi-1-and-more> postgresdefault giraffe-12345"),
            "<[redacted]> postgresdefault giraffe-12345"
        );
        let event = serde_json::json!({"name": "zebra-okapi-1", "changes": [{"task": "use zebra-okapi-1"}]});
        let expected = serde_json::json!({"name": "zebra-okapi-1", "changes": [{"task": "use [redacted]"}]});
        assert_eq!(redact_within(event).unwrap(), expected);
    }
}
