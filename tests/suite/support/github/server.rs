//! The stand-in's HTTP: logins, pages, ETags, and the faults that a test asks for.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tiny_http::{Header, Request, Response};

use super::description::Operation;
use super::state::{Call, State, failure};
use crate::support::forge::Account;

/// What can befall a request of the supervisor's.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// The hour's requests are used up, for this many seconds.
    RateLimit(i64),
    /// Too many at once: it is to wait this many seconds.
    SecondaryRateLimit(i64),
    /// A gateway's error. Nothing is carried out.
    BadGateway,
    /// The connection ends before anything is carried out.
    Disconnect,
    /// It is carried out, and then the connection ends.
    LoseReply,
}

/// A request of the supervisor's.
#[derive(Clone, Debug)]
pub struct Recorded {
    /// GitHub's name for it, such as `pulls/create`.
    pub operation: String,
    pub body: Value,
    /// 0 if there was no reply.
    pub status: u16,
}

pub struct Shared {
    pub state: State,
    pub tokens: [String; 4],
    pub page_size: Option<usize>,
    /// Each is for the next request whose operation starts with its text.
    pub faults: Vec<(String, Fault)>,
    pub requests: Vec<Recorded>,
    /// All that went against the description.
    pub violations: Vec<String>,
    /// Another origin, from which logs are downloaded.
    pub storage_url: String,
    /// Each client's connection, by the address from which it is relayed.
    pub connections: BTreeMap<SocketAddr, TcpStream>,
    pub is_over: bool,
}

struct Reply {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: String,
}

fn header<'a>(request: &'a Request, name: &'static str) -> Option<&'a str> {
    request.headers().iter().find(|it| it.field.equiv(name)).map(|it| it.value.as_str())
}

/// Passes each connection on to `server`, which has no way to end one by itself.
pub fn relay(listener: &TcpListener, server: SocketAddr, shared: &Mutex<Shared>) {
    for client in listener.incoming().flatten() {
        let mut shared = shared.lock().unwrap();
        if shared.is_over {
            return;
        }
        let inner = TcpStream::connect(server).unwrap();
        for (from, to) in [(&client, &inner), (&inner, &client)] {
            to.set_nodelay(true).unwrap();
            let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
            std::thread::spawn(move || (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
        }
        shared.connections.retain(|_, connection| connection.peer_addr().is_ok());
        shared.connections.insert(inner.local_addr().unwrap(), client);
    }
}

pub fn serve_logs(server: &tiny_http::Server, shared: &Arc<Mutex<Shared>>) {
    for request in server.incoming_requests() {
        let mut shared = shared.lock().unwrap();
        if header(&request, "authorization").is_some() {
            shared.violations.push("a token was sent to the storage of logs".to_owned());
        }
        let log = shared.state.logs[&request.url()[1..].parse().unwrap()].clone();
        drop(shared);
        let _ = request.respond(Response::from_string(log));
    }
}

pub fn serve_api(server: &tiny_http::Server, shared: &Arc<Mutex<Shared>>) {
    for mut request in server.incoming_requests() {
        let mut text = String::new();
        let _ = request.as_reader().read_to_string(&mut text);
        let mut shared = shared.lock().unwrap();
        let reply = shared.handle(&request, &text).unwrap_or_else(|violation| {
            let violation = format!("{} {}: {violation}", request.method(), request.url());
            shared.violations.push(violation.clone());
            Some(Reply { status: 500, headers: Vec::new(), body: failure(500, &violation).1.to_string() })
        });
        let Some(reply) = reply else {
            let _ = shared.connections.remove(request.remote_addr().unwrap()).map(|it| it.shutdown(Shutdown::Both));
            continue;
        };
        drop(shared);
        let mut response = Response::from_string(reply.body).with_status_code(reply.status);
        for (name, value) in reply.headers.into_iter().chain([("content-type", "application/json".to_owned())]) {
            response.add_header(Header::from_bytes(name, value).unwrap());
        }
        let _ = request.respond(response);
    }
}

impl Shared {
    /// Nothing if the connection is to end.
    fn handle(&mut self, request: &Request, text: &str) -> Result<Option<Reply>, String> {
        let address = request.url().strip_prefix("/api/v3").ok_or("it is not below /api/v3")?;
        let (path, query) = address.split_once('?').unwrap_or((address, ""));
        let operation = Operation::find(request.method().as_str(), path)?;
        let body =
            if text.is_empty() { Value::Null } else { serde_json::from_str(text).map_err(|it| it.to_string())? };
        let parameters = operation.check_request(path, query, &body)?;
        let is_ours = header(request, "user-agent").ok_or("it has no User-Agent")?.starts_with("supervisor/");
        let planned = self.faults.iter().position(|(start, _)| is_ours && operation.id.starts_with(start));
        let fault = planned.map(|index| self.faults.remove(index).1);

        let reply = match fault {
            Some(Fault::Disconnect) => None,
            Some(Fault::BadGateway) => Some(Reply { status: 502, headers: Vec::new(), body: "<html>".to_owned() }),
            Some(Fault::LoseReply) => self.reply(request, &operation, &parameters, &body, None).map(|_| None)?,
            limit => Some(self.reply(request, &operation, &parameters, &body, limit)?),
        };
        if is_ours {
            let status = reply.as_ref().map_or(0, |reply| reply.status);
            self.requests.push(Recorded { operation: operation.id.clone(), body, status });
        }
        Ok(reply)
    }

    fn reply(
        &mut self,
        request: &Request,
        operation: &Operation,
        parameters: &Value,
        body: &Value,
        limit: Option<Fault>,
    ) -> Result<Reply, String> {
        let token = header(request, "authorization").and_then(|it| it.strip_prefix("Bearer "));
        let account = Account::ALL.into_iter().find(|it| token == Some(&self.tokens[*it as usize]));
        let mut headers = Vec::new();
        let (mut status, mut json) = match (limit, account) {
            (Some(Fault::RateLimit(seconds)), _) => {
                let reset = jiff::Timestamp::now().as_second() + seconds;
                headers.extend([("x-ratelimit-remaining", "0".to_owned()), ("x-ratelimit-reset", reset.to_string())]);
                failure(403, "API rate limit exceeded")
            }
            (Some(Fault::SecondaryRateLimit(seconds)), _) => {
                headers.push(("retry-after", seconds.to_string()));
                failure(403, "You have exceeded a secondary rate limit.")
            }
            (_, None) => failure(401, "Bad credentials"),
            (_, Some(account)) => self.state.answer(&Call { account, operation: &operation.id, parameters, body }),
        };
        if status == 302 {
            headers.push(("location", format!("{}/{}", self.storage_url, parameters["job_id"])));
        }
        let link = self.cut_to_page(&mut json, request.url(), parameters);
        let mut body = operation.complete_reply(status, json)?.to_string();
        if status == 200 && *request.method() == tiny_http::Method::Get {
            // GitHub's tag covers only the body. A client cannot know that a page of another size is full.
            let tagged = (&body, self.page_size.and(link.as_ref()));
            let etag = format!("W/\"{:x}\"", BuildHasherDefault::<DefaultHasher>::default().hash_one(tagged));
            if header(request, "if-none-match") == Some(&etag) {
                (status, body) = (304, String::new());
            } else {
                headers.extend(link.map(|link| ("link", link)));
            }
            headers.push(("etag", etag));
        }
        Ok(Reply { status, headers, body })
    }

    /// Returns the Link header, if there is more.
    fn cut_to_page(&self, json: &mut Value, address: &str, parameters: &Value) -> Option<String> {
        let place =
            ["", "/statuses", "/check_runs"].into_iter().find(|it| json.pointer(it).is_some_and(Value::is_array))?;
        let items = json.pointer_mut(place)?.as_array_mut()?;
        let size = self.page_size.unwrap_or(parameters["per_page"].as_u64().unwrap_or(30).min(100) as usize);
        let page = parameters["page"].as_u64().unwrap_or(1) as usize;
        let total = items.len();
        *items = items.iter().skip((page - 1) * size).take(size).cloned().collect();
        if !place.is_empty() {
            json["total_count"] = total.into();
        }
        let (path, query) = address.split_once('?').unwrap_or((address, ""));
        let others: String =
            query.split_terminator('&').filter(|it| !it.starts_with("page=")).flat_map(|it| [it, "&"]).collect();
        let link =
            |page: usize, relation: &str| format!("<{}{path}?{others}page={page}>; rel=\"{relation}\"", self.state.url);
        (total > page * size).then(|| format!("{}, {}", link(total.div_ceil(size), "last"), link(page + 1, "next")))
    }
}
