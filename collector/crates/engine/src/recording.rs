//! One store, and all that is on its way into it.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use blkkin_assembly::{Assembler, Loss, Tree};
use blkkin_batch::Batch;
use blkkin_store::{Caps, Current, Rows, Store};
use serde::{Deserialize, Serialize};

use crate::held::Held;

/// Unfinished traces go to the disk at once when they take more memory than this.
const MAX_UNFINISHED_BYTES: usize = 256 << 20;

/// What a checkpoint saves beside the store's files.
#[derive(Default, Serialize, Deserialize)]
pub struct State {
    pub assembler: Assembler,
    pub held: Held,
    pub host_facts: BTreeMap<String, BTreeMap<String, String>>,
    /// The losses that no stream shows, by cause and host.
    losses: BTreeMap<(String, String), Loss>,
}

pub struct Recording {
    pub state: State,
    pub store: Store,
    caps: Caps,
    rows: Rows,
    current: Option<Current>,
    /// Nothing has been ingested since a flush, so no batch is on its way.
    drained: bool,
    new: Vec<u64>,
}

impl Recording {
    pub fn open(folder: &Path, caps: Caps) -> Result<Self> {
        let (mut store, saved) = Store::open(folder, caps)?;
        let saved = saved.map(|bytes| postcard::from_bytes::<State>(&bytes)).transpose();
        let saved = saved
            .with_context(|| format!("{} was written by another collector", folder.display()))?;
        let fresh = saved.is_none();
        let mut state = saved.unwrap_or_default();
        state.held.load(&mut store);
        if fresh {
            store.checkpoint(&postcard::to_stdvec(&state)?)?;
        }
        Ok(Self {
            state,
            store,
            caps,
            rows: Rows::default(),
            current: None,
            drained: true,
            new: Vec::new(),
        })
    }

    /// `arrived` is in milliseconds, from 1.
    pub fn ingest(&mut self, batch: &Batch, arrived: u64) {
        self.drained = false;
        let State { assembler, held, .. } = &mut self.state;
        match assembler
            .ingest(batch, arrived, |stream, counters| self.rows.add_counters(stream, counters))
        {
            Ok(new) if held.traces() > 0 => {
                new.clone_into(&mut self.new);
                self.new.iter().for_each(|&trace| held.wake(trace, assembler, &mut self.store));
            }
            Ok(_) => {}
            Err(corrupt) => {
                let loss = self.loss("corrupt_batches", &batch.host);
                loss.batches += 1;
                if loss.batches.is_power_of_two() {
                    eprintln!("from {:?}: {corrupt}", loss.host);
                }
            }
        }
    }

    fn loss(&mut self, cause: &str, host: &str) -> &mut Loss {
        let (cause, host): (String, String) = (cause.into(), host.chars().take(255).collect());
        let new = Loss { cause: cause.clone(), host: host.clone(), ..Loss::default() };
        let loss = self.state.losses.entry((cause, host)).or_insert(new);
        loss.time_ns = self.state.assembler.now_ns();
        loss
    }

    pub fn losses(&self) -> Vec<Loss> {
        let mut losses = self.state.assembler.losses(self.drained);
        losses.extend(self.state.losses.values().cloned());
        losses.sort();
        losses
    }

    /// Turns finished traces into rows, and keeps memory bounded. `kept` is given each trace.
    pub fn finish(&mut self, kept: &mut impl FnMut(&Tree)) -> Result<()> {
        let mut written = Ok(());
        self.state.assembler.finish(|tree| {
            if tree.is_kept() {
                self.rows.add_trace(tree);
                kept(tree);
            }
            if self.rows.is_full() && written.is_ok() {
                written = self.store.add(&mut self.rows, None);
            }
        });
        written?;
        if self.state.assembler.unfinished().1 > MAX_UNFINISHED_BYTES {
            self.state.held.take(u64::MAX, &mut self.state.assembler, &mut self.store, |_| {})?;
        }
        Ok(())
    }

    /// Writes the finished traces, and provisionally those that arrived by `overdue`.
    pub fn write(
        &mut self,
        overdue: u64,
        kept: &mut impl FnMut(&Tree),
        mut shown: impl FnMut(&Tree),
    ) -> Result<()> {
        self.drained |= overdue == u64::MAX;
        self.state.held.tidy(self.caps.bytes / 2, &mut self.state.assembler, &mut self.store);
        let withdrawn = self.state.assembler.withdraw(overdue);
        if !withdrawn.is_empty() {
            self.store.add(&mut self.rows, None)?;
            self.store.withdraw(&withdrawn)?;
        }
        self.finish(kept)?;
        let mut group = 0;
        while self.state.held.wake_waiting(&mut group, &mut self.state.assembler, &mut self.store) {
            self.finish(kept)?;
        }
        self.store.add(&mut self.rows, None)?;
        self.state.held.take(overdue, &mut self.state.assembler, &mut self.store, &mut shown)
    }

    pub fn publish(&mut self) -> Result<()> {
        self.store.publish(self.state.assembler.now_ns())
    }

    /// Publishes what `write` wrote, and makes it durable with all that is still unfinished.
    pub fn checkpoint(&mut self) -> Result<()> {
        self.store.compact();
        // A host whose clock is far ahead must not age the store, nor must a pause in tracing.
        let wall =
            SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as i64);
        let dropped = self.store.enforce_caps(self.state.assembler.now_ns().min(wall));
        let abandoned = std::mem::take(&mut self.state.held.abandoned);
        for (cause, traces) in [("store_cap", dropped), ("stopped_waiting", abandoned)] {
            if traces > 0 {
                self.loss(cause, "").traces += traces;
            }
        }

        let clocks =
            self.state.assembler.clocks().into_iter().map(|(host, clock)| (host.into(), clock));
        let current = Current {
            host_facts: self.state.host_facts.clone(),
            clocks: clocks.collect(),
            losses: self.losses(),
        };
        if self.current.as_ref() != Some(&current) {
            self.store.set_current(&current)?;
            self.current = Some(current);
        }
        self.publish()?;
        self.store.checkpoint(&postcard::to_stdvec(&self.state)?)
    }
}
