//! One request and its reply: proxies, certificates, redirects and time limits.

use std::time::Duration;

use hyper_util::client::proxy::matcher::Matcher;
use ureq::http::{Method, Response, StatusCode, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, Proxy, ProxyProtocol};
use url::{Host, Origin, Url};

use super::{ForgeError, ForgeErrorKind, ForgeResult};
use crate::os::{Env, Stop};
use crate::{secrets, text};

const TIME_TO_CONNECT: Duration = Duration::from_secs(15);
const TIME_TO_ANSWER: Duration = Duration::from_mins(1);
const TIME_IN_ALL: Duration = Duration::from_mins(3);
const MOST_REDIRECTS: usize = 5;

pub struct Request<'a> {
    pub method: Method,
    pub url: Url,
    pub json: Option<String>,
    pub etag: Option<&'a str>,
}

pub struct Http {
    agent: Agent,
    /// The only place to which a token is sent.
    origin: Origin,
    env: Env,
    pub stop: Stop,
}

impl Http {
    pub fn new(api: &Url, env: &Env, stop: &Stop) -> Self {
        let config = Agent::config_builder()
            .user_agent(concat!("supervisor/", env!("CARGO_PKG_VERSION")))
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .timeout_resolve(Some(TIME_TO_CONNECT))
            .timeout_connect(Some(TIME_TO_CONNECT))
            .timeout_recv_response(Some(TIME_TO_ANSWER))
            .timeout_global(Some(TIME_IN_ALL));
        Self { agent: config.build().into(), origin: api.origin(), env: env.clone(), stop: stop.clone() }
    }

    pub fn send(&self, request: &Request, token: Option<&str>) -> ForgeResult<Response<Body>> {
        let mut url = request.url.clone();
        for _ in 0..=MOST_REDIRECTS {
            let response = self.send_to(&url, request, token.filter(|_| url.origin() == self.origin))?;
            let location = header(&response, "location").and_then(|location| url.join(location).ok());
            let Some(next) = location.filter(|_| response.status().is_redirection()) else { return Ok(response) };
            if !self.may_follow(&request.method, response.status(), &url, &next) {
                return Err(ForgeError::refused(
                    format!("{} redirects a request to {}, which is not followed", authority(&url), authority(&next)),
                    "If the repository has moved, give its new address to `git remote set-url`.",
                ));
            }
            url = next;
        }
        Err(unreachable(&request.url, "it redirects without end"))
    }

    fn may_follow(&self, method: &Method, status: StatusCode, from: &Url, to: &Url) -> bool {
        if method == Method::GET {
            return to.scheme() == "https" || is_loopback(from) && is_private_enough(to);
        }
        // A renamed repository answers so, having done nothing.
        matches!(status.as_u16(), 301 | 307 | 308) && to.origin() == self.origin
    }

    fn send_to(&self, url: &Url, request: &Request, token: Option<&str>) -> ForgeResult<Response<Body>> {
        if self.stop.is_requested() {
            return Err(ForgeError::stopped());
        }
        let mut builder = ureq::http::Request::builder().method(&request.method).uri(url.as_str());
        let headers = [
            ("accept", Some("application/vnd.github+json, application/json, */*".to_owned())),
            ("authorization", token.map(|token| format!("Bearer {token}"))),
            ("if-none-match", request.etag.map(str::to_owned)),
            ("content-type", request.json.as_ref().map(|_| "application/json".to_owned())),
        ];
        for (name, value) in headers {
            if let Some(value) = value {
                builder = builder.header(name, value);
            }
        }
        let proxy = self.proxy_for(url)?;
        let sent = match &request.json {
            Some(json) => self.run(builder.body(json.as_str()), proxy),
            None => self.run(builder.body(()), proxy),
        };
        sent.map_err(|error| unreachable(url, error))
    }

    fn run(
        &self,
        request: ureq::http::Result<ureq::http::Request<impl ureq::AsSendBody>>,
        proxy: Option<Proxy>,
    ) -> Result<Response<Body>, ureq::Error> {
        self.agent.run(self.agent.configure_request(request?).proxy(proxy).build())
    }

    fn proxy_for(&self, url: &Url) -> ForgeResult<Option<Proxy>> {
        let get = |name: &str| self.env.get(name).or(self.env.get(&name.to_uppercase()));
        // Plain http goes only to loopback, where a proxy would read the token.
        let address = get("https_proxy").or(get("all_proxy")).filter(|_| !is_loopback(url));
        let Some(address) = address else { return Ok(None) };
        let exceptions = Matcher::builder().all("http://proxy").no(get("no_proxy").unwrap_or_default()).build_lossy();
        if url.as_str().parse::<Uri>().is_ok_and(|uri| exceptions.intercept(&uri).is_none()) {
            return Ok(None);
        }
        match Proxy::new(address) {
            Ok(proxy) if matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https) => Ok(Some(proxy)),
            _ => Err(ForgeError::new(
                ForgeErrorKind::Unreachable,
                format!("cannot reach {}: your proxy is not an http or https one", authority(url)),
                "Set HTTPS_PROXY to one, or add the host to NO_PROXY.",
            )),
        }
    }
}

pub fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// It names only the host, since the address of a log is itself a key.
pub fn unreachable(url: &Url, cause: impl ToString) -> ForgeError {
    ForgeError::new(
        ForgeErrorKind::Unreachable,
        format!("cannot reach {}: {}", authority(url), quoted(&cause.to_string())),
        "Check the network and the forge, then run the command again; all work is kept.",
    )
}

/// A server's words, fit for an error of ours.
pub fn quoted(words: &str) -> String {
    text::headline(&text::inline(&secrets::redact(words)), 400)
}

/// `HOST:PORT`, or `HOST` alone.
pub fn authority(url: &Url) -> String {
    url[url::Position::BeforeHost..url::Position::AfterPort].to_owned()
}

/// Whether nobody on the way can read what is sent there.
pub fn is_private_enough(url: &Url) -> bool {
    url.scheme() == "https" || url.scheme() == "http" && is_loopback(url)
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn url(text: &str) -> Url {
        Url::parse(text).unwrap()
    }

    fn http(vars: &Value) -> Http {
        Http::new(
            &url("https://forge/"),
            &serde_json::from_value(json!({"vars": vars})).unwrap(),
            &Stop::new().unwrap(),
        )
    }

    #[test]
    fn the_callers_variables_choose_the_proxy() {
        for (vars, address, expected) in [
            (json!({}), "https://forge/", Ok(None)),
            (json!({"HTTPS_PROXY": "http://me:pw@a:1", "ALL_PROXY": "b:1"}), "https://forge/", Ok(Some("a"))),
            (json!({"all_proxy": "b:1"}), "https://forge/", Ok(Some("b"))),
            (json!({"HTTP_PROXY": "b:1"}), "https://forge/", Ok(None)),
            (json!({"all_proxy": "b:1", "NO_PROXY": "x, .corp"}), "https://git.corp/", Ok(None)),
            (json!({"all_proxy": "b:1"}), "http://127.0.0.1:1/", Ok(None)),
            (json!({"all_proxy": "socks5://b:1"}), "https://forge/", Err(ForgeErrorKind::Unreachable)),
        ] {
            let proxy = http(&vars).proxy_for(&url(address));
            assert_eq!(proxy.as_ref().map(|it| it.as_ref().map(Proxy::host)).map_err(|it| it.kind), expected, "{vars}");
        }
    }

    #[test]
    fn a_redirect_neither_drops_tls_nor_repeats_a_write() {
        for (method, status, to, is_followed) in [
            (Method::GET, StatusCode::FOUND, "https://storage/", true),
            (Method::GET, StatusCode::FOUND, "http://forge/", false),
            (Method::GET, StatusCode::FOUND, "http://localhost/", false),
            (Method::POST, StatusCode::TEMPORARY_REDIRECT, "https://forge/new", true),
            (Method::POST, StatusCode::TEMPORARY_REDIRECT, "https://storage/", false),
            (Method::POST, StatusCode::SEE_OTHER, "https://forge/done", false),
        ] {
            assert_eq!(http(&json!({})).may_follow(&method, status, &url("https://forge/"), &url(to)), is_followed);
        }
    }
}
