//! What is kept of finished traces, so that parts that come later can join them.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::pending::Pending;

/// The records that are kept, for ordinary traces and again for those shared with other tracers.
const KEPT_BYTES: usize = 64 << 20;
/// The memory that is kept for new traces, in all and for each.
const SPARE_BYTES: usize = 32 << 20;
const SPARE_TRACE_BYTES: usize = 64 << 10;

/// Knows the last `N` ids that it was given, and at most twice as many.
#[derive(Default)]
pub struct Remembered<V, const N: usize>([HashMap<u64, V>; 2]);

impl<V, const N: usize> Remembered<V, N> {
    pub fn insert(&mut self, id: u64, value: V) {
        if self.0[0].len() >= N {
            self.0.swap(0, 1);
            self.0[0].clear();
        }
        self.0[0].insert(id, value);
    }

    pub fn get(&self, id: u64) -> Option<&V> {
        self.0.iter().find_map(|generation| generation.get(&id))
    }
}

/// Traces in the order in which they were finished.
#[derive(Default)]
struct Queue {
    traces: VecDeque<Option<Pending>>,
    /// Counted from the first trace that it ever had.
    places: HashMap<u64, usize>,
    gone: usize,
    bytes: usize,
}

impl Queue {
    fn push(&mut self, trace: Pending) {
        self.places.insert(trace.id, self.gone + self.traces.len());
        self.bytes += trace.size() + size_of::<Pending>();
        self.traces.push_back(Some(trace));
    }

    fn take(&mut self, id: u64) -> Option<Pending> {
        let trace = self.traces[self.places.remove(&id)? - self.gone].take()?;
        self.bytes -= trace.size();
        Some(trace)
    }

    /// The oldest trace, while there are too many.
    fn excess(&mut self) -> Option<Pending> {
        while self.bytes > KEPT_BYTES {
            let id = self.traces.front()?.as_ref().map(|trace| trace.id);
            let oldest = id.and_then(|id| self.take(id));
            self.traces.pop_front();
            self.gone += 1;
            self.bytes -= size_of::<Pending>();
            if oldest.is_some() {
                return oldest;
            }
        }
        None
    }
}

/// Why a trace takes no more records.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Closed {
    /// It is stored as it was.
    #[default]
    Stored,
    /// It was neither sampled nor notable, so nobody misses its records.
    Unwanted,
}

#[derive(Default)]
pub(crate) struct Finished {
    /// Shared traces are few and mostly come in parts, so the others do not push them out.
    queues: [Queue; 2],
    closed: Remembered<Closed, 200_000>,
    spare: Vec<Pending>,
    spare_bytes: usize,
}

impl Finished {
    pub fn add(&mut self, trace: Pending, shared: bool) {
        if trace.stored.is_none() && !shared {
            return self.retire(trace);
        }
        self.queues[usize::from(shared)].push(trace);
        while let Some(oldest) = self.queues[usize::from(shared)].excess() {
            self.retire(oldest);
        }
    }

    pub fn close(&mut self, id: u64, why: Closed) {
        self.closed.insert(id, why);
    }

    fn retire(&mut self, trace: Pending) {
        self.close(trace.id, trace.stored.map_or(Closed::Unwanted, |_| Closed::Stored));
        let size = trace.size();
        if size <= SPARE_TRACE_BYTES && self.spare_bytes + size <= SPARE_BYTES {
            self.spare_bytes += size;
            self.spare.push(trace);
        }
    }

    /// The trace with all that is known of it, which for a new one is nothing.
    pub fn open(&mut self, id: u64) -> Result<Pending, Closed> {
        if let Some(trace) = self.queues.iter_mut().find_map(|queue| queue.take(id)) {
            return Ok(trace);
        }
        if let Some(&why) = self.closed.get(id) {
            return Err(why);
        }
        let spare = self.spare.pop().inspect(|spare| self.spare_bytes -= spare.size());
        let mut trace = spare.unwrap_or_default();
        trace.reset(id);
        Ok(trace)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(id: u64) -> Pending {
        let mut trace = Pending::default();
        trace.reset(id);
        (trace.bytes, trace.stored) = (Vec::with_capacity(KEPT_BYTES / 4), Some(0));
        trace
    }

    #[test]
    fn the_oldest_traces_of_each_kind_are_closed_first() {
        let mut finished = Finished::default();
        finished.add(stored(100), true);
        (1..=3).for_each(|id| finished.add(stored(id), false));
        let reopened = finished.open(1).ok().unwrap();
        finished.add(reopened, false);
        (4..=5).for_each(|id| finished.add(stored(id), false));
        let open =
            [1, 2, 3, 4, 5, 100].map(|id| finished.open(id).is_ok_and(|t| t.stored.is_some()));
        assert_eq!(open, [true, false, false, true, true, true]);
        assert!(finished.open(2).err() == Some(Closed::Stored));
    }
}
