//! The collector's network side: it hands agents' batches to a [`Sink`], and tells each agent
//! what has become durable.

pub mod admin;
mod agents;
mod hub;

use std::convert::Infallible;
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use blkkin_batch::Batch;
use blkkin_link::{Acceptor, Facts, Health};

use crate::hub::Hub;

const TICK: Duration = Duration::from_millis(100);

/// Where batches go. It must ignore a batch that it already has.
///
/// An error from `ingest`, `tick` or `flush` ends the server, and nothing more is acknowledged.
pub trait Sink: Send + 'static {
    fn ingest(&mut self, batch: &Batch) -> Result<()>;
    /// Whether all that was ingested is now durable.
    fn tick(&mut self) -> Result<bool>;
    fn flush(&mut self) -> Result<()>;
    /// Stores in `folder` from now on; without one, in the usual place.
    fn switch(&mut self, folder: Option<&Path>) -> Result<()>;
    fn folder(&self) -> &Path;
    fn status(&mut self) -> serde_json::Value;
    fn facts(&mut self, host: &str, facts: &Facts);
    fn health(&mut self, agent: &str, health: &Health);
}

/// Returns only if the sink fails.
pub fn serve(
    sink: impl Sink,
    acceptor: Acceptor,
    agents: TcpListener,
    admin: UnixListener,
) -> Result<Infallible> {
    let hub = Arc::new(Hub::new(Box::new(sink)));
    let (for_agents, for_admin) = (hub.clone(), hub.clone());
    thread::spawn(move || agents::listen(&for_agents, &acceptor, &agents));
    thread::spawn(move || admin::listen(&for_admin, &admin));
    loop {
        thread::sleep(TICK);
        hub.tick()?;
    }
}
