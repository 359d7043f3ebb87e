//! The `blkkin-collector` command.

mod import;
mod node;
mod recordings;
mod replay;
mod serve;

use std::io::{self, Write};
use std::path::{self, PathBuf};
use std::process::{self, ExitCode};
use std::time::Duration;

use anyhow::Result;
use blkkin_server::admin::{self, Request};
use clap::{Args, Parser};

#[derive(Args)]
struct Tls {
    /// Holds ca.crt, and this side's certificate and key
    #[arg(long = "tls", value_name = "DIR", default_value = "/etc/blkkin/tls")]
    folder: PathBuf,
}

#[derive(Args)]
struct Admin {
    /// The collector's socket for commands
    #[arg(long = "admin", default_value = "/run/blkkin-collector/admin.sock")]
    socket: PathBuf,
}

impl Admin {
    fn call(&self, request: &Request) -> Result<()> {
        print(&admin::call(&self.socket, request)?)
    }
}

/// Carries request traces from LTTng to a Parquet store
#[derive(Parser)]
#[command(name = "blkkin-collector", version)]
enum Command {
    /// Deliver this node's recordings to the collector
    Agent(node::Agent),
    /// Start or stop this node's LTTng session
    Session(node::Session),
    /// Run the collector
    Serve(serve::Serve),
    /// Show the running collector's store, agents and losses
    Status(Admin),
    /// Wait until all that the nodes have recorded is in the store
    Drain {
        #[command(flatten)]
        admin: Admin,
        /// Wait for this agent [default: all that are connected]
        #[arg(long = "agent", value_name = "NAME")]
        agents: Vec<String>,
        #[arg(long, value_name = "TIME", default_value = "60s", value_parser = humantime::parse_duration)]
        timeout: Duration,
    },
    /// Make the running collector write to another store
    Switch {
        #[command(flatten)]
        admin: Admin,
        /// [default: the collector's own --store]
        #[arg(value_name = "DIR")]
        folder: Option<PathBuf>,
    },
    /// Build a store from finished LTTng recordings
    Import(import::Import),
    /// Print the batches of finished LTTng recordings, one JSON object a line
    Dump(recordings::Recordings),
    /// Load a collector with copies of a recording, as if from many nodes
    Replay(replay::Replay),
    /// Send the trace on standard input to Zipkin or an OTLP receiver
    Export(blkkin_engine::Export),
}

/// An error that is the user's to correct. The exit status is then 2.
#[derive(Debug)]
struct BadInput(String);

impl std::fmt::Display for BadInput {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

fn host_and_port(text: &str) -> Result<String, &'static str> {
    match text.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => Ok(text.into()),
        _ => Err("expected a host and a port, such as 192.0.2.1:7390"),
    }
}

fn print(value: &serde_json::Value) -> Result<()> {
    Ok(writeln!(io::stdout(), "{value}")?)
}

fn run(command: Command) -> Result<()> {
    match command {
        Command::Agent(agent) => match agent.run()? {},
        Command::Session(session) => session.run(),
        Command::Serve(serve) => match serve.run()? {},
        Command::Status(admin) => admin.call(&Request::Status),
        Command::Drain { admin, agents, timeout } => {
            admin.call(&Request::Drain { agents, timeout })
        }
        Command::Switch { admin, folder } => {
            admin.call(&Request::Switch { folder: folder.map(path::absolute).transpose()? })
        }
        Command::Import(import) => import.run(),
        Command::Dump(recordings) => recordings.dump(),
        Command::Replay(replay) => replay.run(),
        Command::Export(export) => export.run(),
    }
}

fn main() -> ExitCode {
    // A service that has lost a thread must end, so that it is restarted.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::exit(1);
    }));

    let Err(error) = run(Command::parse()) else { return ExitCode::SUCCESS };
    eprintln!("blkkin-collector: {error:#}");
    ExitCode::from(if error.is::<BadInput>() { 2 } else { 1 })
}
