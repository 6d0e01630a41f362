//! A link between two nodes: a TCP relay on loopback that adds delay and limits bandwidth.
//!
//! One node dials the relay, which dials the other. The nodes cannot tell it from a long cable.
//! While a link is cut, its connections stay open and carry nothing, and new ones fail. So the
//! nodes find out as they would on a real network, by their own time-outs.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpSocket, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    runtime::Runtime,
    sync::{mpsc, watch},
    time::{Instant, sleep, sleep_until},
};

use super::bandwidth::Bandwidth;

/// The longest delay over which two nodes finish their handshake in time.
pub(super) const MAX_DELAY_MS: u64 = 1000;
const MAX_PACKET: usize = 32 << 10;
/// On a slow link a packet holds this much time's worth of bytes.
const PACKET_TIME: Duration = Duration::from_millis(5);
/// A sender is held back once so much waits for a slow link, as by a router's full queue.
const QUEUE_TIME: Duration = Duration::from_millis(50);
/// Packets on their way in one direction of a connection. That bounds the relay's memory.
const MAX_IN_FLIGHT: usize = 1024;
/// The system would otherwise take megabytes from the sender, which a slow link would not.
const SLOW_RECEIVE_BUFFER: u32 = 128 << 10;
const BACKLOG: u32 = 16;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// How a link carries bytes, in each direction.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Quality {
    /// One way.
    pub(super) delay: Duration,
    pub(super) bandwidth: Option<Bandwidth>,
}

/// A running relay, which ends with its runtime.
pub(super) struct Link {
    port: u16,
    is_cut: watch::Sender<bool>,
}

impl Link {
    /// Relays to `target_port` on loopback.
    pub(super) fn open(runtime: &Runtime, target_port: u16, quality: Quality) -> io::Result<Self> {
        let _context = runtime.enter();
        let socket = new_socket(quality)?;
        socket.bind(loopback(0))?;
        let listener = socket.listen(BACKLOG)?;
        let port = listener.local_addr()?.port();
        let (is_cut, cut_state) = watch::channel(false);
        let relay = Relay {
            target_port,
            outward: Direction::new(quality, cut_state.clone()),
            backward: Direction::new(quality, cut_state),
        };
        runtime.spawn(relay.accept_all(listener));
        Ok(Self { port, is_cut })
    }

    /// The port to dial in place of the target's.
    pub(super) fn port(&self) -> u16 {
        self.port
    }

    pub(super) fn cut(&self) {
        self.is_cut.send_replace(true);
    }

    pub(super) fn mend(&self) {
        self.is_cut.send_replace(false);
    }
}

fn loopback(port: u16) -> SocketAddr {
    SocketAddr::from((Ipv4Addr::LOCALHOST, port))
}

fn new_socket(quality: Quality) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    if quality.bandwidth.is_some() {
        socket.set_recv_buffer_size(SLOW_RECEIVE_BUFFER)?;
    }
    Ok(socket)
}

#[derive(Clone)]
struct Relay {
    target_port: u16,
    outward: Direction,
    backward: Direction,
}

impl Relay {
    async fn accept_all(self, listener: TcpListener) {
        loop {
            match listener.accept().await {
                Ok(_) if *self.outward.is_cut.borrow() => {}
                Ok((caller, _)) => {
                    // If it fails, the caller sees its connection end.
                    tokio::spawn(self.clone().carry(caller));
                }
                Err(_) => sleep(ACCEPT_RETRY).await,
            }
        }
    }

    async fn carry(self, caller: TcpStream) -> io::Result<()> {
        let callee = new_socket(self.outward.quality)?.connect(loopback(self.target_port)).await?;
        caller.set_nodelay(true)?;
        callee.set_nodelay(true)?;
        let (from_caller, to_caller) = caller.into_split();
        let (from_callee, to_callee) = callee.into_split();
        tokio::join!(
            self.outward.carry(from_caller, to_callee),
            self.backward.carry(from_callee, to_caller)
        );
        Ok(())
    }
}

struct Packet {
    arrives_at: Instant,
    /// It is empty for the end of the stream, which is delayed like any bytes.
    bytes: Vec<u8>,
}

/// One direction of a link. Its connections share its bandwidth.
#[derive(Clone)]
struct Direction {
    quality: Quality,
    is_cut: watch::Receiver<bool>,
    busy_until: Arc<Mutex<Instant>>,
}

impl Direction {
    fn new(quality: Quality, is_cut: watch::Receiver<bool>) -> Self {
        Self { quality, is_cut, busy_until: Arc::new(Mutex::new(Instant::now())) }
    }

    async fn carry(&self, from: OwnedReadHalf, to: OwnedWriteHalf) {
        let (departures, arrivals) = mpsc::channel(MAX_IN_FLIGHT);
        tokio::join!(self.read_packets(from, departures), self.write_packets(arrivals, to));
    }

    /// Reads from the sender no faster than the bandwidth allows, and gives each packet its time.
    async fn read_packets(&self, mut from: OwnedReadHalf, departures: mpsc::Sender<Packet>) {
        let size = self.quality.bandwidth.map_or(MAX_PACKET, |speed| speed.bytes_in(PACKET_TIME));
        let mut buffer = vec![0; size.min(MAX_PACKET)];
        loop {
            let length = from.read(&mut buffer).await.unwrap_or(0);
            let sent_at = self.reserve(length);
            let packet =
                Packet { arrives_at: sent_at + self.quality.delay, bytes: buffer[..length].into() };
            if departures.send(packet).await.is_err() || length == 0 {
                return;
            }
            wait_until(sent_at - QUEUE_TIME).await;
        }
    }

    /// Reserves the link for so many bytes, and says when the last of them will have left.
    fn reserve(&self, bytes: usize) -> Instant {
        let now = Instant::now();
        let Some(bandwidth) = self.quality.bandwidth else { return now };
        let mut busy_until = self.busy_until.lock().expect("no holder panics");
        *busy_until = now.max(*busy_until) + bandwidth.time_of(bytes);
        *busy_until
    }

    /// Hands each packet to the receiver at its time. While the link is cut, packets are held back.
    async fn write_packets(&self, mut arrivals: mpsc::Receiver<Packet>, mut to: OwnedWriteHalf) {
        let mut is_cut = self.is_cut.clone();
        // After a cut, what was held back is sent again, and takes its time again.
        let mut resent_until = None;
        while let Some(packet) = arrivals.recv().await {
            wait_until(packet.arrives_at).await;
            if *is_cut.borrow() {
                if is_cut.wait_for(|is_cut| !is_cut).await.is_err() {
                    return;
                }
                resent_until = Some(Instant::now() + self.quality.delay);
            }
            if let Some(until) = &mut resent_until {
                if packet.arrives_at > *until {
                    resent_until = None;
                } else {
                    *until += self.sending_time(packet.bytes.len());
                    wait_until(*until).await;
                }
            }
            // Dropping the writer ends the stream for the receiver.
            if packet.bytes.is_empty() || to.write_all(&packet.bytes).await.is_err() {
                return;
            }
        }
    }

    fn sending_time(&self, bytes: usize) -> Duration {
        self.quality.bandwidth.map_or(Duration::ZERO, |bandwidth| bandwidth.time_of(bytes))
    }
}

/// Tokio rounds every sleep up to a millisecond, which a link without delay must not add.
async fn wait_until(time: Instant) {
    if time > Instant::now() {
        sleep_until(time).await;
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::{Read, Write},
        net, thread, time,
    };

    use super::*;

    /// A link, and the two ends of a connection over it.
    fn connected(runtime: &Runtime, quality: Quality) -> (Link, net::TcpStream, net::TcpStream) {
        let target = net::TcpListener::bind(loopback(0)).unwrap();
        let link = Link::open(runtime, target.local_addr().unwrap().port(), quality).unwrap();
        let caller = net::TcpStream::connect(loopback(link.port())).unwrap();
        let (callee, _) = target.accept().unwrap();
        (link, caller, callee)
    }

    #[test]
    fn bytes_arrive_whole_and_no_sooner_than_delay_and_bandwidth_allow() {
        let runtime = Runtime::new().unwrap();
        let quality =
            Quality { delay: Duration::from_millis(100), bandwidth: "8Mbit".parse().ok() };
        let (_link, mut caller, mut callee) = connected(&runtime, quality);
        let sent: Vec<u8> = (0..200_000_u32).map(|number| (number % 251) as u8).collect();
        let start = time::Instant::now();
        let mut received = Vec::new();
        thread::scope(|scope| {
            let sent = &sent;
            scope.spawn(move || callee.write_all(sent).unwrap());
            caller.read_to_end(&mut received).unwrap();
        });
        assert!(received == sent);
        assert!(start.elapsed() >= Duration::from_millis(300));
    }

    #[test]
    fn a_cut_link_is_silent_and_loses_nothing_once_it_is_mended() {
        let runtime = Runtime::new().unwrap();
        let (link, mut caller, mut callee) = connected(&runtime, Quality::default());
        link.cut();
        caller.write_all(b"held").unwrap();
        drop(caller);
        callee.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
        assert_eq!(callee.read(&mut [0]).unwrap_err().kind(), io::ErrorKind::WouldBlock);
        let mut newcomer = net::TcpStream::connect(loopback(link.port())).unwrap();
        assert_eq!(newcomer.read(&mut [0]).unwrap(), 0);

        link.mend();
        callee.set_read_timeout(None).unwrap();
        let mut received = String::new();
        callee.read_to_string(&mut received).unwrap();
        assert_eq!(received, "held");
    }
}
