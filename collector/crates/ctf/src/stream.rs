//! One stream's packets, in order, across the files of relayd's ring.
//!
//! relayd reuses file names, so a file is known by its first packet's number. No file is kept
//! open: a large host has hundreds of streams.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Bound::{Excluded, Unbounded};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::{Damage, Error, Head, Metadata};

/// LTTng pads packets to whole pages.
const PAGE: u64 = 4096;
const HEAD_BYTES: usize = 512;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    /// The number of the file's first packet.
    pub file: u64,
    pub offset: u64,
    /// The number that the next packet has if none is missing.
    pub sequence: u64,
    pub discarded: u64,
}

pub struct Stream {
    pub name: String,
    pub metadata: Rc<Metadata>,
    /// By the number of their first packet.
    pub files: BTreeMap<u64, PathBuf>,
}

pub fn head_at(metadata: &Metadata, file: &File, offset: u64) -> Result<Head, Error> {
    let mut bytes = [0; HEAD_BYTES];
    let length = file.read_at(&mut bytes, offset)?;
    metadata.head(&bytes[..length])
}

fn length(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |status| status.len())
}

impl Stream {
    /// Moves `cursor` to the next whole packet, or past damage. Unless the recording is
    /// `finished`, a partial packet at the very end is still being written.
    pub fn peek(&self, cursor: &mut Cursor, finished: bool) -> Result<Option<Head>, Damage> {
        for (&first, path) in self.files.range(cursor.file..) {
            if first != cursor.file {
                (cursor.file, cursor.offset) = (first, 0);
            }
            let length = length(path);
            if length <= cursor.offset {
                continue;
            }
            let Some(file) = self.open(path, first) else { return Ok(None) };
            let growing =
                !finished && self.files.range((Excluded(first), Unbounded)).next().is_none();
            let error = match head_at(&self.metadata, &file, cursor.offset) {
                Ok(head) if head.stream != self.name => {
                    Error::Corrupt("a packet belongs to another stream")
                }
                Ok(head) if head.bytes <= length - cursor.offset => return Ok(Some(head)),
                Ok(_) | Err(Error::Truncated) if growing => return Ok(None),
                Ok(_) => Error::Truncated,
                Err(error) => error,
            };
            let damage = self.damage(cursor, error);
            cursor.offset = self.next_head(&file, cursor.offset, length);
            cursor.sequence = cursor.sequence.saturating_add(1);
            return Err(damage);
        }
        Ok(None)
    }

    /// Reads the packet that `peek` found. Returns false if its file has been replaced since.
    pub fn read(&self, cursor: &Cursor, head: &Head, buffer: &mut Vec<u8>) -> io::Result<bool> {
        let Some(mut file) = self.open(&self.files[&cursor.file], cursor.file) else {
            return Ok(false);
        };
        let length = head.content_bits.div_ceil(8);
        buffer.clear();
        buffer.reserve(length as usize);
        file.seek(SeekFrom::Start(cursor.offset))?;
        file.take(length).read_to_end(buffer)?;
        Ok(true)
    }

    pub fn bytes_after(&self, cursor: &Cursor) -> u64 {
        let lengths = self.files.range(cursor.file..).map(|(_, path)| length(path));
        lengths.sum::<u64>().saturating_sub(cursor.offset)
    }

    pub fn damage(&self, cursor: &Cursor, error: Error) -> Damage {
        Damage { file: self.files[&cursor.file].clone(), offset: Some(cursor.offset), error }
    }

    /// Only if `path` is still the file that starts with packet `first`.
    fn open(&self, path: &Path, first: u64) -> Option<File> {
        let file = File::open(path).ok()?;
        let head = head_at(&self.metadata, &file, 0).ok()?;
        (head.stream == self.name && head.sequence == first).then_some(file)
    }

    fn next_head(&self, file: &File, after: u64, length: u64) -> u64 {
        let is_head = |at: &u64| {
            head_at(&self.metadata, file, *at).is_ok_and(|head| head.stream == self.name)
        };
        let mut pages = ((after + 1).next_multiple_of(PAGE)..length).step_by(PAGE as usize);
        pages.find(is_head).unwrap_or(length.next_multiple_of(PAGE))
    }
}
