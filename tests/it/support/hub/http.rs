//! A small HTTP server on loopback, which answers one request on each connection.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use reqwest::Url;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub url: Url,
    /// The names are in lower case.
    pub headers: HashMap<String, String>,
}

impl Request {
    /// The path's components, decoded.
    pub fn components(&self) -> Vec<String> {
        self.url.path_segments().unwrap().map(|one| percent_decode_str(one).decode_utf8_lossy().into()).collect()
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        self.url.query_pairs().find(|(other, _)| other == name).map(|(_, value)| value.to_lowercase())
    }
}

#[derive(Default)]
pub struct Response {
    status: u16,
    headers: String,
    pub body: Vec<u8>,
    /// Whether the connection is cut half way through the body.
    pub is_cut: bool,
}

impl Response {
    pub fn new(status: u16) -> Self {
        Self { status, ..Self::default() }
    }

    pub fn with(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    pub fn with_body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }
}

/// Serves until the process ends, and returns the server's URL.
pub fn serve(answer: impl Fn(Request) -> Response + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (origin, answer) = (format!("http://{}", listener.local_addr().unwrap()), Arc::new(answer));
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let answer = answer.clone();
            // A client may hang up at any time, which is no fault of the server's.
            std::thread::spawn(move || exchange(stream, &*answer).ok());
        }
    });
    origin
}

fn exchange(mut stream: TcpStream, answer: &dyn Fn(Request) -> Response) -> io::Result<()> {
    let mut lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)?;
    let [method, target, _] = first.split(' ').collect::<Vec<_>>()[..] else { panic!("{first} is no request") };
    let headers =
        lines.filter_map(|line| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into())));
    let url = Url::parse(&format!("http://{}{target}", stream.local_addr()?)).unwrap();

    let Response { status, headers, body, is_cut } =
        answer(Request { method: method.into(), url, headers: headers.collect() });
    let head = format!("HTTP/1.1 {status} \r\n{headers}content-length: {}\r\nconnection: close\r\n\r\n", body.len());
    let sent = if method == "HEAD" { 0 } else { body.len() >> usize::from(is_cut) };
    stream.write_all(&[head.as_bytes(), &body[..sent]].concat())?;
    stream.shutdown(std::net::Shutdown::Write)?;
    stream.read_to_end(&mut Vec::new()).map(drop)
}
