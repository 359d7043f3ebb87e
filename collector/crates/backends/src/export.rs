//! Sending traces: a selection as they come, or one on request.

use std::io::{self, Read};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use blkkin_assembly::Tree;

use crate::selection::Selection;
use crate::sender::{Delivery, Sender, Server, parse_url};
use crate::trace::Trace;
use crate::{otlp, zipkin};

const MAX_INPUT: u64 = 256 << 20;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Servers {
    /// Send traces to this Zipkin, such as http://127.0.0.1:9411
    #[arg(long, value_name = "URL", value_parser = parse_url)]
    pub zipkin: Option<String>,
    /// Send traces to this OTLP/HTTP receiver, such as http://127.0.0.1:4318
    #[arg(long, value_name = "URL", value_parser = parse_url)]
    pub otlp: Option<String>,
}

impl Servers {
    fn connect(&self) -> Vec<Server> {
        let zipkin =
            self.zipkin.iter().map(|url| Server::new("zipkin", url, zipkin::PATH, zipkin::encode));
        zipkin
            .chain(self.otlp.iter().map(|url| Server::new("otlp", url, otlp::PATH, otlp::encode)))
            .collect()
    }
}

/// Sends a selection of the traces that it is offered.
pub struct Exporter {
    selection: Selection,
    senders: Vec<Sender>,
}

impl Exporter {
    /// Each period sends `sample_size` ordinary traces, beside the notable ones.
    pub fn start(servers: &Servers, sample_size: usize) -> Result<Self> {
        let senders = servers.connect().into_iter().map(Sender::start).collect::<Result<_>>()?;
        Ok(Self { selection: Selection::new(sample_size), senders })
    }

    /// Offers a finished trace or, as often as wanted, one in flight.
    pub fn offer(&mut self, tree: &Tree, now_ns: i64) {
        if !self.senders.is_empty() {
            self.selection.offer(tree, now_ns);
        }
    }

    pub fn end_period(&mut self) {
        let traces: Arc<[Trace]> = self.selection.take().into();
        self.senders.iter().filter(|_| !traces.is_empty()).for_each(|sender| sender.send(&traces));
    }

    pub fn deliveries(&self) -> impl Iterator<Item = (&'static str, Delivery)> {
        self.senders.iter().map(|sender| (sender.name, sender.delivery()))
    }
}

/// Sends one trace, read as JSON from standard input, and prints the id that it has there.
#[derive(Clone, Debug, clap::Args)]
pub struct Export {
    #[command(flatten)]
    servers: Servers,
}

impl Export {
    pub fn run(&self) -> Result<()> {
        let servers = self.servers.connect();
        ensure!(!servers.is_empty(), "name a server with --zipkin or --otlp");
        let input = io::BufReader::new(io::stdin().take(MAX_INPUT));
        let trace: Trace =
            serde_json::from_reader(input).context("standard input is not a trace")?;
        servers.iter().try_for_each(|server| server.post(std::slice::from_ref(&trace)))?;
        println!("{}", serde_json::json!({"trace_id": trace.id()}));
        Ok(())
    }
}
