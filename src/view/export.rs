//! The journal as JSON Lines, and the schema of those lines.

use std::collections::HashSet;
use std::io::Write;

use base64::prelude::*;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde::Serialize;
use serde_json::json;

use crate::journal::{Blobs, Entry, VERSION};
use crate::model::{Hash, Record};
use crate::{Problem, Result, text};

/// One line of `supervisor export`.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Line {
    /// The first line.
    Header {
        /// The journal's format.
        format: i32,
        /// The version of the supervisor that made the export.
        version: String,
    },
    #[expect(dead_code, reason = "an export copies the stored bytes, so this only gives their schema")]
    Event {
        /// The hash of the event before it in the journal, or empty for the first.
        previous: String,
        /// The SHA-256 of `previous` followed by the bytes of `record` on this line.
        hash: String,
        record: Box<Record>,
    },
    /// A stored output, before the first event that names it. Either `text` or `base64` has its content.
    Blob { sha256: Hash, text: Option<String>, base64: Option<String> },
    /// Stands for an output that `gc` has dropped.
    Dropped { sha256: Hash },
}

pub fn schema() -> schemars::Schema {
    // What a user writes may have no unknown key, but what is exported may gain fields.
    let open = |schema: &mut schemars::Schema| {
        for keyword in ["additionalProperties", "unevaluatedProperties"] {
            if schema.get(keyword) == Some(&json!(false)) {
                schema.remove(keyword);
            }
        }
    };
    let settings = SchemaSettings::draft2020_12().for_serialize().with_transform(RecursiveTransform(open));
    settings.into_generator().into_root_schema_for::<Line>()
}

/// With `blobs`, the export needs nothing else to be read.
pub fn write(entries: impl Iterator<Item = Result<Entry>>, blobs: Option<&Blobs>, out: &mut impl Write) -> Result<()> {
    let encoded = |line: Line| serde_json::to_string(&line).map(|json| text::inert_json(&json));
    writeln!(out, "{}", encoded(Line::Header { format: VERSION, version: env!("CARGO_PKG_VERSION").to_owned() })?)?;
    let mut written = HashSet::new();
    for entry in entries {
        let entry = entry?;
        for hash in entry.record()?.event.blobs() {
            let Some(blobs) = blobs.filter(|_| written.insert(hash.clone())) else { continue };
            if blobs.dropped_by(hash).is_some() {
                writeln!(out, "{}", encoded(Line::Dropped { sha256: hash.clone() })?)?;
                continue;
            }
            let content = blobs.bytes(hash).ok().filter(|content| Hash::of(content) == *hash).ok_or_else(|| {
                let cause = format!("a stored output of event {} is missing or altered: blobs/{hash}", entry.seq);
                Problem::new(cause, "Restore it from a backup, or export without --blobs.")
            })?;
            let (text, base64) = match String::from_utf8(content) {
                Ok(text) => (Some(text), None),
                Err(error) => (None, Some(BASE64_STANDARD.encode(error.as_bytes()))),
            };
            writeln!(out, "{}", encoded(Line::Blob { sha256: hash.clone(), text, base64 })?)?;
        }
        // The record is not encoded again, since its hash is of these very bytes.
        let previous = json!(entry.previous);
        let hash = json!(entry.hash);
        let line = format!(r#"{{"type":"event","previous":{previous},"hash":{hash},"record":{}}}"#, entry.json);
        writeln!(out, "{}", text::inert_json(&line))?;
    }
    Ok(out.flush()?)
}
