//! The ports that we serve on a sandbox's loopback, and those of the host that lead into it.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::client::Client;
use super::{Endpoint, Routes, Rules, Traffic, proxy};
use crate::os::{self, Vars};

/// Above the ports that the kernel hands out, and far from those that servers choose.
const FIRST_PROXY_PORT: u16 = 61080;

/// For each of a sandbox's ports, so that it cannot use up our descriptors. More wait their turn.
const MOST_CONNECTIONS: usize = 256;

/// A sandbox's private network, as a back end lets us reach it from outside.
pub trait Loopback: Send + Sync {
    /// A socket in it that is fit for `address`, and does not block.
    fn socket(&self, address: SocketAddr) -> io::Result<OwnedFd>;

    fn listen(&self, address: SocketAddr) -> io::Result<TcpListener>;
}

pub struct Gateway {
    routes: Arc<Routes>,
    traffic: Traffic,
    /// The host's ports that lead to the same ones inside.
    published: Vec<TcpListener>,
    serves_proxy: bool,
    ended: CancellationToken,
}

impl Gateway {
    pub fn new(routes: Routes, published: Vec<TcpListener>, traffic: Traffic) -> Self {
        Self { routes: Arc::new(routes), traffic, published, serves_proxy: true, ended: CancellationToken::new() }
    }

    /// With no proxy, and only these `ports` of the host's loopback.
    pub fn only_to(ports: Vec<Endpoint>, traffic: Traffic) -> Self {
        let routes = Routes::new(Rules { named: ports, ..Rules::default() }, &Vars::new(), None);
        Self { serves_proxy: false, ..Self::new(routes, Vec::new(), traffic) }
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
    pub fn add_vars(&self, vars: &mut Vars) {
        if !self.serves_proxy {
            return;
        }
        let address = self.proxy_address();
        let proxy = format!("http://{address}");
        let mut set = |name: &str, value: &str| vars.insert(name.to_owned(), value.to_owned());
        for name in ["http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"] {
            set(name, &proxy);
        }
        for name in ["no_proxy", "NO_PROXY"] {
            set(name, "localhost,127.0.0.1,::1,0.0.0.0");
        }
        set("NODE_USE_ENV_PROXY", "1");
        // Java reads none of those.
        let for_scheme = |it| format!(" -D{it}.proxyHost={} -D{it}.proxyPort={}", address.ip(), address.port());
        let options = for_scheme("http") + &for_scheme("https") + " -Daether.connector.http.useSystemProperties=true";
        for name in ["MAVEN_OPTS", "GRADLE_OPTS"] {
            vars.entry(name.to_owned()).or_default().push_str(&options);
        }
    }

    /// Dropping the result closes every port and connection.
    pub fn open(self, loopback: Arc<dyn Loopback>) -> io::Result<DropGuard> {
        os::raise_open_file_limit();
        let _runtime = os::runtime()?.enter();
        let guard = self.ended.clone().drop_guard();
        if self.serves_proxy {
            self.accept(loopback.listen(self.proxy_address())?, proxy::serve)?;
        }

        // Programs do not ask the proxy for a loopback address, so the host's allowed ports appear on their own.
        let mut forwarded = BTreeMap::new();
        for target in self.routes.rules.exceptions().filter(|it| !self.is_published(it.port)) {
            for address in target.on_loopback() {
                forwarded.insert(SocketAddr::new(address, target.port), target.clone());
            }
        }
        for (address, target) in forwarded {
            let listener = match loopback.listen(address) {
                // Not every kernel has IPv6.
                Err(_) if address.is_ipv6() => continue,
                listener => listener?,
            };
            self.accept(listener, move |stream, client| forward_out(stream, client, target.clone()))?;
        }
        for listener in &self.published {
            let loopback = loopback.clone();
            let port = listener.local_addr()?.port();
            self.accept(listener.try_clone()?, move |stream, _| forward_in(stream, loopback.clone(), port))?;
        }
        Ok(guard)
    }

    fn accept<F: Future<Output = ()> + Send + 'static>(
        &self,
        listener: TcpListener,
        serve: impl Fn(TcpStream, Arc<Client>) -> F + Send + 'static,
    ) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(listener)?;
        let routes = self.routes.clone();
        let traffic = self.traffic.clone();
        let ended = self.ended.clone();
        let permits = Arc::new(Semaphore::new(MOST_CONNECTIONS));
        tokio::spawn(self.ended.clone().run_until_cancelled_owned(async move {
            while let Ok(permit) = permits.clone().acquire_owned().await {
                let Ok((stream, _)) = listener.accept().await else {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                };
                let _ = stream.set_nodelay(true);
                let client = Arc::new(Client {
                    routes: routes.clone(),
                    traffic: traffic.clone(),
                    sandbox_ended: ended.clone(),
                    _permit: permit,
                });
                client.spawn(serve(stream, client.clone()));
            }
        }));
        Ok(())
    }
}

async fn forward_out(mut stream: TcpStream, client: Arc<Client>, target: Endpoint) {
    match client.routes.connect(&target, true).await {
        Ok(server) => _ = tokio::io::copy_bidirectional(&mut stream, &mut server.stream.into_inner()).await,
        // A reset is the nearest thing to the refusal that the program would have met.
        Err(_) => _ = stream.set_zero_linger(),
    }
}

async fn forward_in(mut stream: TcpStream, loopback: Arc<dyn Loopback>, port: u16) {
    // A server that is told `localhost` may listen on either.
    for address in [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()] {
        if let Ok(socket) = loopback.socket(address)
            && let Ok(mut server) = TcpSocket::from_std_stream(socket.into()).connect(address).await
        {
            let _ = server.set_nodelay(true);
            let _ = tokio::io::copy_bidirectional(&mut stream, &mut server).await;
            return;
        }
    }
}
