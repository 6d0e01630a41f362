//! Connections whose server's certificate is verified.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpStream, ToSocketAddrs},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use rustls::{
    CertificateError, ClientConfig, ClientConnection, RootCertStore,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, ServerName, pem::PemObject},
};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

/// Whose certificates count. By default, those of the authorities that Mozilla lists.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    /// The user's own certificates, which take the place of those authorities.
    own: Option<Vec<CertificateDer<'static>>>,
}

#[expect(
    deprecated,
    reason = "it lacks post-quantum key exchange, but builds in seconds everywhere"
)]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

impl Trust {
    /// Only the certificates of a PEM file.
    pub fn from_pem(text: &str) -> Result<Self, String> {
        let lines: String = text.lines().flat_map(|line| [line.trim(), "\n"]).collect();
        let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(lines.as_bytes()).collect();
        let found = found.map_err(|error| format!("it is not PEM: {error}"))?;
        if found.is_empty() {
            return Err(
                "it has no certificate, which starts with -----BEGIN CERTIFICATE-----".into()
            );
        }
        let trust = Self { own: Some(found) };
        trust.roots().map_err(|error| format!("a certificate is damaged: {error}"))?;
        Ok(trust)
    }

    fn roots(&self) -> Result<RootCertStore, rustls::Error> {
        let Some(own) = &self.own else {
            return Ok(webpki_roots::TLS_SERVER_ROOTS.iter().cloned().collect());
        };
        let mut roots = RootCertStore::empty();
        for certificate in own {
            roots.add(certificate.clone())?;
        }
        Ok(roots)
    }

    pub(crate) fn for_https(&self) -> TlsConfig {
        let roots = match &self.own {
            Some(own) => own.iter().map(|der| Certificate::from_der(der).to_owned()).into(),
            None => RootCerts::WebPki,
        };
        TlsConfig::builder()
            .unversioned_rustls_crypto_provider(provider())
            .root_certs(roots)
            .build()
    }

    fn start(
        &self,
        host: &str,
    ) -> Result<ClientConnection, Box<dyn std::error::Error + Send + Sync>> {
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(self.roots()?)
            .with_no_client_auth();
        Ok(ClientConnection::new(Arc::new(config), ServerName::try_from(host)?.to_owned())?)
    }
}

/// The cause and the cure, if `error` is a failure of TLS that has a usual one.
pub fn explain_tls(error: &io::Error) -> Option<String> {
    const MAKE_ONE: &str = "Make it again with `openssl req -x509`, adding \
        `-addext basicConstraints=critical,CA:FALSE -addext subjectAltName=DNS:NAME`, where NAME is \
        the host in the URL";
    let fault = match error.get_ref()?.downcast_ref()? {
        rustls::Error::InvalidCertificate(fault) => fault,
        rustls::Error::InvalidMessage(_) => {
            return Some("it does not speak TLS. Use http:// or stratum+tcp://".into());
        }
        _ => return None,
    };
    Some(match fault {
        CertificateError::UnknownIssuer | CertificateError::BadSignature => {
            "no trusted authority has signed its certificate. To trust your own, give the \
             certificate that the server has now with --ca-file"
                .into()
        }
        CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
            format!(
                "{fault}. Use a name that the certificate has as subjectAltName, or: {MAKE_ONE}"
            )
        }
        CertificateError::Expired | CertificateError::ExpiredContext { .. } => {
            "its certificate has expired. Renew it, or correct this machine's clock".into()
        }
        CertificateError::NotValidYet | CertificateError::NotValidYetContext { .. } => {
            "its certificate is not valid yet. Check both machines' clocks".into()
        }
        // The library that checks certificates gives this cause by its name alone.
        CertificateError::Other(other) if format!("{other:?}").contains("CaUsedAsEndEntity") => {
            format!(
                "its certificate is marked as an authority's, which a server may not use, even \
                 with --ca-file. {MAKE_ONE}"
            )
        }
        _ => return None,
    })
}

/// Tries each address of a name in turn, and gives the last error if none answers.
fn connect(address: &str, patience: Duration) -> io::Result<TcpStream> {
    let mut last_error = io::Error::other("the name has no address");
    for address in address.to_socket_addrs()? {
        match TcpStream::connect_timeout(&address, patience) {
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
    /// Connects to `HOST:PORT`, by TLS if there is a `trust`. No later step waits longer than `patience`.
    pub fn open(address: &str, trust: Option<&Trust>, patience: Duration) -> io::Result<Self> {
        let mut socket = connect(address, patience)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(patience))?;
        socket.set_write_timeout(Some(patience))?;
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
