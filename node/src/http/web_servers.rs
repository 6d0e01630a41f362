//! Recognises a web server on this machine by the account that it runs under.
//!
//! A reverse proxy may rewrite `Host`, speak HTTP/1.1 and add no header, as a bare `proxy_pass` of a
//! recent nginx does. Its requests then read exactly like those of a local program. But Linux can
//! say whose socket is at the other end of a loopback connection, and no visitor can change that.

use std::{
    io::{self, Read},
    net::{IpAddr, SocketAddr},
};

use socket2::{Domain, Protocol, Socket, Type};

/// The accounts under which distributions run web servers and proxies.
const ACCOUNTS: [&str; 12] = [
    "apache", "caddy", "envoy", "haproxy", "http", "lighttpd", "nginx", "nobody", "traefik", "www",
    "www-data", "wwwrun",
];

// From the kernel's `socket.h`, `in.h`, `netlink.h`, `sock_diag.h` and `inet_diag.h`.
const AF_INET: u8 = 2;
const AF_INET6: u8 = 10;
const AF_NETLINK: i32 = 16;
const IPPROTO_TCP: u8 = 6;
const NETLINK_SOCK_DIAG: i32 = 4;
const NLM_F_REQUEST: u16 = 1;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
/// An `nlmsghdr` and an `inet_diag_req_v2`.
const QUESTION_SIZE: u32 = 72;
/// Where a reply has `nlmsg_type`, and `idiag_uid`.
const TYPE_OFFSET: usize = 4;
const UID_OFFSET: usize = 80;

/// The two ends of a connection that the node has accepted.
#[derive(Clone, Copy)]
pub(super) struct Ends {
    pub(super) client: SocketAddr,
    pub(super) node: SocketAddr,
}

/// Those of the accounts that this machine has, unless the node runs under one itself.
pub(super) struct WebServers {
    user_ids: Vec<u32>,
}

impl WebServers {
    pub(super) fn of_this_machine() -> Self {
        let own_id = uzers::get_effective_uid();
        let users = ACCOUNTS.iter().filter_map(uzers::get_user_by_name);
        Self { user_ids: users.map(|user| user.uid()).filter(|id| *id != own_id).collect() }
    }

    /// Whether a web server has made a loopback connection. Only Linux tells.
    pub(super) fn have_made(&self, ends: Ends) -> bool {
        cfg!(target_os = "linux")
            && client_user_id(ends).is_ok_and(|id| self.user_ids.contains(&id))
    }
}

fn client_user_id(ends: Ends) -> io::Result<u32> {
    let protocol = Protocol::from(NETLINK_SOCK_DIAG);
    let mut kernel = Socket::new(Domain::from(AF_NETLINK), Type::DGRAM, Some(protocol))?;
    // The kernel has answered by the time that `send` returns.
    kernel.set_nonblocking(true)?;
    kernel.send(&question_about_client(ends))?;
    let mut reply = [0; 256];
    let length = kernel.read(&mut reply)?;
    let is_found = reply[TYPE_OFFSET..].starts_with(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    match reply[..length].get(UID_OFFSET..).and_then(<[u8]>::first_chunk) {
        Some(id) if is_found => Ok(u32::from_ne_bytes(*id)),
        _ => Err(io::ErrorKind::NotFound.into()),
    }
}

fn question_about_client(Ends { client, node }: Ends) -> Vec<u8> {
    let family = if client.ip().to_canonical().is_ipv4() { AF_INET } else { AF_INET6 };
    let sequence_and_port_id = [0; 8];
    let any_state = [0xff; 4];
    let any_interface = [0; 4];
    let any_cookie = [0xff; 8];
    [
        &QUESTION_SIZE.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &NLM_F_REQUEST.to_ne_bytes(),
        &sequence_and_port_id,
        &[family, IPPROTO_TCP, 0, 0],
        &any_state,
        &client.port().to_be_bytes(),
        &node.port().to_be_bytes(),
        &padded(client.ip()),
        &padded(node.ip()),
        &any_interface,
        &any_cookie,
    ]
    .concat()
}

fn padded(ip: IpAddr) -> [u8; 16] {
    match ip.to_canonical() {
        IpAddr::V4(ip) => {
            let mut bytes = [0; 16];
            bytes[..4].copy_from_slice(&ip.octets());
            bytes
        }
        IpAddr::V6(ip) => ip.octets(),
    }
}

#[cfg(target_os = "linux")]
#[cfg(test)]
mod tests {
    use std::net::{SocketAddr, TcpListener, TcpStream};

    use super::{Ends, WebServers, client_user_id};

    #[test]
    fn a_connection_is_traced_to_the_account_that_made_it() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let node = listener.local_addr().unwrap();
        let connection = TcpStream::connect(node).unwrap();
        let ends = Ends { client: connection.local_addr().unwrap(), node };
        let own_id = uzers::get_effective_uid();
        assert!(WebServers { user_ids: vec![own_id] }.have_made(ends));
        assert!(!WebServers { user_ids: vec![own_id + 1] }.have_made(ends));
        assert!(!WebServers::of_this_machine().have_made(ends));

        let unknown = Ends { client: SocketAddr::from(([127, 0, 0, 9], 1)), node };
        assert!(client_user_id(unknown).is_err());
    }
}
