//! The list of a store's files. Replacing it is what changes the store.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

pub const FORMAT: u32 = 1;

pub fn check_format(path: &Path, format: u32) -> Result<()> {
    ensure!(
        format == FORMAT,
        "{} has store format {format}; this collector writes format {FORMAT}",
        path.display()
    );
    Ok(())
}

/// Files that were written together, one for each table that had rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Segment {
    /// The files' path below their table's folder, without the extension.
    pub name: String,
    /// The files' sizes.
    pub tables: BTreeMap<String, u64>,
    pub in_flight: u64,
    pub traces: u64,
    /// Hours since the Unix epoch. None for the tables that show the present.
    pub hour: Option<i64>,
    pub latest_ns: i64,
    /// How often its rows have been compacted.
    pub level: u32,
    /// While it is provisional, the group of held records that it was made from.
    pub held: Option<u64>,
}

impl Segment {
    pub fn new(number: u64, hour: Option<i64>) -> Self {
        let folder = hour.map_or_else(String::new, |hour| {
            let time = UNIX_EPOCH + Duration::from_secs(hour.max(0) as u64 * 3600);
            let time = humantime::format_rfc3339_seconds(time).to_string();
            format!("date={}/hour={}/", &time[..10], &time[11..13])
        });
        Self { name: format!("{folder}{number:010}"), hour, ..Self::default() }
    }

    pub fn file(&self, table: &str) -> PathBuf {
        format!("{table}/{}.parquet", self.name).into()
    }

    pub fn bytes(&self) -> u64 {
        self.tables.values().sum()
    }

    pub fn is_final(&self) -> bool {
        self.hour.is_some() && self.held.is_none()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub now_ns: i64,
    /// The last number that a segment or group was given.
    pub number: u64,
    pub segments: Vec<Segment>,
    /// The size of each group of held records.
    pub held: BTreeMap<u64, u64>,
}

pub fn held_file(group: u64) -> PathBuf {
    format!("state/{group:010}.held").into()
}

impl Manifest {
    pub fn empty() -> Self {
        Self { format: FORMAT, now_ns: 0, number: 0, segments: Vec::new(), held: BTreeMap::new() }
    }

    pub fn parse(path: &Path, json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let damaged = || format!("{} is damaged", path.display());
        check_format(path, serde_json::from_slice::<Version>(json).with_context(damaged)?.format)?;
        let manifest: Self = serde_json::from_slice(json).with_context(damaged)?;
        let inside =
            |file: &PathBuf| file.components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(
            manifest.files().iter().all(inside),
            "{} names a file outside the store",
            path.display()
        );
        Ok(manifest)
    }

    pub fn next_number(&mut self) -> u64 {
        self.number += 1;
        self.number
    }

    /// Relative to the store.
    pub fn files(&self) -> BTreeSet<PathBuf> {
        let tables = self
            .segments
            .iter()
            .flat_map(|segment| segment.tables.keys().map(|table| segment.file(table)));
        tables.chain(self.held.keys().map(|&group| held_file(group))).collect()
    }
}
