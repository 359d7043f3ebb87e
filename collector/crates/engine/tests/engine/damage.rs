//! Bad input harms nothing.

use std::fs;
use std::time::Duration;

use blkkin_batch::Batch;
use blkkin_engine::{Engine, Options};
use fastrand::Rng;
use tempfile::tempdir;

use crate::simulation::{MS, Sent, Simulation};
use crate::stored::{content, lost, open, play, states};

fn recording(seed: u64) -> Vec<Sent> {
    let mut simulation = Simulation::new(seed);
    simulation.writes(6, 300 * MS);
    simulation.batches(600 * MS)
}

fn mutate(word: &mut u64, random: &mut Rng) {
    *word = match random.u8(..4) {
        0 => random.u64(..) >> random.u32(..64),
        1 => [0, 1, u64::MAX, i64::MAX as u64, (1 << 60) - 1][random.usize(..5)],
        _ => *word ^ 1 << random.u32(..64),
    };
}

/// The fuzz target for records. `BLKKIN_FUZZ_ROUNDS` makes it run longer.
#[test]
fn fuzzed_records_never_panic_or_harm_other_traces() {
    let rounds = std::env::var("BLKKIN_FUZZ_ROUNDS").map_or(1500, |rounds| rounds.parse().unwrap());
    let folder = tempdir().unwrap();
    let mut engine = open(folder.path());
    play(&mut engine, &recording(u64::MAX));
    engine.flush().unwrap();
    let [traces, spans, ..] = content(folder.path());
    assert_eq!(traces.len(), 6);

    for round in 0..rounds {
        let mut random = Rng::with_seed(round);
        let rarity = 1 << random.u32(4..10);
        for sent in &recording(round) {
            let mut batch = sent.batch();
            let mut words: Vec<u64> =
                batch.words.iter().map(|word| u64::from_le_bytes(*word)).collect();
            batch.stream += (round + 1) * 10;
            let Batch {
                sequence,
                anchor_tick,
                anchor_ns,
                anchor_wall_ns,
                tick_scale,
                flushed_tick,
                dropped,
                first_span,
                ..
            } = &mut batch;
            let header = [
                sequence,
                anchor_tick,
                anchor_ns,
                anchor_wall_ns,
                tick_scale,
                flushed_tick,
                dropped,
                first_span,
            ];
            for word in header.into_iter().chain(&mut words) {
                if random.u32(..rarity) == 0 {
                    mutate(word, &mut random);
                }
            }
            let words: Vec<_> = words.into_iter().map(u64::to_le_bytes).collect();
            engine.ingest(&Batch { words: &words, ..batch }).unwrap();
        }
        engine.tick_at(Duration::from_millis(round * 10)).unwrap();
    }
    engine.flush().unwrap();
    assert!(lost(folder.path(), "corrupt_batches", "batches") > 0);
    let after = ["traces", "spans"].map(|table| {
        crate::stored::rows_where(folder.path(), table, |key| {
            traces.iter().any(|trace| trace["trace_key"] == key)
        })
    });
    assert!(after == [traces, spans]);
}

#[test]
fn a_corrupt_batch_does_not_take_the_place_of_the_real_one() {
    let (folder, batches) = (tempdir().unwrap(), recording(1));
    let mut engine = open(folder.path());
    for sent in &batches {
        engine.ingest(&Batch { format: 2, ..sent.batch() }).unwrap();
        engine.ingest(&sent.batch()).unwrap();
    }
    engine.flush().unwrap();
    assert_eq!(states(folder.path()), "complete 6");
    assert_eq!(lost(folder.path(), "corrupt_batches", "batches") as usize, batches.len());
}

#[test]
fn a_store_that_cannot_be_continued_is_refused_and_left_alone() {
    let folder = tempdir().unwrap();
    let refusal =
        || format!("{:#}", Engine::open(folder.path(), &Options::offline()).err().unwrap());
    let mut engine = open(folder.path());
    play(&mut engine, &recording(1));
    engine.flush().unwrap();
    assert!(refusal().contains("another collector"));
    drop(engine);

    let checkpoint = folder.path().join("state/checkpoint");
    let mut bytes = fs::read(&checkpoint).unwrap();
    bytes[20] ^= 1;
    fs::write(&checkpoint, &bytes).unwrap();
    assert!(refusal().contains("checksum"));
    bytes[0] = 2;
    fs::write(&checkpoint, &bytes).unwrap();
    assert!(refusal().contains("store format 2"));

    fs::remove_dir_all(folder.path().join("state")).unwrap();
    drop(open(folder.path()));
    assert_eq!(states(folder.path()), "complete 6");
}
