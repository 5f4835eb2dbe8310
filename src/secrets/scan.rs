//! Finding the credentials in a file, for the gate.

use std::ops::Range;

use super::{entropy, known, rules, shaped};

pub struct Found {
    /// What it is, in words that give nothing of it away.
    pub kind: String,
    pub place: Range<usize>,
}

/// Those that we were given come first.
pub fn scan(path: &str, content: &[u8]) -> Vec<Found> {
    let mut found = Vec::new();
    for secret in known() {
        let kind = "a key from your environment or your ignored files".to_owned();
        found.extend(
            memchr::memmem::find(content, secret.as_bytes()).map(|at| Found { kind, place: at..at + secret.len() }),
        );
    }
    let by_rules = rules::find(path, content).into_iter();
    found.extend(by_rules.map(|(rule, place)| Found { kind: format!("what looks like a credential ({rule})"), place }));
    // The rule set wants exact lengths, which providers change.
    let is_real = |place: &Range<usize>| !is_placeholder(&content[place.clone()]);
    let kind = "what looks like a key or a token";
    found.extend(shaped(content).filter(is_real).map(|place| Found { kind: kind.to_owned(), place }));
    found
}

fn is_placeholder(value: &[u8]) -> bool {
    const WORDS: [&str; 10] =
        ["example", "xxxx", "0000", "your", "dummy", "fake", "placeholder", "password", "secret", "token"];
    let lower = String::from_utf8_lossy(value).to_lowercase();
    entropy(value) < 3.5 || !value.iter().any(u8::is_ascii_digit) || WORDS.iter().any(|word| lower.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    const RANDOM: &str = "q7Zk2Lm9Xw4Rt6Vb3Np8Hs5Jd1Fg0CyAe2Ui";

    #[test]
    fn credentials_are_found_however_the_file_was_saved() {
        let pem = format!("-----BEGIN {0}-----\n{RANDOM}{RANDOM}\n-----END {0}-----", "OPENSSH PRIVATE KEY");
        for (path, text) in [
            ("a.py", format!("t = 'ghp_{RANDOM}'")),
            ("a.sh", format!("export AWS_SECRET_ACCESS_KEY={RANDOM}9aB1")),
            ("a.json", format!(r#"{{"k": "sk-ant-api03-{RANDOM}"}}"#)),
            ("package-lock.json", format!(r#""resolved": "https://me:{RANDOM}@registry.test/a.tgz""#)),
            ("a.yml", format!("id: AKIA{}", "Z7Q2LM6XW4RT5VB3")),
            ("id", pem),
            ("cert.p12", "\0\x01".to_owned()),
        ] {
            for saved in [format!("{text}\n"), format!("\u{feff}{text}\n").replace('\n', "\r\n")] {
                assert!(!scan(path, saved.as_bytes()).is_empty(), "{path}");
            }
        }
    }

    #[test]
    fn their_lookalikes_are_not() {
        for (path, text) in [
            ("README.md", "export AWS_ACCESS_KEY_ID=AKIAIOSFODNN7EXAMPLE\nexport API_KEY=your-api-key-here".to_owned()),
            ("README.md", "Authorization: Bearer YOUR_ACCESS_TOKEN_GOES_HERE_1 or ghp_".to_owned() + &"x".repeat(36)),
            ("a.py", "api_key = os.environ['API_KEY']\ntoken = tokenizer.next_token_2()".to_owned()),
            ("a.yml", "password: ${{ secrets.DB_PASSWORD }}\nurl: postgres://app:app_password_1@db".to_owned()),
            ("a.json", r#"{"site":"http://localhost:3000","admin-address-1":"ann@host.test"}"#.to_owned()),
            ("Cargo.lock", format!("name = \"api-key\"\nchecksum = \"{}\"", "0123456789abcdef".repeat(4))),
            ("package-lock.json", format!(r#""js-tokens": {{"integrity": "sha512-{RANDOM}=="}}"#)),
        ] {
            let kinds: Vec<_> = scan(path, text.as_bytes()).into_iter().map(|it| it.kind).collect();
            assert!(kinds.is_empty(), "{text}: {kinds:?}");
        }
    }
}
