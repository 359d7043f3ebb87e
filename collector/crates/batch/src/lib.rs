//! One `blkkin:batch` event, as `docs/recording-format.md` describes it, and the encoding that
//! carries it in the spool and on the wire.

use std::borrow::Cow;

mod encoding;

pub use encoding::{Batches, Error, MAX_ENCODED, decode_all};

/// A little-endian word of a record. It is bytes because no input aligns it.
pub type Word = [u8; 8];

/// Borrows from the buffer that it was read from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Batch<'a> {
    /// Of the records. A reader of `words` must check it.
    pub format: u32,
    pub flags: u32,
    pub stream: u64,
    pub sequence: u64,
    pub boot: u64,
    pub pid: u32,
    pub host: Cow<'a, str>,
    pub service: Cow<'a, str>,
    pub anchor_tick: u64,
    pub anchor_ns: u64,
    pub anchor_wall_ns: u64,
    pub tick_scale: u64,
    pub flushed_tick: u64,
    pub dropped: u64,
    pub first_span: u64,
    pub first_trace: u64,
    pub first_tick: u64,
    pub names: Cow<'a, str>,
    pub words: &'a [Word],
}

impl Batch<'_> {
    pub const HEARTBEAT: u32 = 1;
    pub const LAST: u32 = 2;

    pub fn is_heartbeat(&self) -> bool {
        self.flags & Self::HEARTBEAT != 0
    }

    pub fn is_last(&self) -> bool {
        self.flags & Self::LAST != 0
    }
}
