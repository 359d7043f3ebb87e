//! Reads the packets of many streams, oldest first, from a position that can be saved.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use blkkin_batch::Batch;
use serde::{Deserialize, Serialize};

use crate::scan::Scan;
use crate::stream::{Cursor, Stream};
use crate::{Error, Head};

/// A folder can change twice within one step of its time stamp, so a change is scanned again.
const SETTLE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Losses {
    /// LTTng's buffer had no room for them.
    pub discarded_events: u64,
    /// Their file was reused before they were read.
    pub overwritten_packets: u64,
    pub damaged_packets: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    streams: BTreeMap<String, Cursor>,
    /// Up to this position.
    pub lost: Losses,
}

impl Position {
    /// Whether both have read the same of the traces below `folder`.
    pub fn agrees_below(&self, other: &Self, folder: &Path) -> bool {
        let below = |(key, _): &(&String, &Cursor)| Path::new(key).starts_with(folder);
        self.streams.iter().filter(below).eq(other.streams.iter().filter(below))
    }
}

/// Something that could not be read, and was skipped.
#[derive(Debug)]
pub struct Damage {
    pub file: PathBuf,
    pub offset: Option<u64>,
    pub error: Error,
}

impl fmt::Display for Damage {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.file.display())?;
        if let Some(offset) = self.offset {
            write!(out, ", at byte {offset}")?;
        }
        write!(out, ": {}", self.error)
    }
}

impl std::error::Error for Damage {}

pub struct Follower {
    roots: Vec<PathBuf>,
    /// How long a growing trace may be unreadable before it counts as damaged. None if nothing
    /// grows.
    patience: Option<Duration>,
    position: Position,
    scan: Scan,
    rescan_at: Option<Instant>,
    /// Each stream's next packet, by its time and the stream's key.
    ready: BTreeMap<(i64, String), Head>,
    damage: VecDeque<Damage>,
    /// Since when a file has been unreadable. None once it has been reported.
    unreadable: BTreeMap<PathBuf, Option<Instant>>,
    /// Since when a stream has been waiting for metadata.
    undescribed: BTreeMap<String, Instant>,
}

impl Follower {
    /// For traces that relayd is writing below `root`.
    pub fn live(root: PathBuf, position: Position, patience: Duration) -> Self {
        Self::new(vec![root], position, Some(patience))
    }

    /// For finished recordings, each read from its first packet that still exists.
    pub fn finished(roots: Vec<PathBuf>) -> Self {
        Self::new(roots, Position::default(), None)
    }

    fn new(roots: Vec<PathBuf>, position: Position, patience: Option<Duration>) -> Self {
        let mut follower = Self {
            roots,
            patience,
            position,
            scan: Scan::default(),
            rescan_at: None,
            ready: BTreeMap::new(),
            damage: VecDeque::new(),
            unreadable: BTreeMap::new(),
            undescribed: BTreeMap::new(),
        };
        follower.refresh_fully();
        follower
    }

    pub fn position(&self) -> &Position {
        &self.position
    }

    pub fn unread_bytes(&self) -> u64 {
        let unread = |(key, stream): (&String, &Stream)| {
            stream.bytes_after(self.position.streams.get(key).unwrap_or(&Cursor::default()))
        };
        self.scan.streams.iter().map(unread).sum()
    }

    /// Looks for new data. While there is none, that costs one `stat` per stream and folder.
    pub fn refresh(&mut self) {
        if self.scan.is_stale() {
            return self.refresh_fully();
        }
        if self.rescan_at.take_if(|at| *at <= Instant::now()).is_some() {
            self.rescan();
        }
        self.peek_all();
    }

    /// Like `refresh`, but certain to see all that was written before the call.
    pub fn refresh_fully(&mut self) {
        self.rescan_at = Some(Instant::now() + SETTLE);
        self.rescan();
        self.peek_all();
    }

    /// The batches of the oldest unread packet, which may be none. `None` means that nothing is
    /// left until the next refresh.
    pub fn next_packet<'a>(
        &mut self,
        buffer: &'a mut Vec<u8>,
    ) -> Option<Result<Vec<Batch<'a>>, Damage>> {
        let result = match self.damage.pop_front() {
            Some(damage) => Err(damage),
            None => {
                let ((_, key), head) = self.ready.pop_first()?;
                self.read(key, &head, buffer)
            }
        };
        self.position.lost.damaged_packets += u64::from(result.is_err());
        Some(result)
    }

    fn read<'a>(
        &mut self,
        key: String,
        head: &Head,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Vec<Batch<'a>>, Damage> {
        let stream = &self.scan.streams[&key];
        let Position { streams, lost } = &mut self.position;
        let cursor = streams.entry(key.clone()).or_default();
        let batches = match stream.read(cursor, head, buffer) {
            Ok(true) => stream.metadata.batches(buffer),
            Ok(false) => return Ok(Vec::new()),
            Err(error) => Err(error.into()),
        };
        match (&batches, self.patience) {
            (Err(Error::Undescribed { .. }), Some(patience)) => {
                let since = self.undescribed.entry(key.clone()).or_insert_with(Instant::now);
                if since.elapsed() < patience {
                    return Ok(Vec::new());
                }
            }
            _ => _ = self.undescribed.remove(&key),
        }
        let batches = batches.map_err(|error| stream.damage(cursor, error));

        // A rotated chunk or a snapshot starts in mid-stream without having lost anything.
        if self.patience.is_some() || cursor.sequence > 0 || head.sequence == 0 {
            let add = |total: &mut u64, now: u64, before| {
                *total = total.saturating_add(now.saturating_sub(before));
            };
            add(&mut lost.overwritten_packets, head.sequence, cursor.sequence);
            add(&mut lost.discarded_events, head.discarded, cursor.discarded);
        }
        cursor.offset += head.bytes;
        cursor.sequence = head.sequence.saturating_add(1);
        cursor.discarded = head.discarded;
        self.peek(key);
        batches
    }

    fn peek(&mut self, key: String) {
        let cursor = self.position.streams.entry(key.clone()).or_default();
        loop {
            match self.scan.streams[&key].peek(cursor, self.patience.is_none()) {
                Ok(head) => {
                    return self.ready.extend(head.map(|head| ((head.begin_ns, key), head)));
                }
                Err(damage) => self.damage.push_back(damage),
            }
        }
    }

    fn peek_all(&mut self) {
        self.ready.clear();
        for key in self.scan.streams.keys().cloned().collect::<Vec<_>>() {
            self.peek(key);
        }
    }

    fn rescan(&mut self) {
        // A scan that relayd overtakes can see a file and miss the one before it.
        let mut same = false;
        while !same {
            let scan = Scan::new(&self.roots, &self.scan);
            same = scan.has_same_files(&self.scan);
            self.scan = scan;
        }
        let exists = |key: &String| Path::new(key).parent().is_some_and(Path::exists);
        self.position.streams.retain(|key, _| self.scan.streams.contains_key(key) || exists(key));
        self.undescribed.retain(|key, _| self.scan.streams.contains_key(key));

        let mut known = std::mem::take(&mut self.unreadable);
        for problem in std::mem::take(&mut self.scan.problems) {
            let file = problem.file.clone();
            let mut since = known.remove(&file).unwrap_or(Some(Instant::now()));
            let patience = self.patience.unwrap_or_default();
            if since.take_if(|since| since.elapsed() >= patience).is_some() {
                self.damage.push_back(problem);
            }
            if since.is_some() {
                self.rescan_at = Some(Instant::now() + SETTLE);
            }
            self.unreadable.insert(file, since);
        }
    }
}
