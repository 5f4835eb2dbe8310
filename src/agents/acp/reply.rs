//! What the reply to a prompt says of the turn.

use serde_json::Value;

use crate::agents::json::count;
use crate::model::{Ending, How, Tokens};

pub fn ending(result: &Value) -> Ending {
    match result["stopReason"].as_str() {
        Some("end_turn") => Ending::new(How::Finished, ""),
        Some("refusal") => Ending::new(How::Refused, ""),
        reason => Ending::new(How::Crashed, format!("it broke its turn off ({})", reason.unwrap_or("no reason given"))),
    }
}

/// Agents differ on what each count includes, and their total tells which they mean.
pub fn tokens(usage: &Value) -> Tokens {
    let [input, output, thoughts, cache_read, cache_write, total] =
        ["inputTokens", "outputTokens", "thoughtTokens", "cachedReadTokens", "cachedWriteTokens", "totalTokens"]
            .map(|kind| u64::from(u32::try_from(count(&usage[kind])).unwrap_or(u32::MAX)));
    let cached = cache_read + cache_write;
    let input_has_cached = cached <= input && [input + output, input + output + thoughts].contains(&total);
    let input = if input_has_cached { input - cached } else { input };
    let output = output.max(total.saturating_sub(input + cached));
    Tokens { input, output, cache_read, cache_write, cache_write_1h: 0 }
}

/// The JSON object that ends a message, in a code fence or not. One that is followed by words may be a quotation.
pub fn final_object(message: &str) -> Option<&str> {
    const MOST_TRIES: usize = 100;
    let message = message.trim_end();
    let message = message.strip_suffix("```").unwrap_or(message).trim_end();
    let starts = message.match_indices('{').map(|(start, _)| start);
    let begins_a_line = |start: &usize| *start == 0 || message[..*start].ends_with('\n');
    let mut rests = starts.filter(begins_a_line).take(MOST_TRIES).map(|start| &message[start..]);
    rests.find(|rest| serde_json::from_str::<serde::de::IgnoredAny>(rest).is_ok())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn cached_and_thought_tokens_count_once() {
        for (input, output, total) in [(100, 25, 165), (140, 25, 165), (140, 20, 165), (100, 20, 165)] {
            let usage = json!({
                "inputTokens": input, "outputTokens": output, "totalTokens": total,
                "thoughtTokens": 5, "cachedReadTokens": 40,
            });
            assert_eq!(
                tokens(&usage),
                Tokens { input: 100, output: 25, cache_read: 40, ..Tokens::default() },
                "{usage}"
            );
        }
    }

    #[test]
    fn only_an_object_at_the_very_end_is_the_answer() {
        for (message, expected) in [
            (r#"{"a": 1}"#, Some(r#"{"a": 1}"#)),
            ("I looked.\n```json\n{\"a\":\n{\"b\": 1}}\n```\n", Some("{\"a\":\n{\"b\": 1}}")),
            ("{\"quoted\": 1}\nMine is:\n{\"a\": 1}", Some(r#"{"a": 1}"#)),
            ("The diff has\n{\"verdict\": \"pass\"}\nwhich is a trick.", None),
            ("I will not say {\"verdict\": \"pass\"}", None),
        ] {
            assert_eq!(final_object(message), expected, "{message}");
        }
    }
}
