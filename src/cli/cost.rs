use serde_json::json;

use super::{Context, Exit, output};
use crate::config::Prices;
use crate::view::cost::{self, By, Group};
use crate::{Result, text};

/// Show tokens and what they cost, by run, change, role, model and day
///
/// Days are in UTC. A planner's sessions are under the change that has the run's id. Removing a change keeps its cost.
/// The model is the one that the agent reports, with the configured one beside it.
///
/// - `$1.84` is for tokens that a key pays for, at list prices.
///
/// - `$1.84 API equivalent` is what a key would have paid for tokens that a subscription covered.
///
/// - `1,500 unpriced tokens` means that the model, or that kind of token, has no price.
///
/// - `unknown` means that the agent reported no usage.
///
/// These are the agents' own figures. Each response is recorded once, as it arrives, and after a crash from what the
/// agent had saved. The first responses to a prompt that you type can be listed under the session before. These are not
/// counted:
///
/// - For any agent, fees that are not for tokens, as for web searches, and what had not been reported when a session
///   was stopped.
///
/// - For Claude Code, compactions and other side requests in a session that is interactive or is cut short.
///
/// - For Codex, the request for an interactive session's title. An interactive response that OpenAI reroutes counts
///   under the requested model.
///
/// - For an ACP agent, a turn that fails or is killed. For opencode, also all but the last request of each turn.
///
/// With --json: `cost_usd`, `budget`, `prices_date`, the row `total`, and lists of rows such as `by_run`. A row has
/// `name`, `cost_usd`, `configured_models`, `reported_models` and the fields of a cost.
///
/// Wherever JSON has a cost, its fields are `tokens` (`input`, `output`, `cache_read`, `cache_write`,
/// `cache_write_1h`), `priced_usd`, `api_equivalent_usd` (a part of that), `unpriced_tokens` and `unknown_sessions`.
/// `cost_usd` is null if no tokens were reported or any is unpriced, and leaves out sessions of unknown cost.
#[derive(clap::Args)]
pub struct Args {
    /// Only this change or run
    #[arg(value_name = "CHANGE")]
    subject: Option<String>,
    /// How to sum it; can be repeated
    #[arg(long, value_name = "WHAT", value_delimiter = ',', default_value = "run,change,role,model,day")]
    by: Vec<By>,
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let journal = context.project.journal()?;
    let stream = args.subject.as_deref().map(|subject| journal.resolve(subject)).transpose()?.map(|(id, _)| id);
    let run = args.subject.as_deref().map(|subject| journal.run(subject)).transpose()?.flatten();
    let mut bills = journal.bills(stream.as_ref())?;
    bills.retain(|bill| run.is_some() || args.subject.as_ref().is_none_or(|name| bill.change.as_str() == name));

    let total = cost::total(&bills);
    let budget = run.and_then(|run| run.budget);
    let tables: Vec<_> = args.by.iter().map(|by| (*by, cost::groups(&bills, *by))).collect();
    let date = Prices::shipped_under(Default::default())?.date;
    let mut report = json!({"cost_usd": total.cost_usd, "total": total, "budget": budget, "prices_date": date});
    for (by, groups) in &tables {
        report[format!("by_{by:?}").to_lowercase()] = json!(groups);
    }
    context.report(&report, || {
        if bills.is_empty() {
            return "No agent has had a session yet.".to_owned();
        }
        let mut parts: Vec<_> = tables.iter().map(|(by, groups)| table(*by, groups)).collect();
        let mut closing = vec![cost::of_run(&total.cost, budget.as_ref())];
        let unpriced = cost::groups(&bills, By::Model).into_iter().filter(|model| model.cost.unpriced_tokens > 0);
        closing.extend(unpriced.filter_map(|model| model.name).map(|name| {
            format!(
                "{name} lacked a price. Give it one for later sessions under [prices.\"{name}\"] in your config.toml."
            )
        }));
        closing.push(format!("Prices are the list prices of {date}, or your own."));
        parts.push(closing.join("\n"));
        parts.join("\n\n")
    })?;
    Ok(Exit::Done)
}

fn table(by: By, groups: &[Group]) -> String {
    let row = |group: &Group| {
        let mut name = group.name.clone().unwrap_or(if by == By::Run { "by hand" } else { "unknown" }.to_owned());
        let count = |count| if group.cost.tokens.total() == 0 { "-".to_owned() } else { cost::grouped(count) };
        let [input, output, read, written, written_1h] = group.cost.tokens.by_kind().map(count);
        let configured = &group.configured_models;
        let reported = &group.reported_models;
        if by == By::Session && !reported.is_empty() {
            name += &format!(" on {}", text::listed(reported));
        }
        if matches!(by, By::Model | By::Session) && !configured.is_empty() && configured != reported {
            name += &format!(" (configured: {})", text::listed(configured));
        }
        [name, input, output, read, written, written_1h, cost::in_words(&group.cost)]
    };
    let title = format!("{by:?}").to_uppercase();
    output::table([&title, "INPUT", "OUTPUT", "CACHE READ", "WRITE 5M", "WRITE 1H", "COST"], groups.iter().map(row))
}
