//! Which servers' certificates a client trusts, and what to tell the user when one is refused.

use std::{io, sync::Arc};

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

    /// A TLS session with `host`, before its handshake.
    pub(crate) fn start(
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
