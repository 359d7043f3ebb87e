//! The link between an agent and the collector.
//!
//! The agent speaks and the collector answers, in turns: one [`Hello`], then a [`Report`] with
//! the next encoded batches, as often as it likes.

mod client;
pub mod frame;
mod message;
mod tls;

pub use client::{exchange, greet};
pub use message::{Answer, Facts, Health, Hello, Lost, Receipt, Report, VERSION};
pub use tls::{Acceptor, Connection, Connector};
