//! A TCP proxy on loopback in front of a test server, which counts bytes and cuts connections.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

/// Which half of an exchange a cut loses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// The server never gets the request.
    Request,
    /// The server executes the request, and the client never gets the response.
    Response,
}

#[derive(Default)]
struct State {
    clients: Mutex<Vec<TcpStream>>,
    byte_count: AtomicU64,
    /// The bytes at whose next occurrence in a request its connection is cut.
    trigger: Mutex<Option<(Vec<u8>, Loss)>>,
}

/// A port that leads to a server's.
#[derive(Clone)]
pub struct Proxy {
    server_port: u16,
    port: u16,
    state: Arc<State>,
}

impl Proxy {
    /// Starts forwarding to `server_port`, until the process ends.
    pub fn start(server_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { server_port, port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = proxy.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let server = TcpStream::connect(("127.0.0.1", server_port)).unwrap();
                state.clients.lock().unwrap().push(client.try_clone().unwrap());
                for (from, to, is_request) in [(&client, &server, true), (&server, &client, false)] {
                    let (from, to, state) = (from.try_clone().unwrap(), to.try_clone().unwrap(), state.clone());
                    thread::spawn(move || state.forward(from, to, is_request));
                }
            }
        });
        proxy
    }

    /// `url`, with the proxy's port in place of the server's.
    pub fn redirect(&self, url: &str) -> String {
        url.replace(&format!(":{}/", self.server_port), &format!(":{}/", self.port))
    }

    /// Returns the bytes that have passed either way since the last call.
    pub fn take_byte_count(&self) -> u64 {
        self.state.byte_count.swap(0, Ordering::Relaxed)
    }

    /// Cuts every open connection.
    pub fn cut_connections(&self) {
        self.state.clients.lock().unwrap().drain(..).for_each(|client| drop(client.shutdown(Shutdown::Both)));
    }

    /// Cuts the connection that next sends `pattern`.
    pub fn cut_at(&self, pattern: &[u8], loss: Loss) {
        *self.state.trigger.lock().unwrap() = Some((pattern.to_vec(), loss));
    }

    /// Whether the cut of [`Proxy::cut_at`] is still to come.
    pub fn is_armed(&self) -> bool {
        self.state.trigger.lock().unwrap().is_some()
    }
}

impl State {
    fn forward(&self, mut from: TcpStream, mut to: TcpStream, is_request: bool) {
        let (mut buffer, _) = (vec![0; 1 << 16], to.set_nodelay(true));
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let bytes = &buffer[..length];
            let is_matched = |(pattern, _): &mut (Vec<u8>, Loss)| {
                is_request && bytes.windows(pattern.len()).any(|window| window == pattern)
            };
            let loss = self.trigger.lock().unwrap().take_if(is_matched).map(|(_, loss)| loss);
            if loss.is_some() {
                let _ = from.shutdown(Shutdown::Both);
            }
            if loss == Some(Loss::Request) || to.write_all(bytes).is_err() {
                break;
            }
            self.byte_count.fetch_add(length as u64, Ordering::Relaxed);
        }
        let _ = to.shutdown(if is_request { Shutdown::Write } else { Shutdown::Both });
    }
}
