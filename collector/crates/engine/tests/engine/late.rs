//! Parts that nothing in their trace announces: they may come after it is stored.

use blkkin_assembly::catalogue::DETACHED;
use fastrand::Rng;
use tempfile::tempdir;

use crate::delivery::{disturbed, store_of};
use crate::simulation::*;
use crate::stored::{content, lost, open, play, rows, states};

pub const OUTSIDE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
pub const CALLER: &str = "00f067aa0ba902b7";

/// A request from another tracer's span to the service `front`, which calls the service `back`.
pub fn two_services() -> Simulation {
    let mut s = Simulation::new(1);
    (s.processes[0].service, s.processes[1].service) = ("front".into(), "back".into());
    let trace = u128::from_str_radix(OUTSIDE, 16).unwrap() as u64;
    let [front, back] = [0, 1].map(|process| {
        let root = s.enter(trace, process, app("app.server"), MS + 20 * process as i64);
        s.text(root, app("trace_id"), OUTSIDE, MS + 20);
        root
    });
    s.text(front, app("caller"), CALLER, MS + 20);
    s.text(front, app("name"), "GET", MS + 20);
    s.text(front, app("name"), "GET /photo", MS + 21);
    s.text(front, app("tag"), "query=a=b", MS + 21);
    let call = s.child(front, 0, app("app.client"), MS + 10, MS + 90);
    s.caller(back, call, MS + 20);
    s.text(back, app("log"), "found it", MS + 30);
    s.child(back, 1, WORK, MS + 40, MS + 70);
    s.end(back, MS + 80);
    s.end(front, MS + 100);
    s
}

/// One process's batches come ten seconds late.
pub fn delayed(batches: &[Sent], process: usize) -> Vec<Sent> {
    let mut batches = batches.to_vec();
    let late = batches.iter_mut().filter(|sent| sent.process == process);
    late.for_each(|sent| sent.time += 10_000 * MS);
    batches.sort_by_key(|sent| sent.time);
    batches
}

fn columns(folder: &std::path::Path, table: &str, names: &str) -> Vec<String> {
    let line = |row: &crate::stored::Row| {
        names.split(' ').map(|name| &*row[name]).collect::<Vec<_>>().join(" ")
    };
    let mut lines: Vec<_> = rows(folder, table).iter().map(line).collect();
    lines.sort();
    lines
}

#[test]
fn two_services_make_one_tree_whichever_reports_first() {
    let batches = two_services().batches(3000 * MS);
    let store = store_of(&batches);
    assert_eq!(states(store.path()), "complete 1");
    assert_eq!(
        columns(store.path(), "spans", "service stage critical_ns"),
        ["back app.server 30", "back work 30", "front GET /photo 20", "front app.client 20"]
    );
    assert_eq!(columns(store.path(), "wide_ids", "high"), [0x4bf9_2f35_77b3_4da6_i64.to_string()]);
    let notes = columns(store.path(), "annotations", "key text");
    assert_eq!(
        notes[2..],
        ["log found it", "query a=b", "span.kind client", "span.kind server", "span.kind server"]
    );
    for process in [0, 1] {
        let late = store_of(&delayed(&batches, process));
        assert_eq!(content(late.path()), content(store.path()));
        assert_eq!(
            (rows(late.path(), "wide_ids").len(), rows(late.path(), "losses").len()),
            (1, 0)
        );
    }
}

#[test]
fn a_second_request_of_an_outside_trace_joins_the_first_off_its_critical_path() {
    let mut s = two_services();
    let trace = u128::from_str_radix(OUTSIDE, 16).unwrap() as u64;
    let again = s.enter(trace, 0, app("app.server"), 5000 * MS);
    s.text(again, app("caller"), CALLER, 5000 * MS);
    s.end(again, 5001 * MS);
    let store = store_of(&s.batches(8000 * MS));
    assert_eq!(columns(store.path(), "traces", "state duration_ns span_count"), ["complete 100 5"]);
}

#[test]
fn late_parts_give_the_same_store_in_any_order() {
    let mut s = Simulation::new(2);
    s.add_process("client", "unannounced");
    for (root, end) in s.writes(60, 9000 * MS) {
        s.child(root, 4, WORK, end - 900, end - 100);
    }
    for (root, end) in s.writes(10, 2000 * MS) {
        for (from, to) in [(3000, 3001), (4000, 7000)] {
            let after = s.child(root, 2, AFTER, end + from * MS, end + to * MS);
            s.mark(after, DETACHED, end + from * MS);
        }
    }
    // Nobody misses the late part of a request that is not kept.
    let (unwanted, end) = s.write(MS, 0);
    s.child(unwanted, 0, AFTER, end + 3000 * MS, end + 3001 * MS);
    let batches = s.batches(10_000 * MS);

    let offline = tempdir().unwrap();
    let mut engine = open(offline.path());
    batches.iter().for_each(|sent| engine.ingest(&sent.batch()).unwrap());
    engine.flush().unwrap();
    let counts = columns(offline.path(), "traces", "state span_count");
    assert_eq!(counts, [&["complete 53"; 60][..], &["complete 54"; 10]].concat());

    let expected = content(offline.path());
    let orders = (0..6).map(|seed| disturbed(&batches, &mut Rng::with_seed(seed)));
    for (number, order) in orders.chain([delayed(&batches, 4), batches.clone()]).enumerate() {
        let folder = tempdir().unwrap();
        let mut engine = open(folder.path());
        play(&mut engine, &order);
        engine.flush().unwrap();
        assert!(content(folder.path()) == expected, "order {number}: {}", states(folder.path()));
        assert_eq!(rows(folder.path(), "losses"), [], "order {number}");
        let status = engine.status();
        assert_eq!([&status["traces"], &status["since_start"]["traces"]], [70, 70]);
    }
}

#[test]
fn a_trace_stays_visible_while_a_late_part_joins_it_across_a_kill() {
    let mut s = Simulation::new(3);
    let (root, _) = s.write(MS, 1);
    let after = s.child(root, 0, AFTER, 3500 * MS, 9000 * MS);
    s.mark(after, DETACHED, 3500 * MS);
    let batches = s.batches(10_000 * MS);
    let folder = tempdir().unwrap();
    let durable = play(
        &mut open(folder.path()),
        &batches[..batches.partition_point(|sent| sent.time < 4700 * MS)],
    );
    assert!(batches[durable].time > 3600 * MS);
    assert_eq!(columns(folder.path(), "traces", "state span_count"), ["complete 52"]);

    let mut engine = open(folder.path());
    play(&mut engine, &batches[durable..]);
    engine.flush().unwrap();
    assert_eq!(columns(folder.path(), "traces", "state span_count"), ["complete 53"]);
}

#[test]
fn a_part_that_comes_after_the_records_are_gone_is_counted() {
    let mut s = Simulation::new(4);
    let (root, _) = s.write(MS, 1);
    s.child(root, 0, AFTER, 3000 * MS, 3001 * MS);
    // With their texts, these hold more than the memory for finished traces.
    let filler = "x".repeat(512).leak();
    for _ in 0..1100 {
        let root = s.request(1000 * MS, 1);
        (0..100).for_each(|_| s.text(root, app("name"), filler, 1000 * MS));
        s.end(root, 1001 * MS);
    }
    let store = store_of(&s.batches(4000 * MS));
    assert_eq!(states(store.path()), "complete 1101");
    assert_eq!(lost(store.path(), "refused_records", "records"), 2);
}

#[test]
fn work_that_nobody_waits_for_is_stored_only_with_its_request() {
    let mut s = Simulation::new(5);
    let (root, _) = s.write(MS, 1);
    s.child(root, 1, stage("bluestore.deferred_write"), 3500 * MS, 3501 * MS);
    let batches = s.batches(7000 * MS);
    let (early, late) = batches.split_at(batches.partition_point(|sent| sent.time < 2000 * MS));
    assert!(rows(store_of(late).path(), "traces").is_empty());

    let end = late.last().unwrap().time;
    let early = early.iter().map(|sent| Sent { time: end + sent.time, ..sent.clone() });
    let store = store_of(&late.iter().cloned().chain(early).collect::<Vec<_>>());
    assert_eq!(columns(store.path(), "traces", "state span_count"), ["complete 53"]);
}
