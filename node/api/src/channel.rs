//! A rig's connection to a Stratum server, over TCP or TLS.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpStream, ToSocketAddrs},
    sync::{Mutex, PoisonError},
    time::Duration,
};

use rustls::ClientConnection;

use crate::tls::Trust;

/// Tries each address of a name in turn, and gives the last error if none answers.
fn connect(address: &str, timeout: Duration) -> io::Result<TcpStream> {
    let mut last_error = io::Error::other("the name has no address");
    for address in address.to_socket_addrs()? {
        match TcpStream::connect_timeout(&address, timeout) {
            Ok(socket) => return Ok(socket),
            Err(error) => last_error = error,
        }
    }
    Err(last_error)
}

/// A connection, with or without TLS, that one thread reads while others write.
pub struct Channel {
    socket: TcpStream,
    /// The lock also keeps two writes apart.
    tls: Mutex<Option<ClientConnection>>,
}

impl Channel {
    /// Connects to `HOST:PORT`, by TLS if there is a `trust`. No later step waits longer than `timeout`.
    pub fn open(address: &str, trust: Option<&Trust>, timeout: Duration) -> io::Result<Self> {
        let mut socket = connect(address, timeout)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(timeout))?;
        socket.set_write_timeout(Some(timeout))?;
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        let tls = trust.map(|trust| trust.start(host.trim_matches(['[', ']'])));
        let mut tls = tls.transpose().map_err(io::Error::other)?;
        while let Some(tls) = tls.as_mut().filter(|tls| tls.is_handshaking()) {
            tls.complete_io(&mut socket)?;
        }
        Ok(Self { socket, tls: Mutex::new(tls) })
    }

    /// Sends all of `text`. A failure closes the connection, as part of it may have gone.
    pub fn send(&self, text: &str) -> io::Result<()> {
        let sent = match &mut *self.tls.lock().unwrap_or_else(PoisonError::into_inner) {
            None => (&self.socket).write_all(text.as_bytes()),
            Some(tls) => self.send_encrypted(tls, text),
        };
        if sent.is_err() {
            self.socket.shutdown(Shutdown::Both).ok();
        }
        sent
    }

    fn send_encrypted(&self, tls: &mut ClientConnection, text: &str) -> io::Result<()> {
        tls.writer().write_all(text.as_bytes())?;
        while tls.wants_write() {
            tls.write_tls(&mut &self.socket)?;
        }
        Ok(())
    }
}

impl Read for &Channel {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut is_readable = false;
        loop {
            let mut guard = self.tls.lock().unwrap_or_else(PoisonError::into_inner);
            let Some(tls) = &mut *guard else {
                drop(guard);
                return (&self.socket).read(buffer);
            };
            if is_readable {
                tls.read_tls(&mut &self.socket)?;
                tls.process_new_packets().map_err(io::Error::other)?;
            }
            match tls.reader().read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => drop(guard),
                read => return read,
            }
            // Waits without the lock, so that writers do not.
            self.socket.peek(&mut [0])?;
            is_readable = true;
        }
    }
}
