//! An HTTP/1.1 server on one thread, which holds ten thousand connections at little cost.
//!
//! The harness is not optimised, and shares the cores with the controller. So this reads no more of a
//! request than it must, and its replies are mostly bytes that were made beforehand.

use std::{
    io::{ErrorKind, Read, Write},
    net::{IpAddr, Ipv4Addr},
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use mio::{
    Events, Interest, Poll, Token, Waker,
    net::{TcpListener, TcpStream},
};
use tokio::net::TcpSocket;

use crate::support::runtime::block_on;

const LISTENER: Token = Token(usize::MAX);
const WAKER: Token = Token(usize::MAX - 1);
const TICK: Duration = Duration::from_millis(50);

pub trait Service: Send + 'static {
    /// It may also keep the caller, and answer later.
    fn answer(&mut self, call: &Call<'_>, out: &mut Connections);

    /// Runs after each edit from outside, and every 50 ms.
    fn tick(&mut self, _out: &mut Connections) {}
}

pub struct Call<'a> {
    pub caller: Caller,
    /// The address that was dialled.
    pub to: IpAddr,
    pub method: &'a str,
    pub path: &'a str,
    pub query: &'a str,
    pub body: &'a str,
}

impl Call<'_> {
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }
}

/// Names a connection. Its slot is used again once it has closed, but its serial number is not.
#[derive(Clone, Copy)]
pub struct Caller {
    slot: usize,
    serial: u64,
}

struct Connection {
    stream: TcpStream,
    serial: u64,
    to: IpAddr,
    unread: Vec<u8>,
    unsent: Vec<u8>,
    sent: usize,
}

#[derive(Default)]
pub struct Connections {
    slots: Vec<Option<Connection>>,
    free: Vec<usize>,
    accepted: u64,
}

impl Connections {
    /// Each line of `headers` ends with CRLF.
    pub fn reply(&mut self, to: Caller, code: u16, headers: &str, body: &str) {
        let length = body.len();
        let head = format!(
            "HTTP/1.1 {code} \r\nContent-Type: application/json\r\nContent-Length: {length}\r\n{headers}\r\n"
        );
        self.send(to, &[&head, body]);
    }

    pub fn send(&mut self, to: Caller, parts: &[&str]) {
        if let Some(connection) = self.slots[to.slot].as_mut().filter(|it| it.serial == to.serial) {
            for part in parts {
                connection.unsent.extend_from_slice(part.as_bytes());
            }
            connection.flush();
        }
    }

    pub fn close(&mut self, caller: Caller) {
        if self.slots[caller.slot].take_if(|it| it.serial == caller.serial).is_some() {
            self.free.push(caller.slot);
        }
    }

    fn accept(&mut self, listener: &TcpListener, poll: &Poll) {
        while let Ok((mut stream, _)) = listener.accept() {
            let Ok(to) = stream.local_addr().map(|address| address.ip()) else { continue };
            let slot = self.free.pop().unwrap_or_else(|| {
                self.slots.push(None);
                self.slots.len() - 1
            });
            poll.registry()
                .register(&mut stream, Token(slot), Interest::READABLE | Interest::WRITABLE)
                .unwrap();
            self.accepted += 1;
            let (serial, unread, unsent) = (self.accepted, Vec::new(), Vec::new());
            self.slots[slot] = Some(Connection { stream, serial, to, unread, unsent, sent: 0 });
        }
    }

    /// No client here sends a request before it has had the answer to its last.
    fn read(&mut self, slot: usize, buffer: &mut [u8], service: &Mutex<impl Service>) {
        let Some(connection) = &mut self.slots[slot] else { return };
        let (caller, to) = (Caller { slot, serial: connection.serial }, connection.to);
        loop {
            match connection.stream.read(buffer) {
                Ok(count @ 1..) => {
                    connection.unread.extend_from_slice(&buffer[..count]);
                    if count < buffer.len() {
                        break;
                    }
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                _ => return self.close(caller),
            }
        }
        let unread = std::mem::take(&mut connection.unread);
        match parse(&unread, caller, to) {
            Some(call) => service.lock().unwrap().answer(&call, self),
            None => connection.unread = unread,
        }
    }
}

impl Connection {
    fn flush(&mut self) {
        while self.sent < self.unsent.len() {
            match self.stream.write(&self.unsent[self.sent..]) {
                Ok(count) => self.sent += count,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(_) => break,
            }
        }
        (self.unsent, self.sent) = (Vec::new(), 0);
    }
}

/// Gives nothing until the request is whole.
fn parse(bytes: &[u8], caller: Caller, to: IpAddr) -> Option<Call<'_>> {
    let text = std::str::from_utf8(bytes).ok()?;
    let (method, rest) = text.split_once(' ')?;
    let (target, rest) = rest.split_once(' ')?;
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let body = if method == "GET" {
        rest.ends_with("\r\n\r\n").then_some("")?
    } else {
        let (head, body) = rest.split_once("\r\n\r\n")?;
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        (body.len() >= length.map_or(0, |length| length.parse().unwrap())).then_some(body)?
    };
    Some(Call { caller, to, method, path, query, body })
}

pub struct Server<S> {
    pub port: u16,
    service: Arc<Mutex<S>>,
    waker: Waker,
    is_stopped: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl<S: Service> Server<S> {
    /// Listens on one port of every loopback address, and on no other interface.
    pub fn start(service: S) -> Self {
        let listener = block_on(async {
            let socket = TcpSocket::new_v4()?;
            socket.bind_device(Some(b"lo"))?;
            socket.set_nodelay(true)?;
            socket.bind((Ipv4Addr::UNSPECIFIED, 0).into())?;
            socket.listen(4096)?.into_std()
        });
        let (mut listener, poll) = (TcpListener::from_std(listener.unwrap()), Poll::new().unwrap());
        poll.registry().register(&mut listener, LISTENER, Interest::READABLE).unwrap();
        let (port, waker) =
            (listener.local_addr().unwrap().port(), Waker::new(poll.registry(), WAKER).unwrap());
        let (service, is_stopped) = (Arc::new(Mutex::new(service)), Arc::<AtomicBool>::default());
        let shared = (service.clone(), is_stopped.clone());
        let thread = Some(thread::spawn(move || serve(poll, &listener, &shared.0, &shared.1)));
        Self { port, service, waker, is_stopped, thread }
    }

    pub fn get(&self) -> MutexGuard<'_, S> {
        self.service.lock().expect("a simulated server has failed")
    }

    pub fn edit(&self, edit: impl FnOnce(&mut S)) {
        edit(&mut self.get());
        self.waker.wake().unwrap();
    }
}

impl<S> Drop for Server<S> {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::Relaxed);
        self.thread.take().map(JoinHandle::join);
    }
}

fn serve(
    mut poll: Poll,
    listener: &TcpListener,
    service: &Mutex<impl Service>,
    is_stopped: &AtomicBool,
) {
    let (mut connections, mut events) = (Connections::default(), Events::with_capacity(1024));
    let (mut buffer, mut ticked) = (vec![0; 1 << 16], Instant::now());
    while !is_stopped.load(Ordering::Relaxed) {
        if poll.poll(&mut events, Some(TICK)).is_err() {
            continue;
        }
        let mut is_woken = false;
        for event in &events {
            match event.token() {
                LISTENER => connections.accept(listener, &poll),
                WAKER => is_woken = true,
                Token(slot) => {
                    if let Some(connection) = &mut connections.slots[slot] {
                        connection.flush();
                    }
                    if event.is_readable() {
                        connections.read(slot, &mut buffer, service);
                    }
                    // The last bytes and the end can come in one event.
                    if event.is_read_closed() {
                        connections.read(slot, &mut buffer, service);
                    }
                }
            }
        }
        if is_woken || ticked.elapsed() >= TICK {
            ticked = Instant::now();
            service.lock().unwrap().tick(&mut connections);
        }
    }
}
