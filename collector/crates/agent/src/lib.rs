//! The node's agent: from relayd's files to the collector.
//!
//! One thread reads into the outbox, one sends from it, and one keeps the LTTng session alive.
//! The agent has no orderly shutdown: it may be killed at any moment, and then resends.

mod facts;
mod keeper;
mod log;
mod outbox;
mod pulse;
mod reader;
mod retire;
mod sender;
pub mod session;
mod shared;
mod spool;

use std::convert::Infallible;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use blkkin_link::Connector;

use crate::outbox::Outbox;
use crate::session::Session;
use crate::shared::Shared;
pub use crate::spool::{Caps, read_segment};

pub struct Config {
    /// Host and port.
    pub collector: String,
    pub name: String,
    /// relayd's output folder.
    pub traces: PathBuf,
    pub state: PathBuf,
    pub caps: Caps,
}

/// How often relayd's files are looked at, and so the longest that a batch waits in them.
const POLL: Duration = Duration::from_millis(300);
/// The same while the node is not recording.
const IDLE_POLL: Duration = Duration::from_secs(1);

/// Returns only if it cannot start.
pub fn run(config: Config, connector: Connector) -> Result<Infallible> {
    // Saved positions name their folders.
    let traces = fs::canonicalize(&config.traces)
        .and_then(|folder| fs::read_dir(&folder).map(|_| folder))
        .with_context(|| format!("cannot read relayd's folder {}", config.traces.display()))?;
    let shared = Arc::new(Shared::new(Outbox::open(&config.state, config.caps)?));
    let session = Session::new(config.state);

    let (for_sender, for_keeper, kept) = (shared.clone(), shared.clone(), session.clone());
    thread::spawn(move || sender::run(&for_sender, &connector, &config.collector, &config.name));
    thread::spawn(move || keeper::run(&for_keeper, &kept));
    reader::run(&shared, &traces, &session)
}

pub fn host_name() -> String {
    facts::line("/proc/sys/kernel/hostname").unwrap_or_else(|| "localhost".into())
}
