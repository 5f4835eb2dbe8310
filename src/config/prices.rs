//! Prices: the table that is compiled in, under the user's own entries.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Source;
use crate::Result;
use crate::model::Tokens;

/// USD per million tokens.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
struct Rate(f64);

impl TryFrom<f64> for Rate {
    type Error = &'static str;

    fn try_from(usd: f64) -> Result<Self, Self::Error> {
        let is_sound = (0.0..=1e9).contains(&usd);
        if is_sound { Ok(Self(usd)) } else { Err("a price is zero or more US dollars per million tokens") }
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// US dollars for a million input tokens that are not cached.
    input: Rate,
    /// US dollars for a million output tokens.
    output: Rate,
    /// The price of tokens that are read from the cache. Without it, they are unpriced.
    cache_read: Option<Rate>,
    /// The price of tokens that are written to the cache. Without it, they are unpriced.
    cache_write: Option<Rate>,
    /// The price of tokens that are cached for an hour. By default it is `cache_write`.
    cache_write_1h: Option<Rate>,
    /// The prices for the whole of a response whose prompt is long.
    long: Option<LongPrice>,
}

/// For a response whose prompt has more tokens than `above`.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct LongPrice {
    /// A prompt is long if it has more tokens than this.
    above: u64,
    /// In place of `input`.
    input: Rate,
    /// In place of `output`.
    output: Rate,
    /// In place of `cache_read`.
    cache_read: Option<Rate>,
    /// In place of `cache_write`.
    cache_write: Option<Rate>,
    /// In place of `cache_write_1h`.
    cache_write_1h: Option<Rate>,
}

impl Price {
    /// In the order of [`Tokens::by_kind`].
    fn rates(&self, prompt: u64) -> [Option<f64>; 5] {
        let (input, output, read, write, write_1h) = match self.long.filter(|long| prompt > long.above) {
            Some(long) => (long.input, long.output, long.cache_read, long.cache_write, long.cache_write_1h),
            None => (self.input, self.output, self.cache_read, self.cache_write, self.cache_write_1h),
        };
        [Some(input), Some(output), read, write, write_1h.or(write)].map(|rate| rate.map(|Rate(usd)| usd))
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    /// When the shipped ones were looked up.
    pub date: String,
    prices: BTreeMap<String, Price>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Quote {
    pub usd: f64,
    pub unpriced_tokens: u64,
    /// With the unpriced tokens at the highest rate that any model has for their kind.
    pub charge: f64,
}

impl Prices {
    /// Each of the user's entries replaces a model's whole.
    pub fn shipped_under(own: BTreeMap<String, Price>) -> Result<Self> {
        static SHIPPED: LazyLock<Result<Prices>> =
            LazyLock::new(|| Source::new("prices.toml".to_owned(), include_bytes!("prices.toml"))?.parse());
        let mut table = SHIPPED.clone()?;
        table.prices.extend(own);
        Ok(table)
    }

    /// For `tokens` of a response that has `whole` in all.
    pub fn quote(&self, model: &str, tokens: Tokens, whole: Tokens) -> Quote {
        let prompt = Tokens { output: 0, ..whole }.total();
        let own = self.prices.get(model).map(|price| price.rates(prompt)).unwrap_or_default();
        let mut quote = Quote::default();
        for (kind, count) in tokens.by_kind().into_iter().enumerate() {
            let highest = || self.prices.values().filter_map(|price| price.rates(prompt)[kind]).fold(0.0, f64::max);
            let usd = own[kind].unwrap_or_else(highest) * count as f64 / 1e6;
            quote.charge += usd;
            match own[kind] {
                Some(_) => quote.usd += usd,
                None => quote.unpriced_tokens = quote.unpriced_tokens.saturating_add(count),
            }
        }
        quote
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quote(own: &str, model: &str, tokens: Tokens) -> (f64, u64, f64) {
        let prices = Prices::shipped_under(toml::from_str(own).unwrap()).unwrap();
        let Quote { usd, unpriced_tokens, charge } = prices.quote(model, tokens, tokens);
        (crate::model::add_usd(usd, 0.0), unpriced_tokens, crate::model::add_usd(charge, 0.0))
    }

    #[test]
    fn only_an_exact_name_has_a_price_and_the_rest_is_charged_at_the_highest_rate() {
        let tokens = Tokens { input: 1000, cache_read: 1000, ..Tokens::default() };
        let dear = "dear = { input = 1000, output = 1, cache_read = 100 }\nplain = { input = 1, output = 1 }";
        assert_eq!(quote(dear, "claude-sonnet-4-6", tokens), (0.0033, 0, 0.0033));
        for name in ["claude-sonnet-4-6-next", "claude-sonnet", "Claude-Sonnet-4-6", ""] {
            assert_eq!(quote(dear, name, tokens), (0.0, 2000, 1.1));
        }
        assert_eq!(quote(dear, "plain", tokens), (0.001, 1000, 0.101));
        assert_eq!(
            quote("claude-sonnet-4-6 = { input = 0, output = 0, cache_read = 0 }", "claude-sonnet-4-6", tokens).0,
            0.0
        );
    }

    #[test]
    fn a_long_prompt_puts_the_whole_response_at_the_higher_rates() {
        let own = "m = { input = 1, output = 10, cache_read = 0, long = { above = 100, input = 2, output = 20, cache_read = 0 } }";
        let tokens = |cache_read| Tokens { input: 50, output: 1000, cache_read, ..Tokens::default() };
        assert_eq!([50, 51].map(|cached| quote(own, "m", tokens(cached)).0), [0.01005, 0.0201]);
    }
}
