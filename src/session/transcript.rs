//! A headless session as people read it. All that an agent prints stands behind a bar, so it cannot pose as our word.

use std::path::Path;

use console::Style;

use crate::Result;
use crate::agents::AgentEvent;
use crate::journal::Transcript;
use crate::model::*;
use crate::text;

/// Of what a tool gave back.
const LINES_SHOWN: usize = 6;

pub struct TranscriptWriter(Transcript);

/// Stored with its colours; whoever shows it decides whether to keep them.
fn style() -> Style {
    Style::new().force_styling(true)
}

impl TranscriptWriter {
    pub fn open(journal_dir: &Path, change: &ChangeName, start: &SessionStart) -> Result<Self> {
        let mut writer = Self(Transcript::create(journal_dir, start.session.as_str())?);
        writer.say(style().bold(), &format!("{change}: {start}"))?;
        Ok(writer)
    }

    fn say(&mut self, style: Style, line: &str) -> Result<()> {
        self.0.write(&format!("{}\n", style.apply_to(text::inline(line))))
    }

    pub fn show(&mut self, event: &AgentEvent) -> Result<()> {
        let printed = |text: &str| text::printed(text.trim_end_matches(['\r', '\n']).as_bytes());
        let styled = |style: Style, text: &str| {
            text.lines().map(|it| style.apply_to(it).to_string()).collect::<Vec<_>>().join("\n")
        };
        let shown = match event {
            AgentEvent::Text(text) => printed(text),
            AgentEvent::ToolSummary(call) => styled(style().cyan(), &printed(call)),
            AgentEvent::Warning(warning) => styled(style().yellow(), &printed(warning)),
            AgentEvent::ToolResult(result) if !result.trim().is_empty() => {
                let result = printed(result);
                let mut lines = result.lines().map(|line| format!("  {line:.200}"));
                let mut start: Vec<_> = lines.by_ref().take(LINES_SHOWN).collect();
                start.extend(Some(lines.count()).filter(|&more| more > 0).map(|more| format!("  … {more} more")));
                styled(style().dim(), &start.join("\n"))
            }
            _ => return Ok(()),
        };
        self.0.write(&format!("│ {}\n", shown.replace('\n', "\n│ ")))
    }

    pub fn close(&mut self, ending: &Ending, events: &[Event]) -> Result<()> {
        let colour = if ending.how == How::Finished { style() } else { style().red() };
        self.say(colour.bold(), &format!("The session {ending}."))?;
        for event in events {
            if let Event::VerdictGiven(verdict) = event {
                self.say(style().bold(), if verdict.passes() { "Verdict: pass" } else { "Verdict: fail" })?;
                for finding in &verdict.findings {
                    self.say(style(), &format!("{} {finding}", finding.objection.severity))?;
                }
            }
        }
        Ok(())
    }
}
