//! Posts traces to one server.

use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};

use crate::trace::Trace;

const TIMEOUT: Duration = Duration::from_secs(10);
/// How many selections may wait for a slow server.
const QUEUE: usize = 16;

/// An HTTP or HTTPS address, for clap.
pub fn parse_url(text: &str) -> Result<String> {
    let uri: Uri = text.trim().parse()?;
    ensure!(
        matches!(uri.scheme_str(), Some("http" | "https")),
        "it must start with http:// or https://"
    );
    Ok(text.trim().trim_end_matches('/').into())
}

pub struct Server {
    pub name: &'static str,
    url: String,
    encode: fn(&[Trace]) -> serde_json::Result<Vec<u8>>,
    agent: ureq::Agent,
}

impl Server {
    pub fn new(
        name: &'static str,
        base: &str,
        path: &str,
        encode: fn(&[Trace]) -> serde_json::Result<Vec<u8>>,
    ) -> Self {
        // This fails only if a provider has been installed already.
        #[allow(deprecated, reason = "the alternative needs a second, large crypto library")]
        let provider = rustls::crypto::ring::default_provider();
        _ = provider.install_default();
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
        let config = ureq::Agent::config_builder().timeout_global(Some(TIMEOUT)).tls_config(tls);
        let url = format!("{}{path}", base.strip_suffix(path).unwrap_or(base));
        Self { name, url, encode, agent: config.max_redirects(0).build().into() }
    }

    pub fn post(&self, traces: &[Trace]) -> Result<()> {
        let post = || {
            let request = self.agent.post(&self.url).content_type("application/json");
            let mut response = request.send(&(self.encode)(traces)?)?;
            ensure!(response.status().is_success(), "http status: {}", response.status());
            Ok(response.body_mut().read_to_vec()?)
        };
        // The address may hold a password.
        let address = self.url.rsplit('@').next().unwrap_or_default();
        post().map(drop).with_context(|| format!("cannot send to {} at {address}", self.name))
    }
}

/// What became of the traces that were selected for a server.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Delivery {
    pub sent: u64,
    pub dropped: u64,
    /// Why the last attempt failed, if it did.
    pub error: Option<String>,
}

/// A thread that posts to a server. It ends when this is dropped.
pub struct Sender {
    pub name: &'static str,
    queue: SyncSender<Arc<[Trace]>>,
    delivery: Arc<Mutex<Delivery>>,
}

pub fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Sender {
    pub fn start(server: Server) -> Result<Self> {
        let (queue, queued) = mpsc::sync_channel::<Arc<[Trace]>>(QUEUE);
        let sender = Self { name: server.name, queue, delivery: Arc::default() };
        let delivery = Arc::clone(&sender.delivery);
        thread::Builder::new().name(server.name.into()).spawn(move || {
            for traces in queued {
                let error = server.post(&traces).err().map(|error| format!("{error:#}"));
                let delivery = &mut *lock(&delivery);
                if let (Some(error), None) = (&error, &delivery.error) {
                    eprintln!("{error}");
                }
                *(if error.is_none() { &mut delivery.sent } else { &mut delivery.dropped }) +=
                    traces.len() as u64;
                delivery.error = error;
            }
        })?;
        Ok(sender)
    }

    pub fn send(&self, traces: &Arc<[Trace]>) {
        if self.queue.try_send(Arc::clone(traces)).is_err() {
            lock(&self.delivery).dropped += traces.len() as u64;
        }
    }

    pub fn delivery(&self) -> Delivery {
        lock(&self.delivery).clone()
    }
}
