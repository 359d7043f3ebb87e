use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub const VERSION: u32 = 1;

/// What a host is made of and how it is set up.
pub type Facts = BTreeMap<String, String>;

#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    pub version: u32,
    pub name: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// The agent's position after this report's data. It only grows on one connection.
    pub position: u64,
    /// The last drain request for which everything has now been sent.
    pub drained: u64,
    pub health: Health,
    /// In a connection's first report, and when they change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub facts: Option<Facts>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Health {
    pub recording: bool,
    pub batches: u64,
    pub bytes: u64,
    /// Read but not yet durable in the collector, in memory or on disk.
    pub spool_bytes: u64,
    pub session_restarts: u64,
    pub lost: Lost,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lost {
    pub discarded_events: u64,
    pub overwritten_packets: u64,
    pub damaged_packets: u64,
    pub spool_batches: u64,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Accepted(Receipt),
    /// With the reason. The collector then closes the connection.
    Refused(String),
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Receipt {
    /// The agent may forget what lies before this position.
    pub durable: u64,
    /// Counts requests to send all that relayd holds.
    pub drain: u64,
}
