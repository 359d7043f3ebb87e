//! Running an engine, and reading what it has published.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use blkkin_engine::{Engine, Options};
use parquet::file::reader::SerializedFileReader;
use parquet::record::Field;
use serde_json::Value;

use crate::simulation::{MS, Sent};

pub type Row = BTreeMap<String, String>;

pub fn open(folder: &Path) -> Engine {
    Engine::open(folder, &Options::offline()).unwrap()
}

/// Ingests the batches, with a tick for each 100 ms of their time. Returns how many are durable.
pub fn play(engine: &mut Engine, batches: &[Sent]) -> usize {
    let (mut durable, mut next_tick) = (0, 0);
    for (done, sent) in batches.iter().enumerate() {
        if sent.time >= next_tick {
            next_tick = sent.time + 100 * MS;
            if engine.tick_at(Duration::from_nanos(sent.time as u64)).unwrap() {
                durable = done;
            }
        }
        engine.ingest(&sent.batch()).unwrap();
    }
    durable
}

pub fn manifest(folder: &Path) -> Value {
    serde_json::from_slice(&fs::read(folder.join("store.json")).unwrap()).unwrap()
}

/// A table's rows, sorted, with their values as text and their file's folder as `partition`.
pub fn rows(folder: &Path, table: &str) -> Vec<Row> {
    rows_where(folder, table, |_| true)
}

/// Only the rows whose first column is `wanted`.
pub fn rows_where(folder: &Path, table: &str, wanted: impl Fn(&str) -> bool) -> Vec<Row> {
    let mut rows = Vec::new();
    for segment in manifest(folder)["segments"].as_array().unwrap() {
        if segment["tables"][table].is_null() {
            continue;
        }
        let name = segment["name"].as_str().unwrap();
        let file = File::open(folder.join(format!("{table}/{name}.parquet"))).unwrap();
        for row in SerializedFileReader::new(file).unwrap() {
            let cells = row.unwrap().into_columns();
            if !wanted(&cells[0].1.to_string()) {
                continue;
            }
            let cells = cells.into_iter().map(|(column, cell)| match cell {
                Field::Str(text) => (column, text),
                other => (column, other.to_string()),
            });
            rows.push(
                cells.chain([("partition".into(), name[..name.len() - 10].into())]).collect(),
            );
        }
    }
    rows.sort();
    rows
}

pub fn content(folder: &Path) -> [Vec<Row>; 5] {
    ["traces", "spans", "annotations", "links", "background"].map(|table| rows(folder, table))
}

/// How many traces are in each state, such as `complete 3, in_flight 1`.
pub fn states(folder: &Path) -> String {
    let mut counts = BTreeMap::new();
    for row in rows(folder, "traces") {
        *counts.entry(row["state"].clone()).or_insert(0) += 1;
    }
    counts.iter().map(|(state, count)| format!("{state} {count}")).collect::<Vec<_>>().join(", ")
}

pub fn lost(folder: &Path, cause: &str, column: &str) -> u64 {
    let losses = rows(folder, "losses").into_iter().filter(|row| row["cause"] == cause);
    losses.map(|row| row[column].parse::<u64>().unwrap()).sum()
}
