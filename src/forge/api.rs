//! A forge's REST API: the login, pages, conditional requests, and what a failure means.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::Body;
use ureq::http::{Method, Response, StatusCode};
use url::Url;

use super::http::{Http, Request, authority, header, quoted, unreachable};
use super::login::Login;
use super::site::Site;
use super::{ForgeError, ForgeErrorKind, ForgeResult, job_log};
use crate::config::ForgeKind;
use crate::os::{Env, Stop};
use crate::secrets;

const LARGEST_REPLY: usize = 32 << 20;
const LARGEST_LIST: usize = 128 << 20;
const LARGEST_CACHE: usize = 64 << 20;
const MOST_PAGES: usize = 100;

pub struct Api {
    base: Url,
    http: Http,
    login: Login,
    /// The name of the parameter, and the most that the forge gives.
    page_size: (&'static str, usize),
    cache: RefCell<HashMap<Url, Arc<Page>>>,
}

struct Page {
    body: Vec<u8>,
    etag: Option<String>,
    /// Only the query of the link is used, so it cannot lead to another host.
    next_query: Option<String>,
    /// Some of Gitea's lists have this in place of a link.
    total: Option<usize>,
}

#[derive(PartialEq)]
enum Freshness {
    New,
    Unchanged,
}

impl Api {
    pub fn new(site: &Site, env: &Env, stop: &Stop) -> Self {
        Self {
            base: site.api.clone(),
            http: Http::new(&site.api, env, stop),
            login: Login::new(site.token_sources.clone(), env, stop),
            page_size: match site.kind {
                ForgeKind::Github => ("per_page", 100),
                ForgeKind::Gitea => ("limit", 50),
            },
            cache: RefCell::default(),
        }
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> ForgeResult<T> {
        self.parse(&self.page(&self.url(path)?)?.0.body)
    }

    /// For a question that is answered by success or refusal alone.
    pub fn touch(&self, path: &str) -> ForgeResult<()> {
        self.page(&self.url(path)?).map(drop)
    }

    pub fn list<T: DeserializeOwned>(&self, path: &str) -> ForgeResult<Vec<T>> {
        self.list_in(path, |items: Option<Vec<T>>| items.unwrap_or_default())
    }

    /// All of a list, each of whose pages is a `P`.
    pub fn list_in<P: DeserializeOwned, T>(&self, path: &str, items_of: impl Fn(P) -> Vec<T>) -> ForgeResult<Vec<T>> {
        let (parameter, size) = self.page_size;
        let mut first = self.url(path)?;
        first.query_pairs_mut().append_pair(parameter, &size.to_string());
        let mut url = first.clone();
        let mut all = Vec::new();
        let mut bytes = 0;
        for number in 1..=MOST_PAGES {
            let (page, freshness) = self.page(&url)?;
            let items = items_of(self.parse(&page.body)?);
            let count = items.len();
            all.extend(items);
            // A page that was full and the last stays the same when another comes after it.
            let may_have_grown = freshness == Freshness::Unchanged && count >= size;
            // Gitea's total counts what it hides from us, so a page can be short or empty.
            let is_short_of = |total: usize| all.len() < total && (count > 0 || number * size < total);
            if let Some(query) = &page.next_query {
                url.set_query(Some(query));
            } else if may_have_grown || page.total.is_some_and(is_short_of) {
                url = first.clone();
                url.query_pairs_mut().append_pair("page", &(number + 1).to_string());
            } else {
                return Ok(all);
            }
            bytes += page.body.len();
            if bytes > LARGEST_LIST {
                break;
            }
        }
        Err(self.too_much(format!("a list of more than {MOST_PAGES} pages or {} MiB", LARGEST_LIST >> 20)))
    }

    /// Sent once. Whoever gets `Unreachable` has to look whether it was carried out.
    pub fn write(&self, method: Method, path: &str, json: &Value) -> ForgeResult<Vec<u8>> {
        let request = Request { method, url: self.url(path)?, json: Some(json.to_string()), etag: None };
        self.read_body(self.send(&request)?)
    }

    pub fn log(&self, path: &str) -> ForgeResult<String> {
        let response = self.send(&Request { method: Method::GET, url: self.url(path)?, json: None, etag: None })?;
        self.read_log(response)
    }

    /// A log that anybody may download.
    pub fn public_log(&self, url: Url) -> ForgeResult<Option<String>> {
        let response = self.http.send(&Request { method: Method::GET, url, json: None, etag: None }, None)?;
        let is_log = response.status() == StatusCode::OK && response.body().mime_type() == Some("text/plain");
        is_log.then(|| self.read_log(response)).transpose()
    }

    pub fn parse<T: DeserializeOwned>(&self, body: &[u8]) -> ForgeResult<T> {
        serde_json::from_slice(body)
            .map_err(|error| unreachable(&self.base, format!("its reply is not that of a forge's API: {error}")))
    }

    fn url(&self, path: &str) -> ForgeResult<Url> {
        self.base.join(path).map_err(|error| unreachable(&self.base, error))
    }

    fn page(&self, url: &Url) -> ForgeResult<(Arc<Page>, Freshness)> {
        let cached = self.cache.borrow().get(url).cloned();
        let etag = cached.as_ref().and_then(|page| page.etag.as_deref());
        let response = self.send(&Request { method: Method::GET, url: url.clone(), json: None, etag })?;
        if let Some(page) = cached.filter(|_| response.status() == StatusCode::NOT_MODIFIED) {
            return Ok((page, Freshness::Unchanged));
        }
        let page = Arc::new(Page {
            etag: header(&response, "etag").map(str::to_owned),
            next_query: header(&response, "link").and_then(next_query).map(str::to_owned),
            total: header(&response, "x-total-count").and_then(|total| total.parse().ok()),
            body: self.read_body(response)?,
        });
        let mut cache = self.cache.borrow_mut();
        if cache.values().map(|page| page.body.len()).sum::<usize>() > LARGEST_CACHE {
            cache.clear();
        }
        if page.etag.is_some() {
            cache.insert(url.clone(), page.clone());
        }
        Ok((page, Freshness::New))
    }

    fn send(&self, request: &Request) -> ForgeResult<Response<Body>> {
        let mut token = self.login.token()?;
        let mut response = self.http.send(request, Some(&token))?;
        if response.status() == StatusCode::UNAUTHORIZED && request.method == Method::GET {
            // The user may have logged in again since we asked.
            self.login.forget();
            let renewed = self.login.token()?;
            if renewed != token {
                token = renewed;
                response = self.http.send(request, Some(&token))?;
            }
        }
        match response.status() {
            status if status.is_success() || status == StatusCode::NOT_MODIFIED => Ok(response),
            StatusCode::UNAUTHORIZED => {
                self.login.forget();
                Err(self.login.rejected())
            }
            _ => Err(self.failure(request, response, &token)),
        }
    }

    fn failure(&self, request: &Request, mut response: Response<Body>, token: &str) -> ForgeError {
        let body = response.body_mut().with_config().limit(1 << 20).read_to_vec().unwrap_or_default();
        let message = quoted(&message_in(&body).replace(token, secrets::MARK));
        let status = response.status();
        let host = authority(&self.base);
        let number = |name: &str| header(&response, name)?.parse().ok();
        if let Some(until) = limited_until(status, number, &message, Timestamp::now()) {
            return ForgeError::new(
                ForgeErrorKind::RateLimited { until },
                format!("{host} takes no more requests until {until:.0}"),
                "Run the command again then; all work is kept.",
            );
        }
        let answer = if message.is_empty() { status.to_string() } else { format!("{status}: {message}") };
        if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT {
            return unreachable(&self.base, answer);
        }
        let next = match status {
            StatusCode::FORBIDDEN => "See that your account and its token may do that, then run the command again.",
            StatusCode::NOT_FOUND => "See that it exists and that your token may see it, then run the command again.",
            _ => "Mend that on the forge, then run the command again.",
        };
        ForgeError::refused(format!("{host} refused {} {}: {answer}", request.method, request.url.path()), next)
    }

    fn read_body(&self, response: Response<Body>) -> ForgeResult<Vec<u8>> {
        // Counted after it is unpacked.
        let mut reader = response.into_body().into_reader().take(LARGEST_REPLY as u64 + 1);
        let mut body = Vec::new();
        reader.read_to_end(&mut body).map_err(|error| unreachable(&self.base, error))?;
        if body.len() > LARGEST_REPLY {
            return Err(self.too_much(format!("a reply of more than {} MiB", LARGEST_REPLY >> 20)));
        }
        Ok(body)
    }

    fn read_log(&self, response: Response<Body>) -> ForgeResult<String> {
        let log = job_log::read(response.into_body().into_reader(), &self.http.stop);
        log.map_err(|error| unreachable(&self.base, error))?.ok_or_else(ForgeError::stopped)
    }

    fn too_much(&self, what: String) -> ForgeError {
        ForgeError::refused(
            format!("{} sends {what}", authority(&self.base)),
            "Go on by hand, on the forge's own pages.",
        )
    }
}

fn next_query(links: &str) -> Option<&str> {
    let mut links = links.split('<').filter_map(|link| link.split_once('>'));
    let (address, _) = links.find(|(_, parameters)| parameters.contains("rel=\"next\""))?;
    Some(address.split_once('?')?.1)
}

fn message_in(body: &[u8]) -> String {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let details = json["errors"].as_array().into_iter().flatten().map(|error| match error["message"].as_str() {
        Some(message) => message.to_owned(),
        None => error.as_str().map_or_else(|| error.to_string(), str::to_owned),
    });
    json["message"].as_str().map(str::to_owned).into_iter().chain(details).collect::<Vec<_>>().join(": ")
}

/// `header` gives a header's value as a number.
fn limited_until(
    status: StatusCode,
    header: impl Fn(&str) -> Option<i64>,
    message: &str,
    now: Timestamp,
) -> Option<Timestamp> {
    if !matches!(status, StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS) {
        return None;
    }
    let reset = header("x-ratelimit-reset").filter(|_| header("x-ratelimit-remaining") == Some(0));
    let stated = header("retry-after").or(reset.map(|second| second.saturating_sub(now.as_second())));
    // Nothing but its words need mark GitHub's secondary limit, for which it asks a minute.
    let is_limit = status == StatusCode::TOO_MANY_REQUESTS || message.contains("rate limit");
    let seconds = stated.or(is_limit.then_some(60))?;
    now.checked_add(SignedDuration::from_secs(seconds.clamp(1, 3600))).ok()
}

#[test]
fn a_rate_limit_is_told_from_a_refusal() {
    let now = Timestamp::from_second(1000).unwrap();
    let left = |remaining: i64, reset: i64| vec![("x-ratelimit-remaining", remaining), ("x-ratelimit-reset", reset)];
    for (status, headers, message, wait) in [
        (403, left(0, 1300), "", Some(300)),
        (403, left(0, 900), "", Some(1)),
        (403, left(0, i64::MAX), "", Some(3600)),
        (403, left(9, 1300), "Resource not accessible", None),
        (403, left(9, 1300), "You have exceeded a secondary rate limit", Some(60)),
        (403, vec![("retry-after", 7)], "", Some(7)),
        (429, vec![], "", Some(60)),
        (404, left(0, 1300), "", None),
    ] {
        let header = |name: &str| headers.iter().find(|it| it.0 == name).map(|it| it.1);
        let until = limited_until(StatusCode::from_u16(status).unwrap(), header, message, now);
        assert_eq!(until.map(|until| until.as_second() - 1000), wait, "{status} {headers:?}");
    }
}
