//! A store's folder, and the one process that writes to it.
//!
//! Files never change. `publish` shows readers the current set of them. `checkpoint` makes that set
//! durable together with the writer's own state, and a restart goes back to the last checkpoint.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use foldhash::HashSet;

use crate::file::{self, Encoder, Writer};
use crate::manifest::{Manifest, Segment, held_file};
use crate::rows::{Current, HOUR_NS, Rows};
use crate::table::{self, Table};
use crate::{compaction, durable};

const MANIFEST: &str = "store.json";
const CHECKPOINT: &str = "state/checkpoint";
const LOCK: &str = "state/lock";
/// A segment of this size is not compacted further.
const FULL_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Caps {
    pub bytes: u64,
    pub age: Duration,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub bytes: u64,
    pub held_bytes: u64,
    pub traces: u64,
    pub in_flight: u64,
}

pub struct Store {
    folder: PathBuf,
    caps: Caps,
    manifest: Manifest,
    changed: bool,
    /// The files of the last checkpoint.
    durable: BTreeSet<PathBuf>,
    /// Files that have left the manifest, and are still on the disk.
    garbage: Vec<PathBuf>,
    /// Segments that could not be read, and so are never compacted.
    damaged: BTreeSet<String>,
    encoder: Encoder,
    _lock: File,
}

impl Store {
    /// Opens or creates a store. Also returns the state that its last checkpoint was given.
    pub fn open(folder: &Path, caps: Caps) -> Result<(Self, Option<Vec<u8>>)> {
        let (checkpoint, published) = (folder.join(CHECKPOINT), folder.join(MANIFEST));
        if !checkpoint.exists() && !published.exists() && !own_files(folder).is_empty() {
            bail!("{} holds a store's files but no {MANIFEST}", folder.display());
        }
        let lock = durable::create(&folder.join(LOCK))?;
        lock.try_lock()
            .with_context(|| format!("another collector writes to {}", folder.display()))?;

        let (mut manifest, state) = if checkpoint.exists() {
            let mut bytes = durable::read_checked(&checkpoint)?;
            let state = bytes
                .split_off(bytes.iter().position(|&byte| byte == b'\n').map_or(0, |end| end + 1));
            (Manifest::parse(&checkpoint, &bytes)?, Some(state))
        } else if published.exists() {
            // A copy without `state/`: its provisional segments stay as they are.
            let mut manifest = Manifest::parse(&published, &fs::read(&published)?)?;
            manifest.segments.iter_mut().for_each(|segment| segment.held = None);
            manifest.held.clear();
            (manifest, None)
        } else {
            (Manifest::empty(), None)
        };

        let durable = manifest.files();
        let mut garbage = own_files(folder);
        garbage.retain(|file| !durable.contains(file));
        // A reader may still have the manifest that was published last, so no name is used again.
        manifest.number =
            garbage.iter().filter_map(|file| number_of(file)).fold(manifest.number, u64::max);
        let mut store = Self {
            folder: folder.into(),
            caps,
            manifest,
            changed: true,
            durable,
            garbage,
            damaged: BTreeSet::new(),
            encoder: Encoder::new()?,
            _lock: lock,
        };
        store.publish(0)?;
        Ok((store, state))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn usage(&self) -> Usage {
        let held_bytes = self.manifest.held.values().sum();
        let mut usage = Usage { bytes: held_bytes, held_bytes, ..Usage::default() };
        for segment in &self.manifest.segments {
            usage.bytes += segment.bytes();
            usage.traces += segment.traces;
            usage.in_flight += segment.in_flight;
        }
        usage
    }

    /// Moves rows into new files. With `held`, they are provisional and belong to that group.
    pub fn add(&mut self, rows: &mut Rows, held: Option<u64>) -> Result<()> {
        if std::mem::take(&mut rows.count) == 0 {
            return Ok(());
        }
        rows.hours.retain(|_, partition| partition.latest_ns != i64::MIN);
        for (&hour, partition) in &mut rows.hours {
            let segment = Segment {
                traces: partition.tables[0].rows() as u64,
                in_flight: partition.in_flight,
                latest_ns: partition.latest_ns,
                held,
                ..Segment::new(self.manifest.next_number(), Some(hour))
            };
            self.write(segment, &mut partition.tables)?;
            partition.reset();
        }
        Ok(())
    }

    pub fn set_current(&mut self, current: &Current) -> Result<()> {
        self.remove(|segment| segment.hour.is_none());
        let segment = Segment::new(self.manifest.next_number(), None);
        self.write(segment, &mut current.tables())
    }

    fn write(&mut self, mut segment: Segment, tables: &mut [Table]) -> Result<()> {
        for table in tables.iter_mut().filter(|table| table.rows() > 0) {
            let path = self.folder.join(segment.file(table.name));
            let mut writer = Writer::create(&path, table)?;
            let size = writer.write(table, &mut self.encoder).and_then(|()| writer.close());
            segment.tables.insert(
                table.name.into(),
                size.with_context(|| format!("cannot write {}", path.display()))?,
            );
        }
        self.manifest.segments.push(segment);
        self.changed = true;
        Ok(())
    }

    fn remove(&mut self, mut unwanted: impl FnMut(&Segment) -> bool) {
        for segment in self.manifest.segments.extract_if(.., |segment| unwanted(segment)) {
            self.garbage.extend(segment.tables.keys().map(|table| segment.file(table)));
            self.changed = true;
        }
    }

    /// Keeps the records of unfinished traces, and returns the number of their group.
    pub fn hold(&mut self, records: &[u8]) -> Result<u64> {
        let group = self.manifest.next_number();
        durable::write_checked(&self.folder.join(held_file(group)), &[records], false)?;
        self.manifest.held.insert(group, records.len() as u64);
        Ok(group)
    }

    pub fn read_held(&self, group: u64) -> Result<Vec<u8>> {
        durable::read_checked(&self.folder.join(held_file(group)))
    }

    /// Drops a group's records and its provisional rows.
    pub fn release(&mut self, group: u64) {
        self.remove(|segment| segment.held == Some(group));
        self.settle(group);
    }

    /// Drops a group's records, and makes its rows final.
    pub fn settle(&mut self, group: u64) {
        self.manifest.held.remove(&group);
        self.garbage.push(held_file(group));
        let segments = self.manifest.segments.iter_mut();
        segments
            .filter(|segment| segment.held == Some(group))
            .for_each(|segment| segment.held = None);
        self.changed = true;
    }

    /// Drops the oldest segments that are past a cap. Returns how many traces they held.
    pub fn enforce_caps(&mut self, now_ns: i64) -> u64 {
        let oldest = now_ns.saturating_sub(self.caps.age.as_nanos().try_into().unwrap_or(i64::MAX));
        let mut excess = self.usage().bytes.saturating_sub(self.caps.bytes);
        let mut segments: Vec<_> = self.manifest.segments.iter().filter(|s| s.is_final()).collect();
        segments.sort_by_key(|segment| segment.latest_ns);
        let (mut names, mut traces) = (BTreeSet::new(), 0);
        for segment in segments {
            if excess > 0 || segment.latest_ns < oldest {
                excess = excess.saturating_sub(segment.bytes());
                traces += segment.traces;
                names.insert(segment.name.clone());
            }
        }
        self.remove(|segment| names.contains(&segment.name));
        traces
    }

    /// Joins small segments. Failing to changes nothing, so it is reported and not returned.
    pub fn compact(&mut self) {
        let full = FULL_BYTES.min(self.caps.bytes / 32);
        loop {
            let mut segments = self.manifest.segments.clone();
            segments.retain(|segment| !self.damaged.contains(&segment.name));
            let Some(places) = compaction::plan(&segments, full, self.manifest.now_ns) else {
                return;
            };
            let sources: Vec<_> = places.iter().map(|&place| &segments[place]).collect();
            if let Err(error) = self.replace(&sources, &HashSet::default()) {
                eprintln!("cannot compact the store: {error:#}");
                return;
            }
        }
    }

    /// Drops the final rows of traces, given by their ids and starts. Damaged segments keep theirs.
    pub fn withdraw(&mut self, traces: &[(u64, i64)]) -> Result<()> {
        let ids = traces.iter().map(|trace| trace.0).collect();
        let may_hold = |segment: &&Segment| {
            traces.iter().any(|&(_, start)| {
                segment.hour == Some(start.div_euclid(HOUR_NS)) && segment.latest_ns >= start
            })
        };
        let segments = self.manifest.segments.iter().filter(|segment| segment.is_final());
        for segment in segments.filter(may_hold).cloned().collect::<Vec<_>>() {
            let holds = |table: &str| {
                segment.tables.contains_key(table)
                    && file::holds(&self.folder.join(segment.file(table)), &ids).unwrap_or(true)
            };
            if self.damaged.contains(&segment.name)
                || !(holds(table::TRACES.name) || holds(table::BACKGROUND.name))
            {
                continue;
            }
            match self.replace(&[&segment], &ids) {
                Err(error) if self.damaged.contains(&segment.name) => {
                    eprintln!("cannot replace a trace that has had late parts: {error:#}");
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// Makes one segment of `sources`, without the `unwanted` traces. Failing to changes nothing.
    fn replace(&mut self, sources: &[&Segment], unwanted: &HashSet<u64>) -> Result<()> {
        let mut joined = Segment::new(self.manifest.next_number(), sources[0].hour);
        self.join(sources, unwanted, &mut joined).inspect_err(|_| {
            self.garbage.extend(table::PARTITIONED.map(|schema| joined.file(schema.name)));
        })?;
        self.remove(|segment| sources.iter().any(|source| source.name == segment.name));
        self.manifest.segments.push(joined);
        self.manifest.segments.sort_by_key(|segment| segment.latest_ns);
        Ok(())
    }

    fn join(
        &mut self,
        sources: &[&Segment],
        unwanted: &HashSet<u64>,
        joined: &mut Segment,
    ) -> Result<()> {
        for source in sources {
            joined.traces += source.traces;
            joined.in_flight += source.in_flight;
            joined.latest_ns = joined.latest_ns.max(source.latest_ns);
            joined.level = joined.level.max(source.level + u32::from(sources.len() > 1));
        }
        for schema in table::PARTITIONED {
            let mut sources =
                sources.iter().filter(|s| s.tables.contains_key(schema.name)).peekable();
            if sources.peek().is_none() {
                continue;
            }
            let mut table = Table::new(schema);
            let mut writer = Writer::create(&self.folder.join(joined.file(schema.name)), &table)?;
            for source in sources {
                let path = self.folder.join(source.file(schema.name));
                let bytes = fs::read(&path).map_err(anyhow::Error::from);
                let left_out = bytes
                    .and_then(|bytes| {
                        writer.append(bytes.into(), unwanted, &mut table, &mut self.encoder)
                    })
                    .inspect_err(|_| _ = self.damaged.insert(source.name.clone()))
                    .with_context(|| path.display().to_string())?;
                if schema.name == table::TRACES.name {
                    joined.traces = joined.traces.saturating_sub(left_out as u64);
                }
            }
            writer.write(&mut table, &mut self.encoder)?;
            joined.tables.insert(schema.name.into(), writer.close()?);
        }
        Ok(())
    }

    /// Shows readers all changes so far, at once.
    pub fn publish(&mut self, now_ns: i64) -> Result<()> {
        if std::mem::take(&mut self.changed) || (now_ns != 0 && now_ns != self.manifest.now_ns) {
            self.manifest.now_ns = if now_ns == 0 { self.manifest.now_ns } else { now_ns };
            durable::replace(
                &self.folder.join(MANIFEST),
                &[&serde_json::to_vec(&self.manifest)?],
                false,
            )?;
        }
        self.sweep();
        Ok(())
    }

    /// Makes what was published last durable, together with `state`.
    pub fn checkpoint(&mut self, state: &[u8]) -> Result<()> {
        let files = self.manifest.files();
        let new: BTreeSet<_> =
            files.difference(&self.durable).flat_map(|file| file.ancestors()).collect();
        // A file comes after its folders, so in reverse each is synced before what names it.
        new.iter().rev().try_for_each(|path| durable::sync(&self.folder.join(path)))?;
        durable::sync(&self.folder.join(MANIFEST))?;
        let checkpoint = self.folder.join(CHECKPOINT);
        durable::write_checked(
            &checkpoint,
            &[&serde_json::to_vec(&self.manifest)?, b"\n", state],
            true,
        )?;
        durable::sync(checkpoint.parent().unwrap_or(&self.folder))?;
        self.durable = files;
        self.sweep();
        Ok(())
    }

    /// Deletes the files that neither readers nor a restart need, and the folders they leave empty.
    fn sweep(&mut self) {
        for file in self.garbage.extract_if(.., |file| !self.durable.contains(file)) {
            _ = fs::remove_file(self.folder.join(&file));
            let folders =
                file.ancestors().skip(1).take_while(|folder| folder.components().count() > 1);
            _ = folders.map(|folder| self.folder.join(folder)).try_for_each(fs::remove_dir);
        }
    }
}

fn number_of(file: &Path) -> Option<u64> {
    let stem = file.file_stem()?.to_str().filter(|stem| stem.len() == 10)?;
    matches!(file.extension()?.to_str()?, "parquet" | "held" | "new").then(|| stem.parse().ok())?
}

/// The files below `folder` that are named as a store's, relative to it.
fn own_files(folder: &Path) -> Vec<PathBuf> {
    let tables = table::PARTITIONED.iter().chain(&table::CURRENT).map(|schema| schema.name);
    let mut folders: Vec<PathBuf> = tables.chain(["state"]).map(PathBuf::from).collect();
    let mut files = Vec::new();
    while let Some(below) = folders.pop() {
        for entry in fs::read_dir(folder.join(&below)).into_iter().flatten().flatten() {
            let path = below.join(entry.file_name());
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(path);
            } else if number_of(&path).is_some() {
                files.push(path);
            }
        }
    }
    files
}
