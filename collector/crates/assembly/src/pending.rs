//! The records of one trace, as they arrive.

use serde::{Deserialize, Serialize};

use crate::record::{Kind, Record};
use crate::streams::Streams;

/// Past these, a trace takes no more records.
const MAX_RECORDS: usize = 1 << 18;
const MAX_PARTS: usize = 1 << 10;

/// One stream's share of a trace. Times are its host's.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Part {
    pub stream: u32,
    pub first: i64,
    pub last: i64,
    /// What turns host time into the host's wall time: the least that any of its batches gave.
    pub to_wall: i64,
    /// The root's end, once the trace has been examined.
    pub until: i64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Pending {
    pub id: u64,
    pub(crate) records: Vec<Record>,
    pub(crate) bytes: Vec<u8>,
    pub(crate) parts: Vec<Part>,
    /// Begins less ends.
    open: i32,
    /// The root's start on its host's wall clock.
    pub(crate) start: Option<i64>,
    pub(crate) truncated: bool,
    /// It lacked something when it was last examined, and has had no record since.
    pub(crate) lacking: bool,
    /// The start of the rows that the store has of it, from before its latest records came.
    pub(crate) stored: Option<i64>,
    /// It has been finished and kept before.
    pub(crate) repeated: bool,
    /// When its first record arrived, on the caller's clock.
    #[serde(skip)]
    pub(crate) arrived: u64,
}

impl Pending {
    /// Makes it an empty trace, keeping its memory.
    pub(crate) fn reset(&mut self, id: u64) {
        self.records.clear();
        self.bytes.clear();
        self.parts.clear();
        (self.id, self.open, self.start, self.stored) = (id, 0, None, None);
        (self.truncated, self.lacking, self.repeated) = (false, false, false);
    }

    pub fn record_count(&self) -> usize {
        self.records.len()
    }

    /// The bytes of memory that it holds.
    pub(crate) fn size(&self) -> usize {
        size_of::<Self>() + self.records.capacity() * size_of::<Record>() + self.bytes.capacity()
    }

    /// Adds records of one stream, whose bytes lie in `bytes`. Returns whether there was room.
    pub(crate) fn add(
        &mut self,
        stream: u32,
        to_wall: i64,
        records: &[Record],
        bytes: &[u8],
    ) -> bool {
        let number = self.parts.iter().position(|part| part.stream == stream);
        let number = number.unwrap_or(self.parts.len());
        if number >= MAX_PARTS || self.records.len() + records.len() > MAX_RECORDS {
            self.truncated = true;
            return false;
        }
        if number == self.parts.len() {
            let (first, last) = (i64::MAX, i64::MIN);
            self.parts.push(Part { stream, first, last, to_wall, until: last });
        }
        let (mut part, mut open) = (self.parts[number], self.open);
        part.to_wall = part.to_wall.min(to_wall);
        self.lacking = false;
        let known = self.records.len();
        self.records.extend_from_slice(records);
        for record in &mut self.records[known..] {
            record.part = number as u16;
            open += i32::from(record.kind <= Kind::Begin) - i32::from(record.kind == Kind::End);
            if record.kind <= Kind::Mark {
                part.first = part.first.min(record.time);
                part.last = part.last.max(record.time);
            }
            if record.kind == Kind::Root {
                self.start = Some(record.time + to_wall);
            } else if record.has_bytes() {
                let own = record.bytes(bytes);
                record.other = Record::locate(self.bytes.len(), own.len());
                self.bytes.extend_from_slice(own);
            }
        }
        (self.parts[number], self.open) = (part, open);
        true
    }

    /// Takes the records of another piece of the same trace.
    pub(crate) fn merge(&mut self, other: &Pending) {
        for run in other.records.chunk_by(|a, b| a.part == b.part) {
            let part = other.parts[usize::from(run[0].part)];
            self.add(part.stream, part.to_wall, run, &other.bytes);
        }
        self.truncated |= other.truncated;
    }

    /// The first part whose stream may hold more records of this trace.
    pub(crate) fn uncovered(&self, streams: &Streams) -> Option<&Part> {
        self.parts.iter().filter(|part| part.first <= part.last).find(|part| {
            !streams.get(part.stream).sequence.covers(part.first, part.last.max(part.until))
        })
    }

    /// A quick test that spares building the tree of a trace that cannot be finished.
    pub(crate) fn may_be_finished(&self, streams: &Streams) -> bool {
        self.open <= 0 && self.start.is_some() && !self.lacking && self.uncovered(streams).is_none()
    }
}
