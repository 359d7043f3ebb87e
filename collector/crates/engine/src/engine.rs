//! When things happen: finishing traces, showing them, and making them durable.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use blkkin_assembly::Tree;
use blkkin_backends::Exporter;
use blkkin_backends::prometheus::Endpoint;
use blkkin_batch::Batch;
use blkkin_store::Caps;

use crate::options::Options;
use crate::recording::Recording;
use crate::status::{self, Totals};

const PUBLISH_MS: u64 = 500;
const CHECKPOINT_MS: u64 = 4000;
/// A trace that is unfinished for this long is shown as it is.
const OVERDUE_MS: u64 = 1500;
/// Traces are finished after this many words, if no tick comes first.
const FINISH_WORDS: usize = 200_000;

pub struct Engine {
    recording: Recording,
    caps: Caps,
    exporter: Exporter,
    endpoint: Option<Endpoint>,
    totals: Totals,
    agents: BTreeMap<String, Vec<(String, f64)>>,
    opened: Instant,
    /// Times of ticks, in milliseconds from 1.
    now: u64,
    published: u64,
    checkpointed: u64,
    /// Whether anything has been taken since the last checkpoint.
    dirty: bool,
    words: usize,
}

impl Engine {
    /// Opens or creates the store in `folder`, and starts the back ends.
    pub fn open(folder: &Path, options: &Options) -> Result<Self> {
        let caps = Caps { bytes: options.store_size.as_u64(), age: options.store_age.into() };
        let sample_size = (u64::from(options.export_rate) * PUBLISH_MS).div_ceil(1000);
        Ok(Self {
            endpoint: options.prometheus.map(Endpoint::start).transpose()?,
            exporter: Exporter::start(&options.servers, sample_size as usize)?,
            recording: Recording::open(folder, caps)?,
            caps,
            totals: Totals::default(),
            agents: BTreeMap::new(),
            opened: Instant::now(),
            now: 1,
            published: 0,
            checkpointed: 0,
            dirty: false,
            words: 0,
        })
    }

    /// Takes a batch. One that it has had is ignored, and a corrupt one is counted as a loss.
    ///
    /// After an error from this or any other method but `switch`, the engine must be dropped.
    pub fn ingest(&mut self, batch: &Batch) -> Result<()> {
        self.dirty = true;
        self.totals.batches += 1;
        self.recording.ingest(batch, self.now);
        self.words += batch.words.len();
        if self.words >= FINISH_WORDS { self.advance(None) } else { Ok(()) }
    }

    /// Call it about every 100 ms. Returns whether all that was ingested is durable.
    pub fn tick(&mut self) -> Result<bool> {
        self.tick_at(self.opened.elapsed())
    }

    /// As `tick`, for a caller that has its own time since the engine was opened.
    pub fn tick_at(&mut self, elapsed: Duration) -> Result<bool> {
        self.now = elapsed.as_millis() as u64 + 1;
        if self.now < self.published + PUBLISH_MS {
            self.advance(None)?;
            return Ok(!self.dirty);
        }
        self.published = self.now;
        self.advance(Some(self.now.saturating_sub(OVERDUE_MS)))?;
        if self.dirty && self.now >= self.checkpointed + CHECKPOINT_MS {
            self.checkpoint()?;
        } else {
            self.recording.publish()?;
        }
        Ok(!self.dirty)
    }

    /// Makes all that was ingested visible and durable, also the unfinished traces.
    pub fn flush(&mut self) -> Result<()> {
        self.advance(Some(u64::MAX))?;
        self.checkpoint()
    }

    /// Flushes, and writes to the store in `folder` from now on. If that cannot be opened, the old
    /// one stays in use.
    pub fn switch(&mut self, folder: &Path) -> Result<()> {
        self.flush()?;
        if folder.canonicalize().ok() == Some(self.recording.store.folder().canonicalize()?) {
            return Ok(());
        }
        let mut next = Recording::open(folder, self.caps)?;
        next.state.assembler.succeed(&self.recording.state.assembler);
        next.state.host_facts.extend(self.recording.state.host_facts.clone());
        next.checkpoint()?;
        self.recording = next;
        Ok(())
    }

    fn checkpoint(&mut self) -> Result<()> {
        self.recording.checkpoint()?;
        (self.checkpointed, self.dirty) = (self.now, false);
        Ok(())
    }

    /// Finishes traces. With `overdue` it also writes them, and the unfinished ones from then.
    fn advance(&mut self, overdue: Option<u64>) -> Result<()> {
        self.words = 0;
        let now_ns = self.recording.state.assembler.now_ns();
        let exporter = std::cell::RefCell::new(&mut self.exporter);
        let mut kept = |tree: &Tree| {
            exporter.borrow_mut().offer(tree, now_ns);
            if tree.is_repeat() {
                return;
            }
            self.totals.add(tree);
            if let Some(endpoint) = &self.endpoint {
                endpoint.figures().add(tree);
            }
        };
        let Some(overdue) = overdue else { return self.recording.finish(&mut kept) };
        self.recording.write(overdue, &mut kept, |tree| {
            if tree.state == blkkin_assembly::State::InFlight {
                exporter.borrow_mut().offer(tree, now_ns);
            }
        })?;
        self.exporter.end_period();
        self.recording.state.assembler.refresh_clocks();
        if let Some(endpoint) = &self.endpoint {
            let gauges =
                status::gauges(&self.recording, &self.totals, &self.exporter, &self.agents);
            endpoint.figures().gauges = gauges;
        }
        Ok(())
    }

    /// Replaces what the store says about a host.
    pub fn host_facts(&mut self, host: &str, facts: BTreeMap<String, String>) {
        self.dirty = true;
        self.recording.state.host_facts.insert(host.into(), facts);
    }

    /// Replaces an agent's figures for Prometheus.
    pub fn agent_figures(&mut self, agent: &str, figures: &[(&str, f64)]) {
        self.agents.insert(
            agent.into(),
            figures.iter().map(|&(name, value)| (name.into(), value)).collect(),
        );
    }

    pub fn status(&self) -> serde_json::Value {
        status::json(&self.recording, &self.totals, &self.exporter)
    }
}
