//! Batches that the collector has not yet made durable.
//!
//! New ones wait in memory, and their copy on disk is relayd's: the saved position stays behind
//! them. Only those that wait long move to the spool, so a healthy node writes nothing twice.

use std::collections::VecDeque;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use blkkin_ctf::{Losses, Position};
use blkkin_link::{Health, Lost};
use serde::{Deserialize, Serialize};

use crate::log::Complaint;
use crate::spool::{Caps, Spool};

const VERSION: u32 = 1;
/// Less than relayd's ring holds for one CPU, so that a restarted agent finds it all again.
const MEMORY_BYTES: u64 = 64 << 20;
/// Longer than the collector takes to acknowledge.
const MEMORY_AGE: Duration = Duration::from_secs(10);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Saved {
    version: u32,
    /// All before it is in the spool or the store.
    position: Position,
    batches: u64,
    bytes: u64,
    lost_spool_batches: u64,
    session_restarts: u64,
}

struct Chunk {
    bytes: Arc<Vec<u8>>,
    batches: u64,
    end: u64,
    read_at: Instant,
    /// In relayd's files, after this chunk. None in mid-packet.
    position: Option<Position>,
}

impl Chunk {
    fn start(&self) -> u64 {
        self.end - self.bytes.len() as u64
    }
}

pub struct Outbox {
    spool: Spool,
    /// Follows the spool.
    memory: VecDeque<Chunk>,
    /// Reused, because a fresh page costs more than the copy that fills it.
    spare: Vec<Vec<u8>>,
    end: u64,
    lost: Losses,
    file: PathBuf,
    saved: Saved,
    written: Saved,
    cannot_spool: Complaint,
    cannot_save: Complaint,
}

impl Outbox {
    pub fn open(folder: &Path, caps: Caps) -> Result<Self> {
        let mut spool = Spool::open(folder.join("spool"), caps)?;
        let file = folder.join("position.json");
        let saved = load(&file)?;
        spool.lost = saved.lost_spool_batches;
        Ok(Self {
            end: spool.end(),
            spool,
            memory: VecDeque::new(),
            spare: Vec::new(),
            lost: saved.position.lost,
            file,
            written: saved.clone(),
            saved,
            cannot_spool: Complaint::default(),
            cannot_save: Complaint::default(),
        })
    }

    /// Where a restarted agent would go on.
    pub fn saved_position(&self) -> &Position {
        &self.written.position
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    fn memory_bytes(&self) -> u64 {
        self.memory.front().map_or(0, |first| self.end - first.start())
    }

    /// False while the disk is full too. Data then waits in relayd's files.
    pub fn has_room(&self) -> bool {
        self.memory_bytes() < MEMORY_BYTES
    }

    /// Takes the content of `bytes`, and leaves an empty buffer there.
    pub fn push(&mut self, bytes: &mut Vec<u8>, batches: u64, position: Option<Position>) {
        let bytes = Arc::new(std::mem::replace(bytes, self.spare.pop().unwrap_or_default()));
        self.end += bytes.len() as u64;
        self.lost = position.as_ref().map_or(self.lost, |position| position.lost);
        let read_at = Instant::now();
        self.memory.push_back(Chunk { bytes, batches, end: self.end, read_at, position });
        if !self.has_room() {
            self.spill();
        }
    }

    /// The next batches at or after `from`, and where they end.
    pub fn read(&mut self, from: u64) -> Option<(Arc<Vec<u8>>, u64)> {
        if let Some((bytes, end)) = self.spool.read(from) {
            return Some((Arc::new(bytes), end));
        }
        let later = self.memory.range(self.memory.partition_point(|chunk| chunk.end <= from)..);
        later.map(|chunk| (chunk.bytes.clone(), chunk.end)).find(|(bytes, _)| !bytes.is_empty())
    }

    pub fn acknowledge(&mut self, position: u64) {
        self.spool.acknowledge(position);
        self.release(position);
    }

    /// Call it often: it applies the age limits.
    pub fn maintain(&mut self) {
        let overdue = self.memory.front().is_some_and(|old| old.read_at.elapsed() > MEMORY_AGE);
        if overdue || !self.has_room() {
            self.spill();
        }
        self.spool.trim(SystemTime::now());
    }

    pub fn count_session_restart(&mut self) {
        self.saved.session_restarts += 1;
        self.save();
    }

    pub fn health(&self, recording: bool) -> Health {
        let waiting: u64 = self.memory.iter().map(|chunk| chunk.batches).sum();
        Health {
            recording,
            batches: self.saved.batches + waiting,
            bytes: self.saved.bytes + self.memory_bytes(),
            spool_bytes: self.spool.bytes() + self.memory_bytes(),
            session_restarts: self.saved.session_restarts,
            lost: Lost {
                discarded_events: self.lost.discarded_events,
                overwritten_packets: self.lost.overwritten_packets,
                damaged_packets: self.lost.damaged_packets,
                spool_batches: self.spool.lost,
            },
        }
    }

    fn spill(&mut self) {
        let start = self.end - self.memory_bytes();
        let parts: Vec<_> = self.memory.iter().map(|chunk| chunk.bytes.as_slice()).collect();
        let batches = self.memory.iter().map(|chunk| chunk.batches).sum();
        match self.spool.append(start, &parts, batches) {
            Ok(()) => {
                self.cannot_spool.clear();
                self.spool.trim(SystemTime::now());
                self.release(self.end);
            }
            Err(error) => self.cannot_spool.raise(format!("Cannot write the spool: {error}")),
        }
    }

    /// Frees the chunks up to `end`, which are safe elsewhere.
    fn release(&mut self, end: u64) {
        let mut spare_bytes: usize = self.spare.iter().map(Vec::capacity).sum();
        let count = self.memory.partition_point(|chunk| chunk.end <= end);
        for chunk in self.memory.drain(..count) {
            self.saved.batches += chunk.batches;
            self.saved.bytes += chunk.bytes.len() as u64;
            if let Some(position) = chunk.position {
                self.saved.position = position;
            }
            spare_bytes += chunk.bytes.capacity();
            if let Some(mut buffer) = Arc::into_inner(chunk.bytes)
                && spare_bytes as u64 <= MEMORY_BYTES
            {
                buffer.clear();
                self.spare.push(buffer);
            }
        }
        self.save();
    }

    fn save(&mut self) {
        self.saved.lost_spool_batches = self.spool.lost;
        if self.saved == self.written {
            return;
        }
        let partial = self.file.with_extension("partial");
        let write = || {
            fs::write(&partial, serde_json::to_vec(&self.saved)?)?;
            fs::rename(&partial, &self.file)
        };
        match write() {
            Ok(()) => {
                self.cannot_save.clear();
                self.written = self.saved.clone();
            }
            Err(error) => {
                self.cannot_save.raise(format!("Cannot write {}: {error}", self.file.display()));
            }
        }
    }
}

/// Without a readable position everything is sent again, which the collector ignores.
fn load(file: &Path) -> Result<Saved> {
    match fs::read(file).and_then(|bytes| Ok(serde_json::from_slice::<Saved>(&bytes)?)) {
        Ok(saved) => {
            let (file, found) = (file.display(), saved.version);
            ensure!(found == VERSION, "{file} has version {found}, and this agent reads {VERSION}");
            return Ok(saved);
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => eprintln!("Starting afresh, as {} is unreadable: {error}", file.display()),
    }
    Ok(Saved { version: VERSION, ..Saved::default() })
}

#[cfg(test)]
mod tests {
    use blkkin_batch::{Batch, decode_all};
    use tempfile::tempdir;

    use super::*;

    const ROOMY: Caps = Caps { bytes: u64::MAX, age: Duration::MAX };

    /// The position's count of discarded events stands for how far relayd's files were read.
    fn push(outbox: &mut Outbox, sequence: u64, words: usize) {
        let mut bytes = Vec::new();
        let words = &vec![[0; 8]; words];
        Batch { sequence, words, ..Batch::default() }.encode(&mut bytes).unwrap();
        let mut position = Position::default();
        position.lost.discarded_events = sequence + 1;
        outbox.push(&mut bytes, 1, Some(position));
    }

    fn resumes_at(outbox: &Outbox) -> u64 {
        outbox.saved_position().lost.discarded_events
    }

    fn content(outbox: &mut Outbox, mut from: u64) -> Vec<u64> {
        let mut sequences = Vec::new();
        while let Some((bytes, end)) = outbox.read(from) {
            sequences.extend(decode_all(&bytes).map(|batch| batch.unwrap().sequence));
            from = end;
        }
        sequences
    }

    fn segments(folder: &Path) -> Vec<PathBuf> {
        let listing = fs::read_dir(folder.join("spool")).unwrap();
        let mut paths: Vec<_> = listing.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths
    }

    #[test]
    fn a_kill_at_any_point_loses_nothing_that_was_not_acknowledged() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let folder = tempdir().unwrap();
            let mut outbox = Outbox::open(folder.path(), ROOMY).unwrap();
            let (mut read, mut sent, mut stored) = (0, 0, Vec::new());
            for _ in 0..100 {
                match random.u8(..10) {
                    0 => {
                        drop(outbox);
                        outbox = Outbox::open(folder.path(), ROOMY).unwrap();
                        (read, sent) = (resumes_at(&outbox), 0);
                    }
                    1 | 2 => outbox.spill(),
                    3 | 4 => {
                        if let Some((bytes, end)) = outbox.read(sent) {
                            stored.extend(decode_all(&bytes).map(|batch| batch.unwrap().sequence));
                            outbox.acknowledge(end);
                            sent = end;
                        }
                    }
                    _ => {
                        push(&mut outbox, read, random.usize(..4));
                        read += 1;
                    }
                }
            }
            stored.extend(content(&mut outbox, sent));
            stored.sort_unstable();
            stored.dedup();
            assert_eq!(stored, (0..read).collect::<Vec<_>>(), "seed {seed}");
            outbox.acknowledge(outbox.end());
            assert_eq!((segments(folder.path()).len(), outbox.health(true).spool_bytes), (0, 0));
        }
    }

    #[test]
    fn only_a_backlog_reaches_the_disk() {
        let folder = tempdir().unwrap();
        let mut outbox = Outbox::open(folder.path(), ROOMY).unwrap();
        (0..63).for_each(|sequence| push(&mut outbox, sequence, 1 << 17));
        outbox.maintain();
        assert_eq!((segments(folder.path()).len(), resumes_at(&outbox)), (0, 0));
        (63..65).for_each(|sequence| push(&mut outbox, sequence, 1 << 17));
        assert_eq!((segments(folder.path()).len(), resumes_at(&outbox)), (1, 64));
        outbox.memory[0].read_at -= 2 * MEMORY_AGE;
        outbox.maintain();
        assert_eq!((segments(folder.path()).len(), resumes_at(&outbox)), (2, 65));
        assert_eq!(content(&mut outbox, 0), (0..65).collect::<Vec<_>>());
    }

    #[test]
    fn caps_drop_the_oldest_and_the_count_survives_a_restart() {
        let folder = tempdir().unwrap();
        let caps = Caps { bytes: 3000, age: Duration::from_secs(60) };
        let mut outbox = Outbox::open(folder.path(), caps).unwrap();
        for sequence in 0..5 {
            push(&mut outbox, sequence, 100);
            outbox.spill();
        }
        drop(outbox);
        let mut outbox = Outbox::open(folder.path(), caps).unwrap();
        assert_eq!(content(&mut outbox, 0), [2, 3, 4]);
        assert_eq!(outbox.health(true).lost.spool_batches, 2);
        outbox.spool.trim(SystemTime::now() + 2 * caps.age);
        assert_eq!((segments(folder.path()).len(), outbox.health(true).lost.spool_batches), (0, 5));
    }

    #[test]
    fn a_damaged_segment_is_counted_and_the_others_are_sent() {
        let harms: [fn(&mut Vec<u8>); 4] =
            [|b| b.clear(), |b| b.truncate(50), |b| b[7] = b'2', |b| b[100] ^= 1];
        for harm in harms {
            let folder = tempdir().unwrap();
            let mut outbox = Outbox::open(folder.path(), ROOMY).unwrap();
            for sequence in 0..3 {
                push(&mut outbox, sequence, 10);
                outbox.spill();
            }
            let path = &segments(folder.path())[1];
            let mut bytes = fs::read(path).unwrap();
            harm(&mut bytes);
            fs::write(path, bytes).unwrap();
            assert_eq!(content(&mut outbox, 0), [0, 2]);
            assert_eq!(outbox.health(true).lost.spool_batches, 1);
        }
    }

    #[test]
    fn an_unwritable_spool_holds_the_reader_back_and_loses_nothing() {
        let folder = tempdir().unwrap();
        let mut outbox = Outbox::open(folder.path(), ROOMY).unwrap();
        let obstacle = folder.path().join("spool/partial");
        fs::create_dir(&obstacle).unwrap();
        (0..64).for_each(|sequence| push(&mut outbox, sequence, 1 << 17));
        assert_eq!((outbox.has_room(), resumes_at(&outbox)), (false, 0));
        fs::remove_dir(&obstacle).unwrap();
        outbox.maintain();
        assert_eq!((outbox.has_room(), content(&mut outbox, 0).len()), (true, 64));
    }

    #[test]
    fn a_second_agent_and_a_newer_version_are_refused_but_a_torn_position_is_not() {
        let folder = tempdir().unwrap();
        let refusal = || Outbox::open(folder.path(), ROOMY).err().unwrap().to_string();
        fs::write(folder.path().join("position.json"), "{\"vers").unwrap();
        let first = Outbox::open(folder.path(), ROOMY).unwrap();
        assert!(refusal().starts_with("another agent is using the spool"));
        drop(first);
        fs::write(folder.path().join("position.json"), "{\"version\": 2}").unwrap();
        assert!(refusal().ends_with("has version 2, and this agent reads 1"));
    }
}
