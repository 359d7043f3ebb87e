//! Joins the server to the engine.

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs;
use std::net::TcpListener;
use std::os::unix::ffi::OsStringExt;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};
use blkkin_batch::Batch;
use blkkin_engine::{Engine, Options};
use blkkin_link::{Acceptor, Facts, Health};
use blkkin_server::{Sink, admin};
use clap::Args;

use crate::{Admin, Tls};

#[derive(Args)]
pub struct Serve {
    /// Where agents connect
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:7390", value_parser = crate::host_and_port)]
    listen: String,
    #[arg(long, value_name = "DIR", default_value = "/var/lib/blkkin/store")]
    store: PathBuf,
    /// Remembers a switch of store across restarts
    #[arg(long, value_name = "DIR", default_value = "/var/lib/blkkin/collector")]
    state: PathBuf,
    #[command(flatten)]
    tls: Tls,
    #[command(flatten)]
    admin: Admin,
    #[command(flatten)]
    options: Options,
}

impl Serve {
    pub fn run(self) -> Result<Infallible> {
        let acceptor = Acceptor::new(&self.tls.folder)?;
        let agents = TcpListener::bind(&self.listen)
            .with_context(|| format!("cannot listen on {}", self.listen))?;
        let admin = admin::bind(&self.admin.socket)?;
        let store = Store::open(path::absolute(self.store)?, &self.state, &self.options)?;
        eprintln!("Listening on {}, storing in {}", agents.local_addr()?, store.folder.display());
        blkkin_server::serve(store, acceptor, agents, admin)
    }
}

struct Store {
    engine: Engine,
    folder: PathBuf,
    usual: PathBuf,
    /// Names the folder that was switched to. Empty for the usual one.
    memo: PathBuf,
}

impl Store {
    fn open(usual: PathBuf, state: &Path, options: &Options) -> Result<Self> {
        fs::create_dir_all(state).with_context(|| format!("cannot make {}", state.display()))?;
        let memo = state.join("switched-to");
        let switched = fs::read(&memo).map(|name| PathBuf::from(OsString::from_vec(name)));
        let folder = switched.ok().filter(|folder| folder.is_dir()).unwrap_or(usual.clone());
        let engine = Engine::open(&folder, options).with_context(|| {
            if folder == usual {
                return "cannot open the store".into();
            }
            format!("cannot open the store that {} names", memo.display())
        })?;
        Ok(Self { engine, folder, usual, memo })
    }

    fn remember(&self, folder: &Path) -> Result<()> {
        let name = if folder == self.usual { Path::new("") } else { folder };
        fs::write(&self.memo, name.as_os_str().as_encoded_bytes())
            .with_context(|| format!("cannot write {}", self.memo.display()))
    }
}

impl Sink for Store {
    fn ingest(&mut self, batch: &Batch) -> Result<()> {
        self.engine.ingest(batch)
    }

    fn tick(&mut self) -> Result<bool> {
        self.engine.tick()
    }

    fn flush(&mut self) -> Result<()> {
        self.engine.flush()
    }

    fn switch(&mut self, folder: Option<&Path>) -> Result<()> {
        let folder = folder.unwrap_or(&self.usual).to_owned();
        if folder != self.folder {
            self.engine.switch(&folder)?;
            self.folder = folder;
        }
        self.remember(&self.folder)
    }

    fn folder(&self) -> &Path {
        &self.folder
    }

    fn status(&mut self) -> serde_json::Value {
        self.engine.status()
    }

    fn facts(&mut self, host: &str, facts: &Facts) {
        self.engine.host_facts(host, facts.clone());
    }

    fn health(&mut self, agent: &str, health: &Health) {
        let figures = [
            ("recording", health.recording.into()),
            ("batches", health.batches),
            ("bytes", health.bytes),
            ("spool_bytes", health.spool_bytes),
            ("session_restarts", health.session_restarts),
            ("discarded_events", health.lost.discarded_events),
            ("overwritten_packets", health.lost.overwritten_packets),
            ("damaged_packets", health.lost.damaged_packets),
            ("lost_spool_batches", health.lost.spool_batches),
        ];
        self.engine.agent_figures(agent, &figures.map(|(name, count)| (name, count as f64)));
    }
}
