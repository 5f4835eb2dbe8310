//! Keeping keys and tokens out of all that is stored or landed: those that we were given, and those that have a known shape.

mod rules;
mod scan;

use std::borrow::Cow;
use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::{LazyLock, PoisonError, RwLock};

use regex_automata::meta::Regex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use scan::{Found, scan};

pub const MARK: &str = "[redacted]";

/// Anything shorter may be a placeholder or a word, and replacing it would garble the text.
const SHORTEST: usize = 12;

/// Each counts only at the start of a word.
const SHAPES: &[&str] = &[
    r"sk-(ant|proj|svcacct|admin|or)-[\w-]{16,}",
    r"sk-[A-Za-z0-9]{32,}",
    r"[sr]k_live_[A-Za-z0-9]{16,}",
    r"(gh[pousr]|npm|hf)_[A-Za-z0-9]{30,}",
    r"github_pat_\w{30,}",
    r"glpat-[\w-]{20,}",
    r"pypi-AgE[\w-]{30,}",
    r"xox[abeprs]-[\w-]{20,}",
    r"(AKIA|ASIA)[A-Z0-9]{16}\b",
    r"AIza[\w-]{35}",
    r"eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]*",
    r"Bearer [\w.~+/-]{24,}=*",
    // Its lines may be those of a diff.
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----(\s+[-+]?[A-Za-z0-9+/=]{16,})+(\s+[-+]?[A-Za-z0-9+/=]*\s*[-+]+END [A-Z ]*-----)?",
    r"://[\w.~%+-]+:[\w.~%+!*=&-]{12,}@",
];

/// Fields by which things are found again. They hold names, and a changed name would be another.
const NAMING_FIELDS: &[&str] =
    &["name", "change", "changes", "after", "target", "branch", "root", "worktree", "private", "home", "owns", "paths"];

/// For the whole process, since one caller's key can turn up in another's output.
static KNOWN: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());

/// What was found in diffs. It is redacted like the rest, but finding it again takes the same rules.
static WITHHELD: RwLock<VecDeque<String>> = RwLock::new(VecDeque::new());
const MOST_WITHHELD: usize = 500;

/// Keeps `values` out of what is stored from now on, such as the log of a check that prints one.
pub fn withhold<'a>(values: impl IntoIterator<Item = &'a [u8]>) {
    let mut withheld = WITHHELD.write().unwrap_or_else(PoisonError::into_inner);
    for value in values.into_iter().filter_map(|it| str::from_utf8(it).ok()).filter(|it| it.len() >= 10) {
        if !withheld.iter().any(|it| it == value) {
            withheld.push_front(value.to_owned());
            withheld.truncate(MOST_WITHHELD);
        }
    }
}

pub fn learn<'a>(values: impl IntoIterator<Item = &'a str>) {
    // Base64 too can start with a slash.
    let is_path =
        |it: &str| it.starts_with('/') && (!it.contains(char::is_uppercase) || std::path::Path::new(it).exists());
    let is_word = |it: &str| it.len() < 20 && it.chars().all(char::is_lowercase);
    let is_secret = |it: &&str| it.len() >= SHORTEST && !is_path(it) && !is_word(it);
    KNOWN
        .write()
        .unwrap_or_else(PoisonError::into_inner)
        .extend(values.into_iter().filter(is_secret).map(str::to_owned));
}

/// For another of our processes to learn.
pub fn known() -> Vec<String> {
    KNOWN.read().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
}

/// Bits a byte.
fn entropy(bytes: &[u8]) -> f64 {
    let mut counts = [0u32; 256];
    for &byte in bytes {
        counts[usize::from(byte)] += 1;
    }
    let shares = counts.into_iter().filter(|&count| count > 0).map(|count| f64::from(count) / bytes.len() as f64);
    shares.map(|share| -share * share.log2()).sum()
}

/// Without Unicode's classes, which are slow to compile.
fn ascii_regex(patterns: &[impl AsRef<str>]) -> Regex {
    let ascii = regex_automata::util::syntax::Config::new().unicode(false).utf8(false);
    let bytewise = Regex::config().utf8_empty(false);
    Regex::builder().syntax(ascii).configure(bytewise).build_many(patterns).expect("our patterns are valid")
}

/// Where `text` has one of the [`SHAPES`].
fn shaped(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    static SHAPED: LazyLock<Regex> = LazyLock::new(|| ascii_regex(SHAPES));
    SHAPED.find_iter(text).filter_map(|found| {
        let before = &text[..found.start()];
        let shape = &text[found.range()];
        // A word also starts after a colour code, and after an escape such as `\n`.
        let is_after_escape = matches!(before, [.., b'\\', _] | [.., b'0'..=b'9' | b'[', b'm']);
        let is_inside_word = before.last().is_some_and(u8::is_ascii_alphanumeric) && !is_after_escape;
        match shape {
            [b':', ..] => Some(found.start() + 3..found.end() - 1),
            [first, ..] if first.is_ascii_alphanumeric() && is_inside_word => None,
            _ => Some(found.range()),
        }
    })
}

/// Learns the values of those variables whose names say that they are secret.
pub fn learn_variables<'a>(variables: impl IntoIterator<Item = (&'a str, &'a str)>) {
    learn(variables.into_iter().filter(|(name, _)| is_secret_name(name)).map(|(_, value)| value));
}

pub fn is_secret_name(name: &str) -> bool {
    let is_telling = |word: &str| {
        ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "PASS", "PWD"]
            .iter()
            .any(|it| word.ends_with(it))
    };
    !name.starts_with("GIT_CONFIG_") && name.to_uppercase().split('_').any(is_telling)
}

/// The same for a file of `NAME=value` lines, and under any name a value that looks random or a URL's password.
pub fn learn_from_env_file(text: &str) {
    let pairs = text.lines().filter_map(|line| line.split_once('=')).map(|(name, value)| {
        let value = value.trim();
        let quoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.split(quote).next());
        (name.trim(), quoted.or(value.split(" #").next()).unwrap_or(value).trim_end())
    });
    learn_variables(pairs.clone());
    let values = pairs.map(|(_, value)| value);
    learn(values.clone().filter(|value| looks_random(value)));
    learn(values.filter_map(|value| Some(value.split_once("://")?.1.rsplit_once('@')?.0.split_once(':')?.1)));
}

pub fn looks_random(value: &str) -> bool {
    let longest_word = value.split(['-', '_', '.', '/', ':', ' ']).map(str::len).max().unwrap_or(0);
    longest_word >= 16 && value.contains(char::is_numeric) && entropy(value.as_bytes()) > 3.3
}

pub fn redact(text: &str) -> Cow<'_, str> {
    if text.len() < SHORTEST {
        return text.into();
    }
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    let withheld = WITHHELD.read().unwrap_or_else(PoisonError::into_inner);
    let copies =
        known.iter().chain(&*withheld).flat_map(|secret| text.match_indices(secret).map(|(at, it)| at..at + it.len()));
    let mut places: Vec<_> = copies.chain(shaped(text.as_bytes())).collect();
    if places.is_empty() {
        return text.into();
    }
    places.sort_by_key(|place| place.start);
    let mut redacted = String::new();
    let mut done = 0;
    for place in places {
        if let Some(between) = text.get(done..place.start) {
            redacted.extend([between, MARK]);
        }
        done = done.max(place.end);
    }
    (redacted + &text[done..]).into()
}

/// Whether `text` has been redacted, or would be.
pub fn would_garble(text: &str) -> bool {
    redact(text).contains(MARK)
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
        for before in ["\x1b[1m", "\\n", "my_"] {
            assert_eq!(redact(&format!("{before}ghp_{body}")), format!("{before}[redacted]"));
        }
        assert_eq!(redact(&format!("https://me:{body}@host/x")), "https://[redacted]@host/x");
        for text in [
            "git checkout sk-1234-fix-the-thing-about-the-login-page",
            &format!("task-{body}"),
            "postgres://postgres:postgres@localhost, https://me:${SOME_LONG_TOKEN}@host",
            r#"{"site":"http://localhost:3000","administrator":"ann@host.test"}"#,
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
        learn_from_env_file(
            "A=9fK2mQ7xLp4RtZ8v # for staging\r\nB='db://me:lemur-Tapir-7@host'\nC=my-project-eu-west-1",
        );
        assert_eq!(
            redact("9fK2mQ7xLp4RtZ8v lemur-Tapir-7 my-project-eu-west-1"),
            "[redacted] [redacted] my-project-eu-west-1"
        );
        learn_from_env_file(
            "A_KEY=/Jalr9Ut/K7MDeng\nB_PASS=Summer-Rain-26\nC_PWD=ninelongwordsruntogether\nD_KEY=/etc/ssl/a/b.pem",
        );
        assert_eq!(
            redact("/Jalr9Ut/K7MDeng Summer-Rain-26 ninelongwordsruntogether /etc/ssl/a/b.pem").matches(MARK).count(),
            3
        );
        let event = serde_json::json!({"name": "zebra-okapi-1", "changes": [{"task": "use zebra-okapi-1"}]});
        let expected = serde_json::json!({"name": "zebra-okapi-1", "changes": [{"task": "use [redacted]"}]});
        assert_eq!(redact_within(event).unwrap(), expected);
    }
}
