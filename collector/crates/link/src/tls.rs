//! Both sides prove that the cluster's certificate authority signed their certificate.

use std::io::{self, BufReader, ErrorKind, IoSlice, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::{self, cipher_suite};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
};

/// What the collector's certificate must name, whatever its address is.
const COLLECTOR: &str = "blkkin-collector";
const CONNECT_LIMIT: Duration = Duration::from_secs(3);
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
/// A healthy peer is heard from several times a second.
const SILENCE_LIMIT: Duration = Duration::from_secs(20);
/// rustls would otherwise read 4 KiB per system call.
const READ_BUFFER: usize = 128 << 10;

pub trait Connection: Read + Write + Send {}

impl<T: Read + Write + Send> Connection for T {}

/// The agent's side. Reads `ca.crt`, `agent.crt` and `agent.key`.
pub struct Connector(Arc<ClientConfig>);

impl Connector {
    pub fn new(folder: &Path) -> Result<Self> {
        let (chain, key) = identity(folder, "agent")?;
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(authority(folder)?)
            .with_client_auth_cert(chain, key)
            .context("agent.crt and agent.key cannot be used together")?;
        Ok(Self(Arc::new(config)))
    }

    pub fn connect(&self, address: &str) -> Result<impl Connection + use<>> {
        let mut outcome = Err(io::Error::other("the name has no address"));
        for address in address.to_socket_addrs()? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_LIMIT));
        }
        let mut tls = ClientConnection::new(self.0.clone(), COLLECTOR.try_into()?)?;
        let socket = Socket::after_handshake(outcome?, &mut tls)?;
        Ok(StreamOwned::new(tls, socket))
    }
}

/// The collector's side. Reads `ca.crt`, `collector.crt` and `collector.key`.
pub struct Acceptor(Arc<ServerConfig>);

impl Acceptor {
    pub fn new(folder: &Path) -> Result<Self> {
        let (chain, key) = identity(folder, "collector")?;
        let agents = WebPkiClientVerifier::builder_with_provider(authority(folder)?, provider());
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(agents.build()?)
            .with_single_cert(chain, key)
            .context("collector.crt and collector.key cannot be used together")?;
        // A resumed session would outlive its certificate.
        config.send_tls13_tickets = 0;
        Ok(Self(Arc::new(config)))
    }

    pub fn accept(&self, stream: TcpStream) -> Result<impl Connection + use<>> {
        let mut tls = ServerConnection::new(self.0.clone())?;
        let socket = Socket::after_handshake(stream, &mut tls)?;
        Ok(StreamOwned::new(tls, socket))
    }
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
fn provider() -> Arc<CryptoProvider> {
    let cheapest_first =
        [cipher_suite::TLS13_AES_128_GCM_SHA256, cipher_suite::TLS13_CHACHA20_POLY1305_SHA256];
    Arc::new(CryptoProvider { cipher_suites: cheapest_first.to_vec(), ..ring::default_provider() })
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read certificates from {}", path.display()))?;
    ensure!(!found.is_empty(), "{} holds no PEM certificate", path.display());
    Ok(found)
}

fn authority(folder: &Path) -> Result<Arc<RootCertStore>> {
    let path = folder.join("ca.crt");
    let mut roots = RootCertStore::empty();
    for certificate in certificates(&path)? {
        roots.add(certificate).with_context(|| format!("cannot use {}", path.display()))?;
    }
    Ok(Arc::new(roots))
}

fn identity(
    folder: &Path,
    role: &str,
) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
    let chain = certificates(&folder.join(role).with_extension("crt"))?;
    let path = folder.join(role).with_extension("key");
    let key = PrivateKeyDer::from_pem_file(&path)
        .with_context(|| format!("cannot read a private key from {}", path.display()))?;
    Ok((chain, key))
}

struct Socket {
    stream: BufReader<TcpStream>,
    /// A limit on each read would let a stranger stay for ever, by trickling bytes.
    handshake_deadline: Option<Instant>,
}

impl Socket {
    fn after_handshake<T>(
        stream: TcpStream,
        tls: &mut rustls::ConnectionCommon<T>,
    ) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(SILENCE_LIMIT))?;
        stream.set_read_timeout(Some(HANDSHAKE_LIMIT))?;
        let mut socket = Self {
            stream: BufReader::with_capacity(READ_BUFFER, stream),
            handshake_deadline: Some(Instant::now() + HANDSHAKE_LIMIT),
        };
        while tls.is_handshaking() {
            tls.complete_io(&mut socket)?;
        }
        socket.handshake_deadline = None;
        socket.stream.get_ref().set_read_timeout(Some(SILENCE_LIMIT))?;
        Ok(socket)
    }
}

/// A socket reports its time limit as `WouldBlock`, which rustls takes as "try again".
fn name_timeout(error: io::Error) -> io::Error {
    if error.kind() == ErrorKind::WouldBlock { ErrorKind::TimedOut.into() } else { error }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.handshake_deadline.is_some_and(|deadline| deadline < Instant::now()) {
            return Err(ErrorKind::TimedOut.into());
        }
        self.stream.read(buffer).map_err(name_timeout)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice]) -> io::Result<usize> {
        self.stream.get_mut().write_vectored(slices).map_err(name_timeout)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
