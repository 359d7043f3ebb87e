//! Sorts records by trace, and tells when a trace is finished.

use std::collections::hash_map::Entry;

use blkkin_batch::Batch;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::catalogue::Catalogue;
use crate::clocks::{Clocks, HostClock};
use crate::finished::{Closed, Finished};
use crate::pending::Pending;
use crate::record::{self, Corrupt, Counters, Decoded, Kind, Record};
use crate::streams::{Stream, Streams};
use crate::tree::{Builder, State, Tree};

/// Trace data that is missing.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Loss {
    pub cause: String,
    pub host: String,
    pub service: String,
    pub time_ns: i64,
    pub batches: u64,
    pub records: u64,
    pub traces: u64,
}

/// A change in a stream that would change an unfinished trace's state without bringing it a record.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Wait {
    Covered { stream: u32, from: i64, to: i64 },
    Unbroken { stream: u32, from: i64, was: bool },
}

#[derive(Default)]
struct Scratch {
    decoded: Decoded,
    builder: Builder,
    new: Vec<u64>,
    finished: Finished,
}

/// Serializing it saves all that it has taken and not yet given out.
#[derive(Default, Serialize, Deserialize)]
pub struct Assembler {
    catalogue: Catalogue,
    streams: Streams,
    clocks: Clocks,
    traces: HashMap<u64, Pending>,
    /// Records for which their trace had no room, or that came too late to join it, by stream.
    refused: HashMap<u32, u64>,
    #[serde(skip)]
    scratch: Scratch,
}

impl Assembler {
    /// Takes a batch, unless it has had it before. A corrupt one changes nothing.
    ///
    /// `arrived` is the time on any clock of the caller's. `counted` is given the roots' counters.
    /// Returns the traces that it was not assembling before.
    pub fn ingest(
        &mut self,
        batch: &Batch,
        arrived: u64,
        mut counted: impl FnMut(&Stream, &Counters),
    ) -> Result<&[u64], Corrupt> {
        self.scratch.new.clear();
        if self.streams.has(batch) {
            return Ok(&[]);
        }
        self.scratch.decoded.decode(batch)?;
        let mut decoded = std::mem::take(&mut self.scratch.decoded);
        self.catalogue.learn(&batch.names);
        let stream = self.streams.add(batch, decoded.flushed);
        let to_wall = batch.anchor_wall_ns as i64 - batch.anchor_ns as i64;
        let bytes = batch.words.as_flattened();

        let mut start = 0;
        for &(id, end) in &decoded.runs {
            let records = &decoded.records[std::mem::replace(&mut start, end)..end];
            let taken =
                self.trace(id, arrived).map(|trace| trace.add(stream, to_wall, records, bytes));
            if matches!(taken, Ok(false) | Err(Closed::Stored)) {
                *self.refused.entry(stream).or_default() += records.len() as u64;
            }
        }
        for link in decoded.records.iter().filter(|record| record.kind == Kind::Link) {
            let [id, span] = [0, 1].map(|index| record::word(link.bytes(bytes), index));
            if let Ok(target) = self.trace(id, arrived) {
                target.add(stream, to_wall, &[Record { span, kind: Kind::Target, ..*link }], &[]);
            }
        }
        let stream = self.streams.get(stream);
        for counters in &mut decoded.counters {
            counters.time_ns += to_wall - self.clocks.offset(stream.host_number);
            counted(stream, counters);
        }
        self.scratch.decoded = decoded;
        Ok(&self.scratch.new)
    }

    fn trace(&mut self, id: u64, arrived: u64) -> Result<&mut Pending, Closed> {
        match self.traces.entry(id) {
            Entry::Occupied(entry) => Ok(entry.into_mut()),
            Entry::Vacant(entry) => {
                let trace = entry.insert(self.scratch.finished.open(id)?);
                trace.arrived = arrived;
                self.scratch.new.push(id);
                Ok(trace)
            }
        }
    }

    /// Gives out the traces that lack no record, by their start. One that gets more records is
    /// given out again, once `withdraw` has named it.
    pub fn finish(&mut self, mut take: impl FnMut(&Tree)) {
        let ready =
            |trace: &&Pending| trace.stored.is_none() && trace.may_be_finished(&self.streams);
        let candidates = self.traces.values().filter(ready);
        let mut candidates: Vec<_> = candidates.map(|trace| (trace.start, trace.id)).collect();
        candidates.sort_unstable();
        for (_, id) in candidates {
            let Some(mut trace) = self.traces.remove(&id) else { continue };
            let (tree, _) = self.examine(&mut trace);
            if !tree.state.is_whole() || tree.built.running {
                self.traces.insert(id, trace);
                continue;
            }
            take(&tree);
            let (stored, shared) = (tree.is_kept().then(|| tree.start()), tree.is_shared());
            trace.stored = stored;
            trace.repeated |= stored.is_some();
            self.scratch.finished.add(trace, shared);
        }
    }

    /// The ids and former starts of finished traces that have had more records, and are ready again
    /// or `overdue`. The caller drops their rows, and then gets them from `finish` or
    /// `take_unfinished`.
    pub fn withdraw(&mut self, overdue: u64) -> Vec<(u64, i64)> {
        let mut withdrawn = Vec::new();
        for trace in self.traces.values_mut() {
            if let Some(start) = trace.stored
                && (trace.arrived <= overdue || trace.may_be_finished(&self.streams))
            {
                withdrawn.push((trace.id, start));
                (trace.stored, trace.arrived) = (None, 0);
            }
        }
        withdrawn
    }

    /// From now on, records of this trace are refused and counted.
    pub fn close(&mut self, id: u64) {
        self.scratch.finished.close(id, Closed::Stored);
    }

    /// Builds a trace as far as its records go.
    pub fn examine<'a>(&'a mut self, trace: &'a mut Pending) -> (Tree<'a>, Option<Wait>) {
        let built = &mut self.scratch.builder;
        built.build(trace, &self.streams, &self.catalogue, &mut self.clocks);
        trace.lacking = built.lacking || built.running;
        let (state, wait) = match built.spans.get(built.root as usize) {
            None => (State::Incomplete, None),
            Some(root) if root.duration().is_none() => {
                let part = trace.parts[usize::from(root.part)];
                let was = self.streams.get(part.stream).sequence.unbroken_since(part.first);
                let wait = Wait::Unbroken { stream: part.stream, from: part.first, was };
                (if was { State::InFlight } else { State::Incomplete }, Some(wait))
            }
            Some(_) if built.lacking => (State::Incomplete, None),
            Some(root) => {
                for (number, part) in (0..).zip(&mut trace.parts) {
                    part.until = root.end - built.timing.shift(number);
                }
                match trace.uncovered(&self.streams) {
                    Some(part) => {
                        let (stream, from, to) =
                            (part.stream, part.first, part.last.max(part.until));
                        (State::Incomplete, Some(Wait::Covered { stream, from, to }))
                    }
                    None => (if built.cut { State::Cut } else { State::Complete }, None),
                }
            }
        };
        let (catalogue, streams) = (&self.catalogue, &self.streams);
        (Tree { id: trace.id, state, catalogue, built, pending: trace, streams }, wait)
    }

    pub fn is_over(&self, wait: &Wait) -> bool {
        let sequence = |stream| &self.streams.get(stream).sequence;
        match *wait {
            Wait::Covered { stream, from, to } => sequence(stream).covers(from, to),
            Wait::Unbroken { stream, from, was } => sequence(stream).unbroken_since(from) != was,
        }
    }

    /// Hands over the unfinished traces whose first record arrived by `time`, by their start.
    pub fn take_unfinished(&mut self, time: u64) -> Vec<Pending> {
        let taken =
            self.traces.extract_if(|_, trace| trace.arrived <= time && trace.stored.is_none());
        let mut taken: Vec<_> = taken.map(|(_, trace)| trace).collect();
        taken.sort_unstable_by_key(|trace| (trace.start, trace.id));
        taken
    }

    /// Takes back what `take_unfinished` gave. Its next call gives it again, if still unfinished.
    pub fn restore(&mut self, mut trace: Pending) {
        if let Some(newer) = self.traces.remove(&trace.id) {
            trace.merge(&newer);
        }
        trace.arrived = 0;
        self.traces.insert(trace.id, trace);
    }

    /// How many traces are unfinished, and the bytes that they hold.
    pub fn unfinished(&self) -> (usize, usize) {
        (self.traces.len(), self.traces.values().map(Pending::size).sum())
    }

    /// What the streams have lost. Unless `all`, batches that may be on their way do not count.
    pub fn losses(&self, all: bool) -> Vec<Loss> {
        let mut losses = Vec::new();
        for (place, stream) in (0..).zip(&self.streams.all) {
            let causes = [
                ("missing_batches", stream.sequence.missing(all), 0),
                ("buffer_full", 0, stream.dropped - stream.dropped_before),
                ("refused_records", 0, self.refused.get(&place).copied().unwrap_or(0)),
            ];
            for (cause, batches, records) in causes.into_iter().filter(|c| c.1 > 0 || c.2 > 0) {
                let (host, service) = (stream.host.clone(), stream.service.clone());
                let (cause, time_ns) = (cause.into(), self.seen_ns(stream));
                losses.push(Loss { cause, host, service, time_ns, batches, records, traces: 0 });
            }
        }
        losses
    }

    fn seen_ns(&self, stream: &Stream) -> i64 {
        stream.seen_ns - self.clocks.offset(stream.host_number)
    }

    /// The latest time up to which any process has reported.
    pub fn now_ns(&self) -> i64 {
        self.streams.all.iter().map(|stream| self.seen_ns(stream)).max().unwrap_or(0)
    }

    /// Call it about once a second.
    pub fn refresh_clocks(&mut self) {
        self.clocks.refresh();
    }

    /// The hosts that have exchanged messages, by name.
    pub fn clocks(&self) -> Vec<(&str, HostClock)> {
        let hosts = (0..).zip(&self.streams.hosts);
        let mut clocks: Vec<_> = hosts
            .filter_map(|(number, name)| Some((name.as_str(), self.clocks.host(number)?)))
            .collect();
        clocks.sort_unstable_by_key(|clock| clock.0);
        clocks
    }

    /// Goes on from where the assembler of another store stopped: what that one took is not taken
    /// again, and is not missed.
    pub fn succeed(&mut self, other: &Assembler) {
        self.catalogue.learn(&String::from(other.catalogue.clone()));
        if self.streams.all.is_empty() {
            self.clocks = other.clocks.clone();
            self.streams.hosts.clone_from(&other.streams.hosts);
        }
        other.streams.all.iter().for_each(|stream| self.streams.adopt(stream));
    }
}
