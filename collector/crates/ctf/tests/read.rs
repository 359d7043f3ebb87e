mod support;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use blkkin_batch::Batch;
use blkkin_ctf::{Follower, Losses, Metadata, Position};
use support::{HEAD, METADATA, PAGE, Packet, RECORDING, Trace};
use tempfile::tempdir;

const PATIENT: Duration = Duration::from_secs(3600);

fn live(root: &Path) -> Follower {
    Follower::live(root.to_owned(), Position::default(), PATIENT)
}

/// What `describe` makes of each batch, and the damage that was met.
fn read<T>(follower: &mut Follower, describe: fn(&Batch) -> T) -> (Vec<T>, Vec<String>) {
    let (mut found, mut damage, mut buffer) = (Vec::new(), Vec::new(), Vec::new());
    while let Some(packet) = follower.next_packet(&mut buffer) {
        match packet {
            Ok(batches) => found.extend(batches.iter().map(describe)),
            Err(error) => damage.push(error.to_string()),
        }
    }
    (found, damage)
}

fn read_finished(root: &Path) -> (Vec<u64>, Vec<String>) {
    read(&mut Follower::finished(vec![root.to_owned()]), |batch| batch.sequence)
}

#[track_caller]
fn news(follower: &mut Follower) -> Vec<u64> {
    follower.refresh_fully();
    let (sequences, damage) = read(follower, |batch| batch.sequence);
    assert_eq!(damage, [""; 0]);
    sequences
}

fn as_babeltrace_prints(b: &Batch) -> String {
    let word = |(i, word): (usize, &[u8; 8])| format!(" [{i}] = {:#X}", u64::from_le_bytes(*word));
    format!(
        "{}, flags = {}, stream = {:#X}, sequence = {}, boot = {:#X}, pid = {}, host = {:?}, \
         service = {:?}, anchor_tick = {}, anchor_ns = {}, anchor_wall_ns = {}, tick_scale = {}, \
         flushed_tick = {}, dropped = {}, first_span = {:#X}, first_trace = {:#X}, \
         first_tick = {}, names = {:?}, _words_length = {}, words = [{} ] }}",
        b.format,
        b.flags,
        b.stream,
        b.sequence,
        b.boot,
        b.pid,
        b.host,
        b.service,
        b.anchor_tick,
        b.anchor_ns,
        b.anchor_wall_ns,
        b.tick_scale,
        b.flushed_tick,
        b.dropped,
        b.first_span,
        b.first_trace,
        b.first_tick,
        b.names,
        b.words.len(),
        b.words.iter().enumerate().map(word).collect::<Vec<_>>().join(","),
    )
}

#[test]
fn every_field_of_a_real_recording_equals_babeltraces() {
    let output = Command::new("babeltrace2").arg(RECORDING).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    let mut theirs: Vec<_> =
        text.lines().filter_map(|l| Some(l.split_once("{ format = ")?.1)).collect();
    let (mut ours, damage) =
        read(&mut Follower::finished(vec![RECORDING.into()]), as_babeltrace_prints);
    theirs.sort_unstable();
    ours.sort_unstable();
    assert_eq!((ours.len(), damage.len()), (26, 0));
    assert_eq!(ours, theirs);
}

#[test]
fn a_packet_is_read_once_it_is_whole() {
    let root = tempdir().unwrap();
    let trace = Trace::new(root.path(), "t");
    let mut follower = live(root.path());
    for sequence in 0..2 {
        let bytes = Packet::numbered(sequence).bytes();
        for part in [0..0, 0..10, 10..HEAD + 10, HEAD + 10..PAGE - 1] {
            trace.append("c_0_0", &bytes[part]);
            assert_eq!(news(&mut follower), []);
        }
        trace.append("c_0_0", &bytes[PAGE - 1..]);
        assert_eq!(news(&mut follower), [sequence]);
    }
}

#[test]
fn the_cheap_refresh_sees_new_packets_files_and_traces() {
    let root = tempdir().unwrap();
    let mut follower = live(root.path());
    let mut expect = |sequence: u64| {
        let found = (0..100).find_map(|_| {
            follower.refresh();
            std::thread::sleep(Duration::from_millis(20));
            read(&mut follower, |batch| batch.sequence).0.pop()
        });
        assert_eq!(found, Some(sequence));
    };
    let trace = Trace::new(root.path(), "node/first/ust/uid/0/64-bit");
    trace.append("c_1_0", &[]);
    for (file, sequence) in [("c_0_0", 0), ("c_0_0", 1), ("c_0_1", 2)] {
        trace.add(file, [sequence]);
        expect(sequence);
    }
    trace.append("c_1_0", &Packet { cpu: 1, batches: vec![50], ..Packet::default() }.bytes());
    expect(50);
    Trace::new(root.path(), "node/second/ust/uid/64045/64-bit").add("c_0_0", [0]);
    expect(0);
}

#[test]
fn data_waits_for_its_metadata() {
    let root = tempdir().unwrap();
    let trace = Trace::without_metadata(root.path(), "t");
    trace.add("c_0_0", 0..2);
    let mut follower = live(root.path());
    let mut found = Vec::new();
    for part in METADATA.chunks(500) {
        found.extend(news(&mut follower));
        trace.append("metadata", part);
    }
    found.extend(news(&mut follower));
    assert_eq!((found, follower.position().lost), (vec![0, 1], Losses::default()));
}

#[test]
fn an_event_that_is_never_described_is_counted_as_damage() {
    let root = tempdir().unwrap();
    let trace = Trace::new(root.path(), "t");
    let mut unknown = Packet::numbered(0).bytes();
    unknown[HEAD] = 99;
    trace.append("c_0_0", &unknown);
    trace.add("c_0_0", [1]);
    assert_eq!(news(&mut live(root.path())), []);

    let mut follower = Follower::live(root.path().to_owned(), Position::default(), Duration::ZERO);
    let (found, damage) = read(&mut follower, |batch| batch.sequence);
    assert_eq!(found, [1]);
    assert!(damage[0].ends_with("c_0_0, at byte 0: the metadata does not describe event 99"));
    assert_eq!(follower.position().lost, Losses { damaged_packets: 1, ..Losses::default() });
}

#[test]
fn streams_are_merged_by_time_and_discards_are_summed() {
    let root = tempdir().unwrap();
    let trace = Trace::new(root.path(), "t");
    for (cpu, sequence, time, discarded) in [(0, 0, 1, 0), (0, 1, 4, 5), (0, 2, 5, 7), (1, 0, 2, 1)]
    {
        let packet = Packet { cpu, sequence, time, discarded, batches: vec![time], words: 0 };
        trace.append(&format!("c_{cpu}"), &packet.bytes());
    }
    let mut follower = live(root.path());
    assert_eq!(news(&mut follower), [1, 2, 4, 5]);
    assert_eq!(follower.position().lost, Losses { discarded_events: 8, ..Losses::default() });
}

#[test]
fn each_packet_of_a_ring_is_read_once_or_counted_whenever_the_reader_restarts() {
    const PER_FILE: u64 = 3;
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let root = tempdir().unwrap();
        let trace = Trace::new(root.path(), "t");
        let mut follower = live(root.path());
        let (mut found, mut written) = (Vec::new(), 0);
        let longest_pause = if seed % 2 == 0 { 2 * PER_FILE } else { 5 * PER_FILE };
        for _ in 0..20 {
            // Between finding a packet and reading it, its file can be replaced.
            follower.refresh();
            for _ in 0..random.u64(0..=longest_pause) {
                let file = format!("c_0_{}", written / PER_FILE % 3);
                if written % PER_FILE == 0 {
                    trace.remove(&file);
                }
                trace.add(&file, [written]);
                written += 1;
            }
            if random.bool() {
                follower = Follower::live(root.path().into(), follower.position().clone(), PATIENT);
            }
            found.extend(read(&mut follower, |batch| batch.sequence).0);
            found.extend(news(&mut follower));
        }
        let overwritten = follower.position().lost.overwritten_packets;
        assert!(found.is_sorted_by(|a, b| a < b), "seed {seed}");
        assert_eq!(found.len() as u64 + overwritten, written, "seed {seed}");
        assert_eq!(overwritten == 0, seed % 2 == 0, "seed {seed}");
    }
}

#[test]
fn a_removed_trace_is_forgotten() {
    let root = tempdir().unwrap();
    let trace = Trace::new(root.path(), "t");
    trace.add("c_0", [0]);
    let mut follower = live(root.path());
    assert_eq!(news(&mut follower), [0]);
    assert!(!follower.position().agrees_below(&Position::default(), &trace.0));
    fs::remove_dir_all(&trace.0).unwrap();
    assert_eq!(news(&mut follower), []);
    assert_eq!(follower.position(), &Position::default());
}

#[test]
fn damage_costs_one_packet_and_is_named() {
    const CONTENT_SIZE: usize = 48;
    const PACKET_SIZE: usize = 56;
    let cases: [(usize, &[u8], &str); 6] = [
        (0, b"junk", "no CTF packet starts here"),
        (4, b"junk", "a packet belongs to another stream"),
        (PACKET_SIZE, &[0xff; 8], "a packet is over the limit of 268435456 bytes"),
        (PACKET_SIZE, &[0; 8], "a packet's content does not fit its size"),
        (PACKET_SIZE + 2, &[0x10], "the data is cut short"),
        (CONTENT_SIZE + 1, &[3], "the data is cut short"),
    ];
    for (at, junk, reason) in cases {
        let root = tempdir().unwrap();
        let trace = Trace::new(root.path(), "t");
        let mut bytes = [0, 1, 2].map(|sequence| Packet::numbered(sequence).bytes()).concat();
        bytes[PAGE + at..][..junk.len()].copy_from_slice(junk);
        trace.append("c_0", &bytes);
        let message = format!("{}/c_0, at byte 4096: {reason}", trace.0.display());
        assert_eq!(read_finished(root.path()), (vec![0, 2], vec![message]));
    }
}

#[test]
fn a_finished_recording_may_not_be_cut_short() {
    for (file, length) in [("c_0", PAGE + 100), ("c_0", 10), ("metadata", 5000), ("metadata", 0)] {
        let root = tempdir().unwrap();
        let trace = Trace::new(root.path(), "t");
        trace.add("c_0", 0..2);
        fs::File::options()
            .write(true)
            .open(trace.0.join(file))
            .unwrap()
            .set_len(length as u64)
            .unwrap();
        let (_, damage) = read_finished(root.path());
        assert!(matches!(&damage[..], [one] if one.contains(file)), "{damage:?}");
    }
}

#[test]
fn a_rotated_chunk_has_lost_nothing_and_a_kernel_trace_is_passed_over() {
    let root = tempdir().unwrap();
    Trace::new(root.path(), "ust").add("c_0", 40..42);
    let kernel = Trace::without_metadata(root.path(), "kernel");
    kernel.append("metadata", b"/* CTF 1.8 */ env { domain = \"kernel\"; };");
    kernel.append("c_0", b"whatever");
    let mut follower = Follower::finished(vec![root.path().into()]);
    assert_eq!(read(&mut follower, |batch| batch.sequence), (vec![40, 41], vec![]));
    assert_eq!(follower.position().lost, Losses::default());
}

#[test]
fn hostile_metadata_is_refused() {
    let refusal = |text: &str| {
        let metadata = Metadata::parse(format!("/* CTF 1.8 */\n{text}").as_bytes());
        metadata.and_then(|metadata| metadata.head(&[0; 64])).unwrap_err().to_string()
    };
    let with_header = |fields: &str| {
        refusal(&format!("trace {{ byte_order = le; packet.header := struct {{ {fields} }}; }};"))
    };
    let nested = "line 2 of the metadata: types are nested more than 32 deep";
    assert_eq!(refusal(&"struct {".repeat(100_000)), nested);
    assert_eq!(with_header(&format!("string s{};", "[1]".repeat(100))), nested);
    assert_eq!(with_header("struct {} a[4000000000][4000000000];"), "an event has too many fields");
    assert_eq!(
        with_header("integer { size = 64; } a[0xffffffffffffffff];"),
        "the data is cut short"
    );
    assert!(with_header("integer { size = 8; align = 0; } a;").ends_with("usable alignment"));
    assert!(with_header("integer { size = 65; } a;").ends_with("1 to 64 bits"));
    assert_eq!(refusal("trace { byte_order = be; };"), "big-endian traces are not supported");
    assert!(refusal(&" ".repeat(16 << 20)).contains("over the limit"));
}

#[test]
fn mutated_input_never_panics() {
    let packets = fs::read(Path::new(RECORDING).join("rich_1")).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for round in 0..4000 {
        let (mut metadata, mut packets) = (METADATA.to_vec(), packets.clone());
        let victim = if round % 2 == 0 { &mut metadata } else { &mut packets };
        for _ in 0..random.usize(1..4) {
            let (to, from) = (random.usize(..victim.len()), random.usize(..victim.len()));
            victim[to] = victim[from];
        }
        let read = Metadata::parse(&metadata).and_then(|metadata| metadata.batches(&packets));
        refused += usize::from(read.is_err());
    }
    assert!((200..3800).contains(&refused), "{refused}");
}
