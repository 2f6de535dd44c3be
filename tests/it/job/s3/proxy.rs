//! An HTTP proxy on loopback that injects faults into some requests, and logs all of them.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// 503, and the server never hears of the request.
    Refuse,
    /// The connection is cut before the server hears of it.
    CutRequest,
    /// The server acts, and its answer is lost.
    LoseAnswer,
    /// The answer stops half way through its body.
    CutAnswer,
    /// The server never hears of the request, and no answer comes for as long as the client waits.
    Stall,
    /// This status, and the server never hears of the request.
    Status(u16),
    /// The first text becomes the second, which is as long, wherever the answer has it.
    Replace(&'static str, &'static str),
}

/// The faults that a retry overcomes.
pub const FAULTS: [Fault; 4] = [Fault::Refuse, Fault::CutRequest, Fault::LoseAnswer, Fault::CutAnswer];

#[derive(Clone, Debug)]
pub struct Exchange {
    /// Such as `GET /bucket/key HTTP/1.1`.
    pub request: String,
    pub fault: Option<Fault>,
    pub answer_bytes: usize,
}

type Choose = dyn FnMut(&str) -> Option<Fault> + Send;

pub struct Proxy {
    pub port: u16,
    log: Arc<Mutex<Vec<Exchange>>>,
}

impl Proxy {
    /// `choose` is given each request's first line.
    pub fn start(server: u16, choose: impl FnMut(&str) -> Option<Fault> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), log: Arc::default() };
        let (log, choose): (_, Arc<Mutex<Choose>>) = (proxy.log.clone(), Arc::new(Mutex::new(choose)));
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (log, choose) = (log.clone(), choose.clone());
                // A client that is killed breaks its connections, which is no fault of the proxy's.
                std::thread::spawn(move || relay(client, server, &choose, &log).ok());
            }
        });
        proxy
    }

    /// The exchanges since the last call.
    pub fn take_log(&self) -> Vec<Exchange> {
        std::mem::take(&mut self.log.lock())
    }
}

/// Handles one request, and then closes the connection.
fn relay(mut client: TcpStream, server: u16, choose: &Mutex<Choose>, log: &Mutex<Vec<Exchange>>) -> io::Result<()> {
    let mut reader = BufReader::new(&client);
    let head = read_head(&mut reader)?;
    let request = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.clone();
    let mut body = vec![0; content_length(&head)];
    reader.read_exact(&mut body)?;

    let fault = choose.lock()(&request);
    let mut answer = Vec::new();
    match fault {
        Some(Fault::Refuse) => {
            answer.extend(b"HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
        }
        Some(Fault::Status(status)) => {
            write!(answer, "HTTP/1.1 {status} No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")?
        }
        Some(Fault::CutRequest) => {}
        Some(Fault::Stall) => _ = reader.read_to_end(&mut Vec::new())?,
        _ => {
            let mut server = TcpStream::connect(("127.0.0.1", server))?;
            server.write_all(&[head.join("\r\n").as_bytes(), b"\r\n\r\n", &body].concat())?;
            answer = read_answer(server, request.starts_with("HEAD"))?;
        }
    }
    let body_start = memchr::memmem::find(&answer, b"\r\n\r\n").map_or(0, |at| at + 4);
    match fault {
        Some(Fault::LoseAnswer) => answer.clear(),
        Some(Fault::CutAnswer) => answer.truncate(body_start.midpoint(answer.len())),
        Some(Fault::Replace(from, to)) => {
            for at in memchr::memmem::find_iter(&answer.clone(), from) {
                answer[at..at + from.len()].copy_from_slice(to.as_bytes());
            }
        }
        _ => {}
    }
    log.lock().push(Exchange { request, fault, answer_bytes: answer.len() });
    client.write_all(&answer)
}

/// The first line and the headers.
fn read_head(reader: &mut impl BufRead) -> io::Result<Vec<String>> {
    reader.lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty)).collect()
}

fn content_length(head: &[String]) -> usize {
    head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok()).unwrap_or(0)
}

/// Finds the answer's end by its headers, because SeaweedFS does not always close a connection when it is asked to.
fn read_answer(server: TcpStream, is_for_head_request: bool) -> io::Result<Vec<u8>> {
    let mut reader = BufReader::new(server);
    let head = read_head(&mut reader)?;
    let mut body = vec![0; if is_for_head_request { 0 } else { content_length(&head) }];
    reader.read_exact(&mut body)?;
    if !is_for_head_request && head.iter().any(|line| line.eq_ignore_ascii_case("transfer-encoding: chunked")) {
        // Only XML comes this way, so the mark of the end cannot be part of the data.
        while !body.ends_with(b"\r\n0\r\n\r\n") && body != b"0\r\n\r\n" && reader.read_until(b'\n', &mut body)? > 0 {}
    }
    Ok([head.join("\r\n").as_bytes(), b"\r\nConnection: close\r\n\r\n", &body].concat())
}
