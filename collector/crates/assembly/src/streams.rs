//! The processes that record.

use blkkin_batch::Batch;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::sequence::Sequence;

/// After this long without a batch, a stream's place may go to a new one.
const FORGET_NS: i64 = 7 * 24 * 3600 * 1_000_000_000;
const MAX_NAME: usize = 255;

/// One process's output from a start of recording to the next stop.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stream {
    pub id: u64,
    pub host: String,
    pub service: String,
    /// The same for all streams of a host.
    pub(crate) host_number: u32,
    pub(crate) boot: u64,
    pub(crate) sequence: Sequence,
    /// The latest wall time in its batches.
    pub(crate) seen_ns: i64,
    pub(crate) dropped: u64,
    /// What it had dropped before this store's time.
    pub(crate) dropped_before: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Streams {
    pub all: Vec<Stream>,
    pub hosts: Vec<String>,
    places: HashMap<u64, u32>,
}

fn bounded(name: &str) -> String {
    name.chars().take(MAX_NAME).collect()
}

impl Streams {
    pub fn get(&self, place: u32) -> &Stream {
        &self.all[place as usize]
    }

    pub fn has(&self, batch: &Batch) -> bool {
        let place = self.places.get(&batch.stream);
        place.is_some_and(|&place| self.get(place).sequence.has(batch.sequence))
    }

    /// Notes a batch that it does not have, and returns its stream's place.
    pub fn add(&mut self, batch: &Batch, flushed: Option<i64>) -> u32 {
        let place = self.places.get(&batch.stream).copied().unwrap_or_else(|| self.open(batch));
        let stream = &mut self.all[place as usize];
        let anchor = batch.anchor_ns as i64;
        stream.sequence.add(batch.sequence, anchor, flushed, batch.is_last());
        let wall = batch.anchor_wall_ns as i64 + flushed.map_or(0, |flushed| flushed - anchor);
        stream.seen_ns = stream.seen_ns.max(wall);
        stream.dropped = stream.dropped.max(batch.dropped);
        place
    }

    /// Takes over a stream from another store, without what it lost there.
    pub fn adopt(&mut self, other: &Stream) {
        let place = self.places.get(&other.id).map(|&place| place as usize);
        let own = place.map(|place| &self.all[place]);
        if own.is_some_and(|own| own.sequence.newest() >= other.sequence.newest()) {
            return;
        }
        let lost = own.map_or(0, |own| own.dropped - own.dropped_before);
        let mut sequence = own.map(|own| own.sequence.clone()).unwrap_or_default();
        sequence.skip_to(&other.sequence);
        let stream = Stream {
            host_number: self.host_number(&other.host),
            sequence,
            dropped_before: other.dropped.saturating_sub(lost),
            ..other.clone()
        };
        self.put(place.unwrap_or(self.all.len()), stream);
    }

    fn host_number(&mut self, host: &str) -> u32 {
        self.hosts.iter().position(|known| known == host).unwrap_or_else(|| {
            self.hosts.push(host.into());
            self.hosts.len() - 1
        }) as u32
    }

    fn open(&mut self, batch: &Batch) -> u32 {
        let host = bounded(&batch.host);
        let host_number = self.host_number(&host);
        let stream = Stream {
            id: batch.stream,
            host,
            service: bounded(&batch.service),
            host_number,
            boot: batch.boot,
            sequence: Sequence::default(),
            seen_ns: 0,
            dropped: 0,
            dropped_before: 0,
        };
        let forgotten = self.all.iter().position(|old| {
            // Host time is never stepped. Across a reboot, only the wall clock is left.
            let silent = match old.boot == batch.boot {
                true => batch.anchor_ns as i64 - old.sequence.newest(),
                false => batch.anchor_wall_ns as i64 - old.seen_ns,
            };
            old.host_number == host_number && silent > FORGET_NS
        });
        self.put(forgotten.unwrap_or(self.all.len()), stream)
    }

    fn put(&mut self, place: usize, stream: Stream) -> u32 {
        let id = stream.id;
        match self.all.get_mut(place) {
            Some(old) => _ = self.places.remove(&std::mem::replace(old, stream).id),
            None => self.all.push(stream),
        }
        self.places.insert(id, place as u32);
        place as u32
    }
}
