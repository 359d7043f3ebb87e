//! Trees, states, the critical path and clocks.

use std::collections::BTreeMap;

use blkkin_assembly::catalogue::{CUT, DETACHED, ERROR, PEER, SLOW};
use blkkin_assembly::{Assembler, State, Tree};

use crate::simulation::{AFTER, EPOCH, MS, Sent, Simulation, Span, TRIP, WORK, stage};

/// Gives every trace to `take`, finished or not.
fn assemble(batches: &[Sent], mut take: impl FnMut(&Tree)) -> Assembler {
    let mut assembler = Assembler::default();
    for sent in batches {
        assembler.ingest(&sent.batch(), 1, |_, _| {}).unwrap();
        assembler.finish(&mut take);
    }
    for mut trace in assembler.take_unfinished(1) {
        take(&assembler.examine(&mut trace).0);
    }
    assembler.refresh_clocks();
    assembler
}

/// The state, and a line for each span: stage, service, start, duration and critical time.
fn picture(mut simulation: Simulation) -> String {
    let mut text = String::new();
    assemble(&simulation.batches(500 * MS), |tree| {
        text += tree.state.name();
        for span in tree.spans() {
            let depth = std::iter::successors(Some(span), |span| tree.parent(span)).count();
            let [duration, critical] = [span.duration(), span.critical()]
                .map(|ns| ns.map_or("-".into(), |ns| ns.to_string()));
            let (stage, service) =
                (&tree.catalogue.entry(span.stage).name, &tree.process(span.part).service);
            text += &format!(
                "\n{:1$}{stage} {service} {2}+{duration} {critical}",
                "",
                6 + 2 * depth,
                span.start - EPOCH
            );
        }
    });
    text
}

#[test]
fn work_that_goes_on_after_a_message_is_off_the_critical_path() {
    let mut s = Simulation::new(1);
    let root = s.request(0, 1);
    let trip = s.child(root, 0, TRIP, 10, 100);
    s.send(trip, 0, 10, 20);
    s.child(trip, 0, AFTER, 21, 45);
    s.receive(trip, 1, 30, 35);
    s.child(trip, 1, WORK, 40, 99);
    s.send(trip, 1, 60, 65);
    s.receive(trip, 0, 80, 90);
    s.child(trip, 0, AFTER, 95, 130);
    let detached = s.child(root, 0, AFTER, 5, 105);
    s.mark(detached, DETACHED, 5);
    s.end(root, 110);
    let expected = "complete
        request qemu 0+110 20
          after qemu 5+100 0
          trip qemu 10+90 10
            msgr.frame qemu 10+10 10
            msgr.network qemu 20+10 10
            after qemu 21+24 0
            msgr.receive osd.1 30+5 5
            work osd.1 40+59 20
            msgr.frame osd.1 60+5 5
            msgr.network osd.1 65+15 15
            msgr.receive qemu 80+10 10
            after qemu 95+35 5";
    assert_eq!(picture(s), expected);
}

/// A thread submits I/O, and is still in that call when another thread has ended the span.
fn outlasted_span() -> Simulation {
    let mut s = Simulation::new(1);
    let root = s.request(0, 1);
    let work = s.child(root, 0, WORK, 10, 50);
    let call = s.child(work, 0, stage("kernel.syscall"), 8, 90);
    s.child(call, 0, stage("kernel.blocked"), 30, 60);
    let runnable = s.child(call, 0, stage("kernel.runnable"), 60, 80);
    s.mark(runnable, DETACHED, 60);
    let later = s.child(work, 0, stage("kernel.syscall"), 92, 99);
    s.child(later, 0, stage("kernel.runnable"), 94, 96);
    s.child(root, 0, AFTER, 50, 70);
    s.end(root, 100);
    s
}

#[test]
fn kernel_spans_are_cut_to_their_parents() {
    let expected = "complete
        request qemu 0+100 40
          work qemu 10+40 0
            kernel.syscall qemu 10+40 20
              kernel.blocked qemu 30+20 20
          after qemu 50+20 20";
    assert_eq!(picture(outlasted_span()), expected);
    let mut notes = Vec::new();
    assemble(&outlasted_span().batches(500 * MS), |tree| notes.push(tree.annotations().count()));
    assert_eq!(notes, [0]);
}

#[test]
fn a_request_in_flight_shows_where_it_waits() {
    let mut s = Simulation::new(1);
    let root = s.request(0, 1);
    let trip = s.begin(root, 0, TRIP, 10);
    s.send(trip, 0, 10, 20);
    let expected = "in_flight
        request qemu 0+- -
          trip qemu 10+- -
            msgr.frame qemu 10+10 -";
    assert_eq!(picture(s), expected);
}

#[test]
fn a_message_that_nobody_recorded_is_a_cut_only_if_the_reply_says_so() {
    for (cut, expected) in
        [(true, (State::Cut, Some("osd.7".into()))), (false, (State::Incomplete, None))]
    {
        let mut s = Simulation::new(1);
        let root = s.request(0, 1);
        let trip = s.child(root, 0, TRIP, 10, 90);
        s.value(trip, PEER, 7 * 256 + 4, 10);
        s.send(trip, 0, 10, 20);
        if cut {
            s.mark(trip, CUT, 80);
        }
        s.end(root, 100);
        let mut found = Vec::new();
        assemble(&s.batches(500 * MS), |tree| found.push((tree.state, tree.cut_at())));
        assert_eq!(found, [expected]);
    }
}

#[test]
fn a_call_waits_for_its_child_in_the_other_process() {
    for (answered, expected) in [(true, State::Complete), (false, State::Incomplete)] {
        let mut s = Simulation::new(1);
        let root = s.request(0, 1);
        let call = s.child(root, 0, stage("archip.volume_call"), 10, 90);
        s.processes[1].host = "client".into();
        s.child(call, usize::from(answered), WORK, 20, 80);
        s.end(root, 100);
        let mut found = Vec::new();
        assemble(&s.batches(500 * MS), |tree| found.push(tree.state));
        assert_eq!(found, [expected]);
    }
}

#[test]
fn object_and_pg_are_inherited_and_peer_is_not() {
    let mut s = Simulation::new(1);
    s.write(1, 1);
    let mut checked = 0;
    assemble(&s.batches(500 * MS), |tree| {
        for span in tree.spans() {
            let [object, pg, peer] = span.keys().map(|handle| handle.is_some());
            let below_op = std::iter::successors(Some(span), |span| tree.parent(span))
                .any(|span| span.stage == WORK);
            assert_eq!((object, pg, peer), (true, below_op, span.stage == TRIP));
            checked += 1;
        }
    });
    assert_eq!(checked, 52);
}

#[test]
fn a_request_of_weight_0_is_kept_only_for_a_reason() {
    let mut s = Simulation::new(1);
    let [plain, slow, failed, sampled] = [0, 0, 0, 9].map(|weight| s.write(1, weight));
    s.mark(slow.0, SLOW, slow.1);
    s.value(failed.0, ERROR, 5, failed.1);
    let mut kept = BTreeMap::new();
    assemble(&s.batches(500 * MS), |tree| _ = kept.insert(tree.id, (tree.is_kept(), tree.error())));
    assert_eq!(
        [plain, slow, failed, sampled].map(|write| kept[&write.0.trace]),
        [(false, Some(0)), (true, Some(0)), (true, Some(5)), (true, Some(0))]
    );
}

/// Children that run in parallel, overlap, outlive their parent and last no time at all.
fn grow(s: &mut Simulation, parent: Span, from: i64, to: i64, depth: u32) {
    for _ in 0..s.random.u32(..=depth) {
        let start = s.random.i64(from..=to);
        let end = s.random.i64(start..=to + (to - from) / 3);
        let detached = s.random.u8(..8) == 0;
        let child = s.child(parent, 0, if detached { AFTER } else { WORK }, start, end);
        if detached {
            s.mark(child, DETACHED, start);
        }
        grow(s, child, start, end, depth - 1);
    }
}

#[test]
fn the_critical_path_divides_the_root_exactly() {
    let mut s = Simulation::new(2);
    for _ in 0..500 {
        let (root, end) = (s.request(0, 1), 1 << s.random.u32(..20));
        grow(&mut s, root, 0, end, 5);
        s.end(root, end);
    }
    s.writes(200, 100 * MS);
    let mut traces = 0;
    assemble(&s.batches(500 * MS), |tree| {
        traces += 1;
        assert_eq!(tree.state, State::Complete);
        // By span: the critical time of it and its descendants.
        let mut below = BTreeMap::<u64, i64>::new();
        for span in tree.spans() {
            for above in std::iter::successors(Some(span), |span| tree.parent(span)) {
                *below.entry(tree.span_id(above)).or_default() += span.critical().unwrap();
            }
        }
        assert_eq!(Some(below[&1]), tree.root().unwrap().duration());
        for span in tree.spans() {
            assert!(
                below[&tree.span_id(span)]
                    <= if span.stage == AFTER { 0 } else { span.duration().unwrap() }
            );
            // A span is charged only for time in which it waits for no child.
            let end = |span: &blkkin_assembly::Span| span.start + span.duration().unwrap();
            let children = tree.spans().filter(|child| {
                child.stage != AFTER
                    && tree.parent(child).is_some_and(|parent| std::ptr::eq(parent, span))
            });
            let longest =
                children.map(|child| end(child).min(end(span)) - child.start).max().unwrap_or(0);
            assert!(
                span.stage == TRIP
                    || span.critical().unwrap() <= span.duration().unwrap() - longest
            );
        }
    });
    assert_eq!(traces, 700);
}

/// By trace, for each span: host, start, duration, and whether it is a network span.
type Times = BTreeMap<u64, Vec<(String, i64, i64, bool)>>;

fn times(skews: [i64; 4], delay: Option<(usize, i64)>) -> (Times, Assembler) {
    let mut s = Simulation::new(3);
    s.delay = delay;
    s.processes.iter_mut().zip(skews).for_each(|(process, skew)| process.skew = skew);
    s.writes(300, 3000 * MS);
    let mut times = Times::new();
    let assembler = assemble(&s.batches(3500 * MS), |tree| {
        assert_eq!(tree.state, State::Complete);
        let spans = tree.spans().map(|span| {
            (
                tree.process(span.part).host.clone(),
                span.start,
                span.duration().unwrap(),
                span.receiver().is_some(),
            )
        });
        times.insert(tree.id, spans.collect());
    });
    (times, assembler)
}

#[test]
fn skewed_clocks_are_corrected_and_no_host_is_distorted() {
    let skews = [0, 250 * MS, -40 * MS, 0];
    let ((truth, _), (corrected, assembler)) = (times([0; 4], None), times(skews, None));
    for ((_, clock), skew) in assembler.clocks().into_iter().zip(skews) {
        assert!((clock.offset_ns - skew).abs() <= clock.uncertainty_ns.min(100_000), "{clock:?}");
    }
    assert_eq!(assembler.clocks().len(), 4);
    for (truth, corrected) in truth.values().zip(corrected.values()) {
        for host in ["client", "node1", "node2", "node3"] {
            let intervals = |spans: &[(String, i64, i64, bool)]| {
                let mut own: Vec<_> = spans
                    .iter()
                    .filter(|span| span.0 == host && !span.3)
                    .map(|span| (span.1, span.2))
                    .collect();
                own.sort_unstable();
                (own[0].0, own.iter().map(|span| (span.0 - own[0].0, span.1)).collect::<Vec<_>>())
            };
            let (truth, corrected) = (intervals(truth), intervals(corrected));
            assert_eq!(truth.1, corrected.1);
            assert!((truth.0 - corrected.0).abs() < 500_000);
        }
        // A round trip's network time is what it truly was, so none has been clipped at 0.
        let network = |spans: &[(String, i64, i64, bool)]| {
            spans.iter().filter(|span| span.3).map(|span| span.2).sum::<i64>()
        };
        assert_eq!(network(truth), network(corrected));
    }
}

/// Asserts that each trace is complete, and that each message arrives within its round trip.
fn assert_causal(batches: &[Sent], traces: usize) -> Assembler {
    let mut seen = 0;
    let assembler = assemble(batches, |tree| {
        seen += 1;
        assert_eq!(tree.state, State::Complete);
        for network in tree.spans().filter(|span| span.receiver().is_some()) {
            let trip = tree.parent(network).unwrap();
            let end = |span: &blkkin_assembly::Span| span.start + span.duration().unwrap();
            assert!(trip.start < network.start && end(network) < end(trip));
        }
    });
    assert_eq!(seen, traces);
    assembler
}

fn changed(sent: &Sent, change: impl FnOnce(&mut blkkin_batch::Batch)) -> Sent {
    let (mut batch, mut bytes) = (sent.batch(), Vec::new());
    change(&mut batch);
    batch.encode(&mut bytes).unwrap();
    Sent { bytes, ..*sent }
}

#[test]
fn a_stepped_clock_and_a_reboot_are_survived() {
    const STEP: i64 = -3_600_000 * MS;
    let mut s = Simulation::new(9);
    s.writes(600, 3000 * MS);
    let step = |sent: &Sent| {
        let step = if sent.process == 2 && sent.time > 1450 * MS { STEP } else { 0 };
        changed(sent, |batch| batch.anchor_wall_ns = batch.anchor_wall_ns.wrapping_add_signed(step))
    };
    let mut batches: Vec<Sent> = s.batches(3500 * MS).iter().map(step).collect();
    let offset = |assembler: Assembler| assembler.clocks()[2].1.offset_ns;
    assert!((offset(assert_causal(&batches, 600)) - STEP).abs() < 100_000);

    // A minute later node2 has booted again, with its host time near 0 and its wall clock right.
    let mut s = Simulation::new(10);
    s.processes.iter_mut().for_each(|process| process.skew = 60_000 * MS);
    s.writes(100, 1000 * MS);
    batches.extend(s.batches(1500 * MS).iter().map(|sent| {
        changed(sent, |batch| {
            batch.stream += 100;
            if sent.process == 2 {
                (batch.boot, batch.anchor_ns) = (1, sent.time as u64);
            } else {
                batch.anchor_ns += 60_000 * MS as u64;
            }
        })
    }));
    assert_eq!(offset(assert_causal(&batches, 700)), 0);
}

#[test]
fn a_slow_link_is_network_time_and_not_skew() {
    let (times, assembler) = times([0; 4], Some((2, 5 * MS)));
    assert!(assembler.clocks().iter().all(|clock| clock.1.offset_ns == 0));
    for spans in times.values() {
        assert!(
            spans.iter().filter(|span| span.3 && span.0 == "node2").all(|span| span.2 > 5 * MS)
        );
    }
}
