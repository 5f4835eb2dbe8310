//! The way from the proxy to a host: refused, direct, or through the user's own proxy.

use std::error::Error;
use std::future::{Ready, ready};
use std::net::{IpAddr, SocketAddr};
use std::task::{Context, Poll};
use std::time::Duration;

use hyper::Uri;
use hyper::header::HeaderValue;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use ipnet::IpNet;
use tokio::net::TcpStream;
use tower_service::Service;

use super::{Endpoint, Rules};
use crate::os::Vars;

const TIME_TO_CONNECT: Duration = Duration::from_secs(30);

/// Behind a proxy, outside names often do not resolve, and can take long to say so.
const TIME_TO_RESOLVE_BEHIND_PROXY: Duration = Duration::from_secs(2);

pub struct Routes {
    pub rules: Rules,
    for_all: Matcher,
    for_registries: Matcher,
}

/// Why there is no connection, as a sentence for the user.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("The sandbox refused a connection to {0}; {advice}", advice = how_to_allow(.0))]
    NotListed(Endpoint),
    #[error("The sandbox refused a connection to {0}, a local or private address; {advice}", advice = how_to_allow(.0))]
    PrivateAddress(Endpoint),
    #[error("The sandbox cannot reach {target} through your proxy {proxy}: {}.", root_cause(.source.as_ref()))]
    Upstream { target: Endpoint, proxy: Uri, source: AnyError },
    #[error("Cannot reach {target}: {}.", root_cause(.source.as_ref()))]
    Unreachable { target: Endpoint, source: AnyError },
}

fn how_to_allow(target: &Endpoint) -> String {
    format!("to allow it, put `hosts = [\"{target}\"]` under [sandbox] in your config.toml.")
}

pub struct Connection {
    pub stream: TokioIo<TcpStream>,
    pub peer: Peer,
}

/// Who reads what is sent on a connection.
pub enum Peer {
    Target,
    /// It expects a whole URL.
    HttpProxy {
        authorization: Option<HeaderValue>,
    },
}

impl Routes {
    /// `proxies` is the user's variables, and `registry_proxy` one that only a package manager's settings name.
    pub fn new(rules: Rules, proxies: &Vars, registry_proxy: Option<&str>) -> Self {
        let get = |name: &str| proxies.get(name).or(proxies.get(&name.to_uppercase())).cloned().unwrap_or_default();
        let builder = || Matcher::builder().no(get("no_proxy"));
        Self {
            rules,
            for_all: builder().http(get("http_proxy")).https(get("https_proxy")).all(get("all_proxy")).build_lossy(),
            for_registries: builder().all(registry_proxy.unwrap_or_default()).build_lossy(),
        }
    }

    /// For a tunnel, or else for one plain request.
    pub async fn connect(&self, target: &Endpoint, is_tunnel: bool) -> Result<Connection, Failure> {
        if !self.rules.allows(target) {
            return Err(Failure::NotListed(target.clone()));
        }
        let unreachable = |source: AnyError| Failure::Unreachable { target: target.clone(), source };
        let uri = format!("{}://{target}", if is_tunnel { "https" } else { "http" });
        let uri = uri.parse::<Uri>().map_err(|error| unreachable(error.into()))?;
        let is_registry = self.rules.is_registry(target);
        let upstream = self.for_all.intercept(&uri).or(self.for_registries.intercept(&uri).filter(|_| is_registry));
        let upstream = upstream.filter(|_| target.on_loopback().is_empty());

        let found = match upstream {
            None => resolve(target).await.map_err(|error| unreachable(error.into()))?,
            Some(_) if self.rules.is_known(target) => Vec::new(),
            Some(_) => {
                let found = tokio::time::timeout(TIME_TO_RESOLVE_BEHIND_PROXY, resolve(target)).await;
                found.ok().and_then(Result::ok).unwrap_or_default()
            }
        };
        let own = own_networks().map_err(|error| unreachable(error.into()))?;
        let (allowed, forbidden): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|address| self.rules.allows_at(target, *address, &own));
        // A proxy is given the name, so it could pick any of the addresses.
        if !forbidden.is_empty() && (allowed.is_empty() || upstream.is_some()) {
            return Err(Failure::PrivateAddress(target.clone()));
        }
        match upstream {
            None => match dial(&allowed, target.port).await {
                Ok(stream) => Ok(Connection { stream, peer: Peer::Target }),
                Err(error) => Err(unreachable(error)),
            },
            Some(proxy) => through(&proxy, uri, is_tunnel).await.map_err(|source| Failure::Upstream {
                target: target.clone(),
                proxy: proxy.uri().clone(),
                source,
            }),
        }
    }
}

type AnyError = Box<dyn Error + Send + Sync>;

fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

async fn resolve(target: &Endpoint) -> std::io::Result<Vec<IpAddr>> {
    match (target.address(), target.on_loopback()) {
        (Some(address), _) => Ok(vec![address]),
        (None, loopback) if !loopback.is_empty() => Ok(loopback),
        _ => Ok(tokio::net::lookup_host(target.to_string()).await?.map(|found| found.ip()).collect()),
    }
}

/// With IPv6, the other machines of a home or an office have public addresses too.
fn own_networks() -> std::io::Result<Vec<IpNet>> {
    let network = |interface: if_addrs::Interface| match interface.addr {
        if_addrs::IfAddr::V4(own) => IpNet::new(own.ip.into(), 32).ok(),
        if_addrs::IfAddr::V6(own) => IpNet::new(own.ip.into(), own.prefixlen.max(64)).ok(),
    };
    Ok(if_addrs::get_if_addrs()?.into_iter().filter_map(network).collect())
}

/// Stands in for the resolver, so that a name cannot lead elsewhere once it has been judged.
#[derive(Clone)]
struct CheckedAddresses(Vec<SocketAddr>);

impl Service<Name> for CheckedAddresses {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = std::io::Error;
    type Future = Ready<std::io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Name) -> Self::Future {
        ready(Ok(self.0.clone().into_iter()))
    }
}

fn connector<R>(mut connector: HttpConnector<R>) -> HttpConnector<R> {
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(TIME_TO_CONNECT));
    connector
}

async fn dial(addresses: &[IpAddr], port: u16) -> Result<TokioIo<TcpStream>, AnyError> {
    let checked = CheckedAddresses(addresses.iter().map(|address| SocketAddr::new(*address, port)).collect());
    Ok(connector(HttpConnector::new_with_resolver(checked)).call(format!("http://checked:{port}").parse()?).await?)
}

async fn through(proxy: &Intercept, target: Uri, is_tunnel: bool) -> Result<Connection, AnyError> {
    let address = proxy.uri().clone();
    let mut plain = connector(HttpConnector::new());
    let stream = match address.scheme_str() {
        Some("http") if !is_tunnel => {
            let peer = Peer::HttpProxy { authorization: proxy.basic_auth().cloned() };
            return Ok(Connection { stream: plain.call(address).await?, peer });
        }
        Some("http") => {
            let mut tunnel = Tunnel::new(address, plain);
            if let Some(authorization) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(authorization.clone());
            }
            tunnel.call(target).await?
        }
        Some("socks5" | "socks5h") => {
            let mut socks = SocksV5::new(address, plain);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            socks.call(target).await?
        }
        _ => return Err("a proxy of this kind needs `sandbox.network = \"host\"` in your config.toml".into()),
    };
    Ok(Connection { stream, peer: Peer::Target })
}
