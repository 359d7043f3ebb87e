//! Batches that wait on disk, in segment files that are written once.
//!
//! Positions count bytes of encoded batches. Nothing is synced: relayd's files are not either,
//! and the checksums reveal what a power cut took.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use blkkin_batch::Batch;
use blkkin_link::frame::MAX_DATA;

const HEADER: &[u8; 8] = b"BKSPOOL1";
const PARTIAL: &str = "partial";

#[derive(Clone, Copy)]
pub struct Caps {
    pub bytes: u64,
    pub age: Duration,
}

struct Segment {
    start: u64,
    end: u64,
    batches: u64,
    written: SystemTime,
    path: PathBuf,
}

pub struct Spool {
    folder: PathBuf,
    caps: Caps,
    segments: VecDeque<Segment>,
    /// Batches that were dropped or damaged.
    pub lost: u64,
    _lock: File,
}

/// Up to one frame of whole batches, from `offset` bytes after the segment's header.
pub fn read_segment(mut file: impl Read + Seek, offset: u64) -> Result<Vec<u8>> {
    let mut header = [0; HEADER.len()];
    file.read_exact(&mut header)?;
    ensure!(header == *HEADER, "it is not a spool segment of version 1");
    file.seek(SeekFrom::Start(HEADER.len() as u64 + offset))?;
    let mut bytes = Vec::new();
    file.take(MAX_DATA as u64).read_to_end(&mut bytes)?;
    let (_, mut rest) = Batch::decode(&bytes)?;
    while let Ok((_, after)) = Batch::decode(rest) {
        rest = after;
    }
    bytes.truncate(bytes.len() - rest.len());
    Ok(bytes)
}

impl Spool {
    pub fn open(folder: PathBuf, caps: Caps) -> Result<Self> {
        let lock = fs::create_dir_all(&folder)
            .and_then(|()| File::open(&folder))
            .with_context(|| format!("cannot make the spool {}", folder.display()))?;
        if lock.try_lock().is_err() {
            bail!("another agent is using the spool {}", folder.display());
        }
        _ = fs::remove_file(folder.join(PARTIAL));
        let mut segments = Vec::new();
        for entry in fs::read_dir(&folder)? {
            let path = entry?.path();
            let name = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".spool"));
            let numbers = name.unwrap_or_default().split('-').map(|number| number.parse().ok());
            if let [Some(start), Some(end), Some(batches)] = numbers.collect::<Vec<_>>()[..]
                && start < end
            {
                let written = fs::metadata(&path)?.modified()?;
                segments.push(Segment { start, end, batches, written, path });
            }
        }
        segments.sort_by_key(|segment| segment.start);
        Ok(Self { folder, caps, segments: segments.into(), lost: 0, _lock: lock })
    }

    pub fn end(&self) -> u64 {
        self.segments.back().map_or(0, |segment| segment.end)
    }

    pub fn bytes(&self) -> u64 {
        self.segments.front().map_or(0, |first| self.end() - first.start)
    }

    pub fn append(&mut self, start: u64, parts: &[&[u8]], batches: u64) -> io::Result<()> {
        let end = start + parts.iter().map(|part| part.len() as u64).sum::<u64>();
        if end == start {
            return Ok(());
        }
        let partial = self.folder.join(PARTIAL);
        let path = self.folder.join(format!("{start:020}-{end:020}-{batches}.spool"));
        let write = || {
            let mut file = BufWriter::new(File::create(&partial)?);
            file.write_all(HEADER)?;
            parts.iter().try_for_each(|part| file.write_all(part))?;
            file.flush()?;
            fs::rename(&partial, &path)
        };
        write().inspect_err(|_| _ = fs::remove_file(&partial))?;
        self.segments.push_back(Segment { start, end, batches, written: SystemTime::now(), path });
        Ok(())
    }

    /// The first intact batches at or after `from`, and where they end.
    pub fn read(&mut self, from: u64) -> Option<(Vec<u8>, u64)> {
        loop {
            let index = self.segments.partition_point(|segment| segment.end <= from);
            let segment = self.segments.get(index)?;
            let from = from.max(segment.start);
            let file = File::open(&segment.path).map_err(Into::into);
            match file.and_then(|file| read_segment(file, from - segment.start)) {
                Ok(bytes) => {
                    let end = from + bytes.len() as u64;
                    return Some((bytes, end.min(segment.end)));
                }
                Err(error) => {
                    eprintln!("Dropped the rest of {}: {error:#}", segment.path.display());
                    self.lost += self.remove(index);
                }
            }
        }
    }

    pub fn acknowledge(&mut self, position: u64) {
        while self.segments.front().is_some_and(|segment| segment.end <= position) {
            self.remove(0);
        }
    }

    /// Drops the oldest segments that are beyond a cap.
    pub fn trim(&mut self, now: SystemTime) {
        while let Some(oldest) = self.segments.front() {
            let age = now.duration_since(oldest.written).unwrap_or_default();
            if self.bytes() <= self.caps.bytes && age <= self.caps.age {
                return;
            }
            eprintln!("Dropped {} batches, to keep the spool within its caps", oldest.batches);
            self.lost += self.remove(0);
        }
    }

    /// Returns how many batches the segment held.
    fn remove(&mut self, index: usize) -> u64 {
        let Some(segment) = self.segments.remove(index) else { return 0 };
        if let Err(error) = fs::remove_file(&segment.path)
            && error.kind() != ErrorKind::NotFound
        {
            eprintln!("Cannot remove {}: {error}", segment.path.display());
        }
        segment.batches
    }
}
