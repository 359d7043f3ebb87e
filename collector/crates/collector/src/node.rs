//! The commands that run on a traced node.

use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use blkkin_agent::{Caps, Config, session};
use blkkin_link::Connector;
use bytesize::ByteSize;
use clap::{Args, ValueEnum};

use crate::Tls;

#[derive(Args)]
struct State {
    /// Holds the agent's spool and its position
    #[arg(long, value_name = "DIR", default_value = "/var/lib/blkkin/agent")]
    state: PathBuf,
}

#[derive(Args)]
pub struct Agent {
    #[arg(long, value_name = "HOST:PORT", value_parser = crate::host_and_port)]
    collector: String,
    /// [default: the host's name]
    #[arg(long)]
    name: Option<String>,
    /// lttng-relayd's output folder
    #[arg(long, value_name = "DIR", default_value = "/var/lib/blkkin/relay")]
    traces: PathBuf,
    #[command(flatten)]
    state: State,
    #[command(flatten)]
    tls: Tls,
    /// Beyond this size the spool drops its oldest data
    #[arg(long, value_name = "SIZE", default_value = "1GiB")]
    spool_size: ByteSize,
    /// The spool drops what is older
    #[arg(long, value_name = "TIME", default_value = "24h", value_parser = humantime::parse_duration)]
    spool_age: Duration,
}

impl Agent {
    pub fn run(self) -> Result<Infallible> {
        let config = Config {
            collector: self.collector,
            name: self.name.unwrap_or_else(blkkin_agent::host_name),
            traces: self.traces,
            state: self.state.state,
            caps: Caps { bytes: self.spool_size.as_u64(), age: self.spool_age },
        };
        blkkin_agent::run(config, Connector::new(&self.tls.folder)?)
    }
}

#[derive(Clone, ValueEnum)]
enum Action {
    Start,
    Stop,
}

#[derive(Args)]
pub struct Session {
    action: Action,
    #[command(flatten)]
    state: State,
}

impl Session {
    pub fn run(self) -> Result<()> {
        let session = session::Session::new(self.state.state);
        match self.action {
            Action::Start => session.start(),
            Action::Stop => session.stop(),
        }
    }
}
