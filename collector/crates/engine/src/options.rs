//! What the user can set.

use std::net::SocketAddr;
use std::time::Duration;

use blkkin_backends::Servers;
use bytesize::ByteSize;

const STORE_SIZE: ByteSize = ByteSize::gib(10);
const STORE_AGE: Duration = Duration::from_secs(30 * 24 * 3600);
const EXPORT_RATE: u16 = 2;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "engine")]
pub struct Options {
    /// Drop the oldest traces when the store is larger than this
    #[arg(long, value_name = "SIZE", default_value_t = STORE_SIZE, value_parser = parse_size)]
    pub store_size: ByteSize,
    /// Drop traces that are older than this
    #[arg(long, value_name = "TIME", default_value_t = STORE_AGE.into())]
    pub store_age: humantime::Duration,
    #[command(flatten)]
    pub servers: Servers,
    /// Ordinary traces a second for Zipkin and OTLP, beside the slowest, failed and stuck ones
    #[arg(long, value_name = "N", default_value_t = EXPORT_RATE)]
    pub export_rate: u16,
    /// Serve /metrics for Prometheus here, such as 127.0.0.1:7391
    #[arg(long, value_name = "ADDRESS:PORT")]
    pub prometheus: Option<SocketAddr>,
}

fn parse_size(text: &str) -> Result<ByteSize, String> {
    let size: ByteSize = text.trim().parse()?;
    if size < ByteSize::mib(1) { Err("a store needs at least 1MiB".into()) } else { Ok(size) }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            store_size: STORE_SIZE,
            store_age: STORE_AGE.into(),
            servers: Servers::default(),
            export_rate: EXPORT_RATE,
            prometheus: None,
        }
    }
}

impl Options {
    /// No caps and no back ends.
    pub fn offline() -> Self {
        Self { store_size: ByteSize(u64::MAX), store_age: Duration::MAX.into(), ..Self::default() }
    }
}
