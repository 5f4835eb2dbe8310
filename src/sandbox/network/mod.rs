//! A sandbox's only ways in and out: a proxy, and single ports. One thread serves them for all sandboxes.

mod address;
mod namespace;
mod proxy;
mod route;
mod rules;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use rustix::process::Pid;
use tokio::net::{TcpSocket, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::os::{Vars, lock};
pub use address::Endpoint;
use namespace::Namespace;
pub use route::Routes;
pub use rules::Rules;

/// Above the ports that the kernel hands out, and far from those that servers choose.
const FIRST_PROXY_PORT: u16 = 61080;

/// For each of a sandbox's ports, so that it cannot use up our descriptors. More wait their turn.
const MOST_CONNECTIONS: usize = 256;

const MOST_REFUSALS: usize = 20;

/// What came of one sandbox's connections.
#[derive(Clone, Default)]
pub struct Traffic {
    /// Why some were not made, as sentences for the user, each once.
    refusals: Arc<Mutex<Vec<String>>>,
    /// The hosts that were reached, though no rule names them.
    unlisted: Arc<Mutex<BTreeSet<String>>>,
}

impl Traffic {
    fn add_refusal<'a>(&self, sentence: &'a str) -> &'a str {
        let mut known = lock(&self.refusals);
        if known.len() < MOST_REFUSALS && !known.iter().any(|it| it == sentence) {
            known.push(sentence.to_owned());
        }
        sentence
    }

    pub fn refusals_after(&self, count: usize) -> Vec<String> {
        lock(&self.refusals).iter().skip(count).cloned().collect()
    }

    pub fn unlisted_hosts(&self) -> Vec<String> {
        lock(&self.unlisted).iter().cloned().collect()
    }
}

pub struct Gateway {
    routes: Routes,
    traffic: Traffic,
    /// The host's ports that lead to the same ones inside.
    published: Vec<TcpListener>,
    ended: CancellationToken,
}

impl Gateway {
    pub fn new(routes: Routes, published: Vec<TcpListener>, traffic: Traffic) -> Self {
        Self { routes, traffic, published, ended: CancellationToken::new() }
    }

    fn is_published(&self, port: u16) -> bool {
        self.published.iter().any(|listener| listener.local_addr().is_ok_and(|it| it.port() == port))
    }

    fn proxy_address(&self) -> SocketAddr {
        let is_free =
            |port: &u16| !self.is_published(*port) && self.routes.rules.exceptions().all(|it| it.port != *port);
        (Ipv4Addr::LOCALHOST, (FIRST_PROXY_PORT..u16::MAX).find(is_free).unwrap_or(u16::MAX)).into()
    }

    /// What sends programs to the proxy, except for their own loopback.
    pub fn vars(&self) -> Vars {
        let (proxy, own) = (&*format!("http://{}", self.proxy_address()), "localhost,127.0.0.1,::1,0.0.0.0");
        let usual = [("http_proxy", proxy), ("https_proxy", proxy), ("no_proxy", own)].into_iter();
        let usual = usual.flat_map(|(name, value)| [(name.to_owned(), value), (name.to_uppercase(), value)]);
        let others = [("YARN_HTTP_PROXY", proxy), ("YARN_HTTPS_PROXY", proxy), ("NODE_USE_ENV_PROXY", "1")];
        let all = usual.chain(others.map(|(name, value)| (name.to_owned(), value)));
        all.map(|(name, value)| (name, value.to_owned())).collect()
    }

    /// Serves the sandbox whose first process is `init`. Dropping the result closes every port and connection.
    pub fn open(self, init: Pid) -> io::Result<DropGuard> {
        let (gateway, namespace, _runtime) = (Arc::new(self), Namespace::of(init)?, runtime()?.enter());
        let guard = gateway.ended.clone().drop_guard();
        gateway.accept(namespace.listen(gateway.proxy_address())?, proxy::serve)?;

        // Programs do not ask the proxy for a loopback address, so the host's allowed ports appear on their own.
        let mut forwarded = BTreeMap::new();
        for target in gateway.routes.rules.exceptions().filter(|it| !gateway.is_published(it.port)) {
            forwarded.extend(target.on_loopback().into_iter().map(|it| (SocketAddr::new(it, target.port), target)));
        }
        for (address, target) in forwarded {
            let (listener, target) = match namespace.listen(address) {
                // Not every kernel has IPv6.
                Err(_) if address.is_ipv6() => continue,
                listener => (listener?, target.clone()),
            };
            gateway.accept(listener, move |client, visit| lead_out(client, visit, target.clone()))?;
        }
        for listener in &gateway.published {
            let (namespace, port) = (namespace.clone(), listener.local_addr()?.port());
            gateway
                .accept(listener.try_clone()?, move |client, visit| lead_in(client, visit, namespace.clone(), port))?;
        }
        Ok(guard)
    }

    fn accept<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        listener: TcpListener,
        serve: impl Fn(TcpStream, Arc<Visit>) -> F + Send + 'static,
    ) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        let (listener, gateway) = (tokio::net::TcpListener::from_std(listener)?, self.clone());
        let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
        tokio::spawn(self.ended.clone().run_until_cancelled_owned(async move {
            while let Ok(place) = places.clone().acquire_owned().await {
                let Ok((client, _)) = listener.accept().await else {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                };
                let _ = client.set_nodelay(true);
                let visit = Arc::new(Visit { gateway: gateway.clone(), _place: place });
                visit.spawn(serve(client, visit.clone()));
            }
        }));
        Ok(())
    }
}

/// One accepted connection, for as long as anything works for it.
struct Visit {
    gateway: Arc<Gateway>,
    _place: OwnedSemaphorePermit,
}

impl Visit {
    fn spawn(self: &Arc<Self>, work: impl Future<Output = ()> + Send + 'static) {
        let visit = self.clone();
        tokio::spawn(async move { visit.gateway.ended.run_until_cancelled(work).await });
    }
}

async fn lead_out(mut client: TcpStream, visit: Arc<Visit>, target: Endpoint) {
    match visit.gateway.routes.connect(&target, true).await {
        Ok(server) => _ = tokio::io::copy_bidirectional(&mut client, &mut server.stream.into_inner()).await,
        // A reset is the nearest thing to the refusal that the program would have met.
        Err(_) => _ = client.set_zero_linger(),
    }
}

async fn lead_in(mut client: TcpStream, _: Arc<Visit>, namespace: Arc<Namespace>, port: u16) {
    // A server that is told `localhost` may listen on either.
    for address in [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()] {
        if let Ok(socket) = namespace.socket(address)
            && let Ok(mut server) = TcpSocket::from_std_stream(socket.into()).connect(address).await
        {
            let _ = server.set_nodelay(true);
            let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
            return;
        }
    }
}

fn runtime() -> io::Result<&'static Handle> {
    static STARTED: OnceLock<io::Result<Handle>> = OnceLock::new();
    let start = || {
        crate::os::descriptors::raise_limit();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        let thread = std::thread::Builder::new().name("network".to_owned());
        thread.spawn(move || runtime.block_on(std::future::pending::<()>())).map(|_| handle)
    };
    STARTED.get_or_init(start).as_ref().map_err(|error| io::Error::other(error.to_string()))
}
