//! A scripted HTTP server on the loopback interface.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

pub(crate) struct TestServer {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

/// Returns a response with `head`, its status and any headers, that claims `length` bytes and sends `body`.
pub(crate) fn build_response(head: &str, length: usize, body: impl AsRef<[u8]>) -> Vec<u8> {
    [format!("HTTP/1.1 {head}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n").as_bytes(), body.as_ref()]
        .concat()
}

impl TestServer {
    /// Answers one connection with each of `responses`. One with the header `X-Stall` is then kept open and silent.
    pub fn start(responses: Vec<Vec<u8>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for response in responses {
                let (mut client, _) = listener.accept().unwrap();
                let lines = BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let request = lines.collect::<Vec<_>>().join("\n").to_lowercase();
                requests.lock().unwrap().push(request);
                client.write_all(&response).ok();
                if String::from_utf8_lossy(&response).contains("X-Stall") {
                    client.read_to_end(&mut Vec::new()).ok();
                }
            }
        });
        server
    }

    /// Returns the request line and headers of each request so far, in lower case.
    pub fn get_requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}
