//! The records in a batch, as `docs/recording-format.md` defines them.

use std::borrow::Cow;
use std::fmt;

use blkkin_batch::{Batch, Word};
use serde::{Deserialize, Serialize};

pub const BUCKETS: usize = 24;
pub(crate) const FORMAT: u32 = 1;
const MAX_TEXT: usize = 512;
/// No real clock gets this far, and sums of times below it cannot overflow.
const MAX_HOST_NS: u64 = 1 << 60;
const MAX_WALL_NS: u64 = 1 << 62;

const OPERATIONS: [&str; 9] = [
    "other",
    "read",
    "write",
    "flush",
    "discard",
    "write_zeroes",
    "write_same",
    "compare_and_write",
    "block_status",
];

/// The types of record.
pub(crate) mod code {
    pub const CLOCK: u64 = 0;
    pub const ROOT: u64 = 1;
    pub const BEGIN: u64 = 2;
    pub const NEXT: u64 = 3;
    pub const END: u64 = 4;
    pub const MARK: u64 = 5;
    pub const VALUE: u64 = 6;
    pub const WIDE_VALUE: u64 = 7;
    pub const TEXT: u64 = 8;
    pub const LINK: u64 = 9;
    pub const REQUEST: u64 = 10;
    pub const COUNTERS: u64 = 11;
    pub const HAS_TRACE: u64 = 1 << 4;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Corrupt {
    #[error("a batch has recording format {0}; this collector reads format {FORMAT}")]
    Format(u32),
    #[error("a batch ends within a record")]
    Truncated,
    #[error("a batch holds a record of unknown type {0}")]
    Type(u64),
    #[error("a batch holds a text that is too long")]
    Text,
    #[error("a batch holds an impossible time")]
    Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Kind {
    Root,
    /// `other` is the parent.
    Begin,
    /// `other` is the span that ends.
    Next,
    End,
    Mark,
    /// `other` is the value.
    Value,
    /// Another trace links to the span. This is not recorded, but derived from the link.
    Target,
    // For these, `other` locates their bytes.
    Text,
    Link,
    Request,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub span: u64,
    pub other: u64,
    /// Host time.
    pub time: i64,
    pub number: u16,
    /// Which of its trace's parts it belongs to.
    pub part: u16,
    pub kind: Kind,
}

impl Record {
    pub fn has_bytes(&self) -> bool {
        self.kind >= Kind::Text
    }

    pub fn bytes<'a>(&self, all: &'a [u8]) -> &'a [u8] {
        &all[(self.other >> 16) as usize..][..usize::from(self.other as u16)]
    }

    pub fn locate(offset: usize, length: usize) -> u64 {
        (offset as u64) << 16 | length as u64
    }
}

/// The little-endian word at `index`.
pub(crate) fn word(bytes: &[u8], index: usize) -> u64 {
    u64::from_le_bytes(bytes.as_chunks().0[index])
}

fn operation(number: u16) -> &'static str {
    OPERATIONS.get(usize::from(number)).unwrap_or(&OPERATIONS[0])
}

/// The VM, the disk and the volume.
fn names(bytes: &[u8]) -> [Cow<'_, str>; 3] {
    let mut names = bytes.splitn(3, |&byte| byte == 0);
    std::array::from_fn(|_| String::from_utf8_lossy(names.next().unwrap_or_default()))
}

#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub op: &'static str,
    pub offset: u64,
    pub bytes: u64,
    pub weight: u64,
    names: &'a [u8],
}

impl<'a> Request<'a> {
    pub(crate) fn new(number: u16, bytes: &'a [u8]) -> Self {
        let [offset, length, weight] = [0, 1, 2].map(|index| word(bytes, index));
        Self { op: operation(number), offset, bytes: length, weight, names: &bytes[24..] }
    }

    /// The VM, the disk and the volume.
    pub fn names(&self) -> [Cow<'a, str>; 3] {
        names(self.names)
    }
}

/// A root's running totals for one volume and operation.
#[derive(Clone, Debug)]
pub struct Counters {
    pub time_ns: i64,
    pub op: &'static str,
    /// The VM, the disk and the volume.
    pub names: [String; 3],
    pub volume_id: u64,
    /// Requests, errors, bytes, total latency, and then the buckets.
    pub totals: [u64; 4 + BUCKETS],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value<'a> {
    Integer(i64),
    Entity(i64),
    Pg(i64),
    Text(&'a [u8]),
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Integer(value) => write!(out, "{value}"),
            Self::Text(bytes) => out.write_str(&String::from_utf8_lossy(bytes)),
            Self::Entity(value) => {
                out.write_str(match value & 0xff {
                    1 => "mon",
                    2 => "mds",
                    4 => "osd",
                    8 => "client",
                    16 => "mgr",
                    _ => "unknown",
                })?;
                if value < 0 { Ok(()) } else { write!(out, ".{}", value >> 8) }
            }
            Self::Pg(value) => {
                write!(out, "{}.{:x}", value >> 40, value as u32)?;
                match (value >> 32) as u8 {
                    0 => Ok(()),
                    shard => write!(out, "s{}", shard - 1),
                }
            }
        }
    }
}

/// The content of one batch. It is decoded whole before any of it is used.
#[derive(Default)]
pub(crate) struct Decoded {
    /// Their bytes lie in the batch's words.
    pub records: Vec<Record>,
    /// Consecutive records of one trace: its id, and the index after the last of them.
    pub runs: Vec<(u64, usize)>,
    /// With host times.
    pub counters: Vec<Counters>,
    /// In a heartbeat, the host time before which every record has been sent.
    pub flushed: Option<i64>,
}

fn host_time(batch: &Batch, tick: u64) -> Result<i64, Corrupt> {
    let ticks = i128::from(tick.wrapping_sub(batch.anchor_tick) as i64);
    let time = i128::from(batch.anchor_ns) + ((ticks * i128::from(batch.tick_scale)) >> 32);
    if time.unsigned_abs() < MAX_HOST_NS.into() { Ok(time as i64) } else { Err(Corrupt::Time) }
}

struct Words<'a> {
    all: &'a [Word],
    at: usize,
}

impl Words<'_> {
    fn next(&mut self) -> Result<u64, Corrupt> {
        let word = self.all.get(self.at).ok_or(Corrupt::Truncated)?;
        self.at += 1;
        Ok(u64::from_le_bytes(*word))
    }

    /// Passes `words` words and a text, and locates them.
    fn skip(&mut self, words: usize, text: u32) -> Result<u64, Corrupt> {
        if text as usize > MAX_TEXT {
            return Err(Corrupt::Text);
        }
        let (start, length) = (self.at, words * 8 + text as usize);
        self.at += length.div_ceil(8);
        if self.at > self.all.len() {
            return Err(Corrupt::Truncated);
        }
        Ok(Record::locate(start * 8, length))
    }
}

impl Decoded {
    pub fn decode(&mut self, batch: &Batch) -> Result<(), Corrupt> {
        self.records.clear();
        self.runs.clear();
        self.counters.clear();
        if batch.format != FORMAT {
            return Err(Corrupt::Format(batch.format));
        }
        if batch.anchor_ns >= MAX_HOST_NS || batch.anchor_wall_ns >= MAX_WALL_NS {
            return Err(Corrupt::Time);
        }
        self.flushed =
            batch.is_heartbeat().then(|| host_time(batch, batch.flushed_tick)).transpose()?;

        let mut words = Words { all: batch.words, at: 0 };
        let (mut next_span, mut trace, mut tick) =
            (batch.first_span, batch.first_trace, batch.first_tick);
        while words.at < words.all.len() {
            let head = words.next()?;
            if head & code::HAS_TRACE != 0 {
                self.end_run(trace);
                trace = words.next()?;
            }
            let mut span = match (head >> 16) as u16 {
                0 => words.next()?,
                back => next_span.wrapping_sub(back.into()),
            };
            let (code, number, payload) = (head & 15, head as u16 >> 5, (head >> 32) as u32);
            if (code::ROOT..=code::MARK).contains(&code) {
                tick = tick.wrapping_add_signed((payload as i32).into());
            }
            let (kind, other) = match code {
                code::CLOCK => {
                    tick = words.next()?;
                    continue;
                }
                code::ROOT => (Kind::Root, 0),
                code::BEGIN => (Kind::Begin, span),
                code::NEXT => (Kind::Next, span),
                code::END => (Kind::End, 0),
                code::MARK => (Kind::Mark, 0),
                code::VALUE => (Kind::Value, payload.into()),
                code::WIDE_VALUE => (Kind::Value, words.next()?),
                code::TEXT => (Kind::Text, words.skip(0, payload)?),
                code::LINK => (Kind::Link, words.skip(2, 0)?),
                code::REQUEST => (Kind::Request, words.skip(3, payload)?),
                code::COUNTERS => {
                    let start = words.at;
                    words.skip(5 + BUCKETS, payload)?;
                    let (numbers, text) =
                        words.all[start..].as_flattened().split_at((5 + BUCKETS) * 8);
                    self.counters.push(Counters {
                        time_ns: self.flushed.unwrap_or(batch.anchor_ns as i64),
                        op: operation(number),
                        names: names(&text[..payload as usize]).map(Cow::into_owned),
                        volume_id: word(numbers, 0),
                        totals: std::array::from_fn(|index| word(numbers, index + 1)),
                    });
                    continue;
                }
                _ => return Err(Corrupt::Type(code)),
            };
            if kind <= Kind::Next {
                span = next_span;
                next_span = next_span.wrapping_add(1);
            }
            let time = host_time(batch, tick)?;
            self.records.push(Record { span, other, time, number, part: 0, kind });
        }
        self.end_run(trace);
        Ok(())
    }

    fn end_run(&mut self, trace: u64) {
        if self.records.len() > self.runs.last().map_or(0, |run| run.1) {
            self.runs.push((trace, self.records.len()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(words: &[u64]) -> Result<Decoded, Corrupt> {
        let words: Vec<Word> = words.iter().map(|word| word.to_le_bytes()).collect();
        let batch = Batch {
            format: 1,
            anchor_tick: 1000,
            anchor_ns: 5000,
            tick_scale: 1 << 31,
            first_span: u64::MAX,
            first_trace: 7,
            first_tick: 900,
            words: &words,
            ..Batch::default()
        };
        let mut decoded = Decoded::default();
        decoded.decode(&batch).map(|()| decoded)
    }

    #[test]
    fn words_decode_as_the_format_says() {
        let decoded = decode(&[
            0x0000_0014_0001_0c81, // root of stage 100, 20 ticks on
            0xffff_fff6_0001_0ca2, // its child of stage 101, 10 ticks back
            0x0000_0000_0001_0000, // clock
            3000,
            0x0000_0002_0000_0014, // the end of span 42 of trace 8
            8,
            42,
        ])
        .unwrap();
        let records: Vec<_> =
            decoded.records.iter().map(|r| (r.kind, r.number, r.span, r.other, r.time)).collect();
        assert_eq!(
            records,
            [
                (Kind::Root, 100, u64::MAX, 0, 4960),
                (Kind::Begin, 101, 0, u64::MAX, 4955),
                (Kind::End, 0, 42, 0, 6001)
            ]
        );
        assert_eq!(decoded.runs, [(7, 2), (8, 3)]);
    }

    #[test]
    fn damage_is_named() {
        assert_eq!(decode(&[0x1_000f]).err(), Some(Corrupt::Type(15)));
        assert_eq!(decode(&[0x9_0001_0008, 0]).err(), Some(Corrupt::Truncated));
        assert_eq!(decode(&[0x201_0001_0008]).err(), Some(Corrupt::Text));
        assert_eq!(decode(&[0x1_0000, 1 << 62, 0x1_0004]).err(), Some(Corrupt::Time));
    }

    #[test]
    fn values_are_shown_as_ceph_shows_them() {
        let values = [
            Value::Entity(2 * 256 + 4),
            Value::Entity(-256 + 1),
            Value::Pg(2 << 40 | 0x1f),
            Value::Pg(2 << 40 | 1 << 32 | 0x1f),
            Value::Text(b"a\xff"),
        ];
        assert_eq!(values.map(|v| v.to_string()), ["osd.2", "mon", "2.1f", "2.1fs0", "a\u{fffd}"]);
    }
}
