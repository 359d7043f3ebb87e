//! Whatever happens to the batches or the collector, the store ends up the same.

use std::fs;
use std::path::Path;
use std::time::Duration;

use blkkin_assembly::catalogue::DETACHED;
use blkkin_engine::{Engine, Options};
use bytesize::ByteSize;
use fastrand::Rng;
use tempfile::{TempDir, tempdir};

use crate::simulation::{AFTER, MS, Sent, Simulation, WORK, stage};
use crate::stored::{content, lost, manifest, open, play, rows, states};

/// Ten seconds with writes, background work, a link, a long afterwork and a stuck request.
fn recording() -> Vec<Sent> {
    let mut s = Simulation::new(4);
    s.writes(40, 9000 * MS);
    let (root, end) = s.write(500 * MS, 1);
    let after = s.child(root, 0, AFTER, end - 1, 6000 * MS);
    s.mark(after, DETACHED, end - 1);
    let merged = s.request(500 * MS, 1);
    let wait = s.child(merged, 0, WORK, 500 * MS, end);
    s.link(wait, root, 500 * MS);
    s.end(merged, end);
    s.request(700 * MS, 1);
    let connect = s.root(stage("msgr.connect"), 100 * MS);
    s.end(connect, 5000 * MS);
    s.batches(10_000 * MS)
}

pub fn store_of(batches: &[Sent]) -> TempDir {
    let folder = tempdir().unwrap();
    let mut engine = open(folder.path());
    play(&mut engine, batches);
    engine.flush().unwrap();
    folder
}

/// Shuffled, some twice, and one process's up to a minute late.
pub fn disturbed(batches: &[Sent], random: &mut Rng) -> Vec<Sent> {
    let (spread, late) = (MS << random.u32(5..15), (random.usize(..4), random.i64(0..60_000 * MS)));
    let mut batches: Vec<Sent> =
        batches.iter().chain(batches.iter().filter(|_| random.u8(..4) == 0)).cloned().collect();
    for sent in &mut batches {
        sent.time += random.i64(0..spread) + if sent.process == late.0 { late.1 } else { 0 };
    }
    batches.sort_by_key(|sent| sent.time);
    batches
}

#[test]
fn shuffled_repeated_and_late_batches_give_the_same_store() {
    let batches = recording();
    let offline = tempdir().unwrap();
    let mut engine = open(offline.path());
    batches.iter().for_each(|sent| engine.ingest(&sent.batch()).unwrap());
    engine.flush().unwrap();
    assert_eq!(states(offline.path()), "complete 42, in_flight 1");
    let expected = content(offline.path());
    let [_, spans, _, links, background] = &expected;
    let target = |span: &&crate::stored::Row| {
        (&span["trace_key"], &span["span_id"])
            == (&links[0]["to_trace_key"], &links[0]["to_span_id"])
    };
    assert_eq!(spans.iter().find(target).unwrap()["stage"], "request");
    assert_eq!(background[0]["duration_ns"], (4900 * MS).to_string());

    for seed in 0..12 {
        let live = store_of(&disturbed(&batches, &mut Rng::with_seed(seed)));
        assert!(content(live.path()) == expected, "seed {seed}: {}", states(live.path()));
        assert_eq!(rows(live.path(), "losses"), [], "seed {seed}");
    }
}

fn files(folder: &Path) -> usize {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries
        .map(|path| {
            if path.is_dir() {
                files(&path)
            } else {
                usize::from(path.extension().is_some_and(|e| e == "parquet"))
            }
        })
        .sum()
}

#[test]
fn a_killed_collector_stores_each_record_once() {
    let batches = recording();
    let expected = content(store_of(&batches).path());
    for seed in 0..6 {
        let mut random = Rng::with_seed(seed);
        let (batches, folder) = (disturbed(&batches, &mut random), tempdir().unwrap());
        let mut acknowledged = 0;
        for _ in 0..4 {
            let killed_at = random.usize(acknowledged..batches.len());
            // Dropping an engine writes nothing, just like a kill.
            acknowledged += play(&mut open(folder.path()), &batches[acknowledged..killed_at]);
        }
        let mut engine = open(folder.path());
        play(&mut engine, &batches[acknowledged..]);
        engine.flush().unwrap();
        assert!(content(folder.path()) == expected, "seed {seed}: {}", states(folder.path()));
        let segments = manifest(folder.path())["segments"].as_array().unwrap().clone();
        let listed: usize =
            segments.iter().map(|segment| segment["tables"].as_object().unwrap().len()).sum();
        assert_eq!(files(folder.path()), listed, "seed {seed}");
    }
}

#[test]
fn a_lost_batch_is_counted_and_no_trace_without_it_is_called_complete() {
    let batches = recording();
    let [_, whole, ..] = content(store_of(&batches).path());
    for seed in 0..12 {
        let mut random = Rng::with_seed(seed);
        let mut kept = batches.clone();
        kept.retain(|sent| !(100 * MS..9500 * MS).contains(&sent.time) || random.u8(..50) > 0);
        let folder = store_of(&disturbed(&kept, &mut random));
        assert_eq!(
            lost(folder.path(), "missing_batches", "batches") as usize,
            batches.len() - kept.len()
        );
        let [traces, spans, ..] = content(folder.path());
        let complete: Vec<_> = traces.iter().filter(|trace| trace["state"] == "complete").collect();
        assert!((5..42).contains(&complete.len()), "seed {seed}: {}", states(folder.path()));
        // The afterwork's end may be lost long after its request was complete.
        for trace in complete.into_iter().filter(|trace| trace["span_count"] == "52") {
            let own = |span: &&crate::stored::Row| span["trace_key"] == trace["trace_key"];
            assert!(spans.iter().filter(own).eq(whole.iter().filter(own)), "seed {seed}");
        }
        let counts = traces
            .iter()
            .filter(|trace| trace["state"] == "complete")
            .map(|trace| &trace["span_count"]);
        assert!(counts.into_iter().all(|count| ["2", "52", "53"].contains(&count.as_str())));
    }
}

#[test]
fn requests_are_visible_in_time() {
    let mut s = Simulation::new(5);
    s.write(10 * MS, 1);
    s.request(10 * MS, 1);
    let batches = s.batches(5000 * MS);
    for (until, expected) in [(700, "complete 1"), (2200, "complete 1, in_flight 1")] {
        let folder = tempdir().unwrap();
        play(
            &mut open(folder.path()),
            &batches[..batches.partition_point(|sent| sent.time < until * MS)],
        );
        assert_eq!(states(folder.path()), expected);
    }
}

#[test]
fn after_a_switch_resent_batches_are_neither_stored_again_nor_missed() {
    let mut s = Simulation::new(6);
    for second in 0..3 {
        s.write((second * 1000 + 500) * MS, 1);
    }
    let batches = s.batches(3000 * MS);
    let until =
        |second: i64| &batches[..batches.partition_point(|sent| sent.time <= second * 1000 * MS)];
    let (first, second) = (tempdir().unwrap(), tempdir().unwrap());
    let mut engine = open(first.path());
    play(&mut engine, until(1));
    assert!(engine.switch(&first.path().join("store.json/below")).is_err());
    engine.switch(second.path()).unwrap();
    play(&mut engine, until(2));
    engine.switch(first.path()).unwrap();
    play(&mut engine, until(3));
    engine.flush().unwrap();
    assert_eq!([states(first.path()), states(second.path())], ["complete 2", "complete 1"]);
    assert_eq!([rows(first.path(), "losses"), rows(second.path(), "losses")], [[], []]);
}

#[test]
fn the_size_cap_drops_the_oldest_traces_and_counts_them() {
    let mut s = Simulation::new(7);
    s.writes(600, 30_000 * MS);
    let folder = tempdir().unwrap();
    let options = Options { store_size: ByteSize::kib(150), ..Options::offline() };
    let mut engine = Engine::open(folder.path(), &options).unwrap();
    play(&mut engine, &s.batches(31_000 * MS));
    engine.flush().unwrap();
    let (traces, dropped) =
        (rows(folder.path(), "traces"), lost(folder.path(), "store_cap", "traces"));
    assert!(dropped > 0 && !traces.is_empty());
    assert_eq!(traces.len() as u64 + dropped, 600);
    assert!(traces.iter().all(|trace| trace["partition"].ends_with("hour=08/")));
    assert!(engine.status()["bytes"].as_u64().unwrap() <= 152 << 10);
}

#[test]
fn the_age_cap_drops_old_traces_and_compaction_keeps_files_few() {
    let mut s = Simulation::new(8);
    // In the past, since the cap never runs ahead of the collector's own clock.
    s.processes.iter_mut().for_each(|process| process.skew = -100_000_000_000 * MS);
    s.writes(300, 60_000 * MS);
    let batches = s.batches(61_000 * MS);
    assert!(manifest(store_of(&batches).path())["segments"].as_array().unwrap().len() < 24);

    let folder = tempdir().unwrap();
    let options = Options { store_age: Duration::from_secs(10).into(), ..Options::offline() };
    let mut engine = Engine::open(folder.path(), &options).unwrap();
    play(&mut engine, &batches);
    engine.flush().unwrap();
    let kept = rows(folder.path(), "traces").len() as u64;
    assert!((30..150).contains(&kept), "{kept}");
    assert_eq!(kept + lost(folder.path(), "store_cap", "traces"), 300);
}
