//! The HTTP proxy: tunnels for CONNECT, and plain requests passed on. It never looks inside a tunnel.

use std::convert::Infallible;
use std::sync::Arc;

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use super::Endpoint;
use super::client::Client;
use super::route::{Connection, Failure, Peer};

type Reply = Response<Either<Incoming, Full<Bytes>>>;

pub async fn serve(stream: TcpStream, client: Arc<Client>) {
    let service = hyper::service::service_fn(|request| {
        let client = client.clone();
        async move { Ok::<_, Infallible>(answer(request, &client).await) }
    });
    let mut server = hyper::server::conn::http1::Builder::new();
    // A vectored write to a closed socket raises SIGPIPE, which ends a command such as `shell`.
    server.writev(false).preserve_header_case(true).half_close(true);
    let _ = server.serve_connection(TokioIo::new(stream), service).with_upgrades().await;
}

async fn answer(request: Request<Incoming>, client: &Arc<Client>) -> Reply {
    let uri = request.uri();
    let is_tunnel = request.method() == Method::CONNECT;
    let port = if is_tunnel { uri.port_u16() } else { uri.port_u16().or(Some(80)) };
    let target = uri.host().zip(port).and_then(|(host, port)| Endpoint::new(host, port));
    let Some(target) = target.filter(|_| is_tunnel || uri.scheme_str() == Some("http")) else {
        return text_reply(StatusCode::BAD_REQUEST, "The sandbox's proxy takes CONNECT, or a whole http:// URL.");
    };
    let connection = match client.routes.connect(&target, is_tunnel).await {
        Ok(connection) => connection,
        Err(failure) => return report(&failure, client),
    };
    if !client.routes.rules.is_known(&target) {
        client.traffic.add_unlisted(&target);
    }
    if !is_tunnel {
        let reply = pass_on(request, connection, client).await;
        return reply
            .unwrap_or_else(|error| text_reply(StatusCode::BAD_GATEWAY, &format!("{target} failed: {error}.")));
    }
    client.spawn(async move {
        if let Ok(stream) = hyper::upgrade::on(request).await {
            let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(stream), &mut connection.stream.into_inner()).await;
        }
    });
    Response::new(Either::Right(Full::default()))
}

/// Tells the program, and also the user where a setting of theirs is the cause.
fn report(failure: &Failure, client: &Client) -> Reply {
    let why = failure.to_string();
    match failure {
        Failure::Unreachable { .. } => text_reply(StatusCode::BAD_GATEWAY, &why),
        Failure::Upstream { .. } => {
            client.traffic.add_refusal(&why);
            text_reply(StatusCode::BAD_GATEWAY, &why)
        }
        Failure::NotListed(target) | Failure::PrivateAddress(target) => {
            if !target.is_among(&client.routes.rules.needless) {
                client.traffic.add_refusal(&why);
            }
            let mut reply = text_reply(StatusCode::FORBIDDEN, &why);
            // Of a failed tunnel, most clients show this line at best.
            reply.extensions_mut().insert(hyper::ext::ReasonPhrase::from_static(b"Not in sandbox.hosts"));
            reply
        }
    }
}

async fn pass_on(mut request: Request<Incoming>, connection: Connection, client: &Arc<Client>) -> crate::Result<Reply> {
    let uri = request.uri().clone();
    let headers = request.headers_mut();
    drop_hop_headers(headers);
    // The request must be for the host that was judged.
    let host = uri.authority().and_then(|authority| authority.as_str().rsplit('@').next());
    headers.insert(header::HOST, HeaderValue::from_str(host.unwrap_or_default())?);
    match connection.peer {
        Peer::HttpProxy { authorization: Some(value) } => {
            headers.insert(header::PROXY_AUTHORIZATION, value);
        }
        Peer::HttpProxy { authorization: None } => {}
        Peer::Target => *request.uri_mut() = uri.path_and_query().cloned().map_or_else(Uri::default, Uri::from),
    }
    let mut builder = hyper::client::conn::http1::Builder::new();
    let (mut sender, driver) = builder.writev(false).preserve_header_case(true).handshake(connection.stream).await?;
    client.spawn(async { _ = driver.await });
    let mut reply = sender.send_request(request).await?;
    drop_hop_headers(reply.headers_mut());
    Ok(reply.map(Either::Left))
}

fn drop_hop_headers(headers: &mut HeaderMap) {
    let listed = headers.get(header::CONNECTION).and_then(|value| value.to_str().ok()).unwrap_or_default().to_owned();
    let always = ["connection", "keep-alive", "proxy-connection", "proxy-authorization", "te", "upgrade"];
    for name in listed.split(',').map(str::trim).chain(always) {
        headers.remove(name);
    }
}

fn text_reply(status: StatusCode, sentence: &str) -> Reply {
    let mut reply = Response::new(Either::Right(Full::from(format!("{sentence}\n"))));
    *reply.status_mut() = status;
    reply
}
