//! Sends a selection of traces to Zipkin and OTLP, and serves figures to Prometheus.
//! None of it ever makes its caller wait for a server.

mod export;
mod otlp;
pub mod prometheus;
mod selection;
mod sender;
mod trace;
mod zipkin;

pub use export::{Export, Exporter, Servers};
pub use sender::Delivery;
