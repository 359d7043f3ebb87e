//! What the collector's threads share: the sink, and what is known of each agent.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use blkkin_batch::Batch;
use blkkin_link::{Facts, Health, Report};
use serde_json::{Value, json};

use crate::Sink;

/// Beyond this many names, agents that are not connected are forgotten.
const MAX_AGENTS: usize = 8192;

struct Agent {
    /// Of its newest connection. An older one may not have timed out yet.
    address: SocketAddr,
    connected: bool,
    last_seen: Instant,
    drained: u64,
    health: Health,
    facts: Facts,
}

#[derive(Clone, Copy, Default)]
pub struct Progress {
    /// Counts the times that everything ingested became durable.
    pub checkpoint: u64,
    pub drain: u64,
}

struct State {
    sink: Box<dyn Sink>,
    failure: Option<String>,
    progress: Progress,
    agents: BTreeMap<String, Agent>,
}

impl State {
    fn write<T>(&mut self, action: impl FnOnce(&mut dyn Sink) -> Result<T>) -> Result<T> {
        if let Some(failure) = &self.failure {
            bail!("the store cannot be written: {failure}");
        }
        action(&mut *self.sink).inspect_err(|error| self.failure = Some(format!("{error:#}")))
    }

    fn flush(&mut self) -> Result<()> {
        self.write(|sink| sink.flush())?;
        self.progress.checkpoint += 1;
        Ok(())
    }

    fn agent(&mut self, name: &str, address: SocketAddr) -> Option<&mut Agent> {
        self.agents.get_mut(name).filter(|agent| agent.address == address)
    }
}

pub struct Hub {
    state: Mutex<State>,
    drained: Condvar,
}

impl Hub {
    pub fn new(sink: Box<dyn Sink>) -> Self {
        let state =
            State { sink, failure: None, progress: Progress::default(), agents: BTreeMap::new() };
        Self { state: Mutex::new(state), drained: Condvar::new() }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn tick(&self) -> Result<()> {
        let mut state = self.lock();
        let durable = state.write(|sink| sink.tick())?;
        state.progress.checkpoint += u64::from(durable);
        Ok(())
    }

    pub fn connect(&self, name: &str, address: SocketAddr) {
        let agents = &mut self.lock().agents;
        if agents.len() >= MAX_AGENTS {
            agents.retain(|_, agent| agent.connected);
        }
        let agent = Agent {
            address,
            connected: true,
            last_seen: Instant::now(),
            drained: 0,
            health: agents.remove(name).map(|known| known.health).unwrap_or_default(),
            facts: Facts::new(),
        };
        agents.insert(name.to_owned(), agent);
    }

    pub fn disconnect(&self, name: &str, address: SocketAddr) {
        if let Some(agent) = self.lock().agent(name, address) {
            agent.connected = false;
        }
    }

    /// The batches are durable at the checkpoint after the one returned.
    pub fn receive(
        &self,
        name: &str,
        address: SocketAddr,
        report: Report,
        batches: &[Batch],
    ) -> Result<Progress> {
        let mut state = self.lock();
        state.write(|sink| batches.iter().try_for_each(|batch| sink.ingest(batch)))?;
        state.sink.health(name, &report.health);
        if let Some(facts) = &report.facts {
            state.sink.facts(name, facts);
        }
        if let Some(agent) = state.agent(name, address) {
            if report.drained > agent.drained {
                self.drained.notify_all();
            }
            agent.last_seen = Instant::now();
            agent.drained = report.drained;
            agent.health = report.health;
            if let Some(facts) = report.facts {
                agent.facts = facts;
            }
        }
        Ok(state.progress)
    }

    /// Without names, waits for the agents that are connected now.
    pub fn drain(&self, mut names: Vec<String>, timeout: Duration) -> Result<Value> {
        let mut state = self.lock();
        state.progress.drain += 1;
        let drain = state.progress.drain;
        if names.is_empty() {
            let connected = state.agents.iter().filter(|(_, agent)| agent.connected);
            names = connected.map(|(name, _)| name.clone()).collect();
        }
        let mut late = names.clone();
        let waiting = |state: &mut State| {
            late.retain(|name| state.agents.get(name).is_none_or(|agent| agent.drained < drain));
            !late.is_empty()
        };
        (state, _) = self.drained.wait_timeout_while(state, timeout, waiting).unwrap();
        state.flush()?;

        let explain = |name: &String| match state.agents.get(name) {
            Some(agent) if agent.connected => {
                format!("{name} still holds {} bytes", agent.health.spool_bytes)
            }
            _ => format!("{name} is not connected"),
        };
        ensure!(
            late.is_empty(),
            "not every agent delivered its data within {timeout:?}: {}. What they hold is stored \
             when it arrives",
            late.iter().map(explain).collect::<Vec<_>>().join(", ")
        );
        Ok(json!({"drained": names}))
    }

    pub fn switch(&self, folder: Option<&Path>) -> Result<Value> {
        let state = &mut *self.lock();
        state.flush()?;
        state.sink.switch(folder)?;
        for (name, agent) in &state.agents {
            state.sink.facts(name, &agent.facts);
        }
        Ok(json!({"store_dir": state.sink.folder().to_string_lossy()}))
    }

    pub fn status(&self) -> Value {
        let state = &mut *self.lock();
        let describe = |(name, agent): (&String, &Agent)| {
            let mut entry = json!(agent.health);
            entry["name"] = json!(name);
            entry["address"] = json!(agent.address.ip());
            entry["connected"] = json!(agent.connected);
            entry["last_seen_s"] = json!(agent.last_seen.elapsed().as_millis() as f64 / 1e3);
            entry
        };
        json!({
            "store_dir": state.sink.folder().to_string_lossy(),
            "store": state.sink.status(),
            "agents": state.agents.iter().map(describe).collect::<Vec<_>>(),
        })
    }
}
