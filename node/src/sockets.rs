//! How the HTTP listeners and the Stratum server set up their TCP sockets.

use std::{io, net::SocketAddr, time::Duration};

use tokio::net::{TcpListener, TcpSocket, TcpStream};

/// The wait after a connection could not be accepted.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// What the kernel may hold of a client's reply before it has sent it. Left alone, it takes 4 MB.
const UNSENT_IN_KERNEL: u32 = 16 << 10;

/// Binds a port, at which up to `backlog` connections may wait to be accepted. The connections of
/// the last run do not keep it from being bound again.
pub(crate) fn listen(address: SocketAddr, backlog: u32) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(backlog)
}

/// The next connection, and where it comes from. After a failure, as for lack of open files, it
/// waits and tries again.
pub(crate) async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(_) => tokio::time::sleep(ACCEPT_RETRY).await,
        }
    }
}

/// Keeps the bytes that a client has not taken in the node's own buffers, where they are counted.
pub(crate) fn limit_unsent_bytes(socket: &TcpStream) -> io::Result<()> {
    let socket = socket2::SockRef::from(socket);
    #[cfg(target_os = "linux")]
    return socket.set_tcp_notsent_lowat(UNSENT_IN_KERNEL);
    // This also bounds the bytes in flight, so it must be larger.
    #[cfg(not(target_os = "linux"))]
    return socket.set_send_buffer_size(8 * UNSENT_IN_KERNEL as usize);
}
