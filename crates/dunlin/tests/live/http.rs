//! Bare HTTP, on the server's socket or at an address on loopback.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;

use serde_json::Value;

use crate::sandbox::Sandbox;

pub(crate) fn request(lab: &Sandbox, line: &str, body: &str) -> (u16, String) {
    let socket = UnixStream::connect(lab.home().join("socket")).unwrap();
    exchange(socket, line, "Content-Type: application/json", body)
}

#[track_caller]
pub(crate) fn get(lab: &Sandbox, path: &str) -> Value {
    let (status, body) = request(lab, &format!("GET {path}"), "");
    assert_eq!(status, 200, "{path}: {body}");
    serde_json::from_str(&body).unwrap()
}

/// `origin` is `http://127.0.0.1:PORT`.
pub(crate) fn request_at(origin: &str, line: &str, header: &str) -> (u16, String) {
    exchange(TcpStream::connect(origin.trim_start_matches("http://")).unwrap(), line, header, "")
}

fn exchange(mut stream: impl Read + Write, line: &str, header: &str, body: &str) -> (u16, String) {
    let length = body.len();
    write!(stream, "{line} HTTP/1.0\r\nContent-Length: {length}\r\n{header}\r\n\r\n{body}")
        .unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.into())
}
