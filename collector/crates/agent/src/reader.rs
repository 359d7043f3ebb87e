//! Moves batches from relayd's files to the outbox.

use std::path::Path;
use std::time::{Duration, Instant};

use blkkin_batch::{Batch, MAX_ENCODED};
use blkkin_ctf::{Follower, Position};
use blkkin_link::frame::MAX_DATA;

use crate::session::Session;
use crate::shared::Shared;
use crate::{IDLE_POLL, POLL, retire};

/// A chunk ends with the packet that brings it to this size.
const CHUNK: usize = 1 << 20;
/// Or in mid-packet, before one more batch could overfill a frame.
const LARGEST_CHUNK: usize = MAX_DATA - MAX_ENCODED - CHUNK;
const METADATA_PATIENCE: Duration = Duration::from_secs(10);
/// After recording stops, so that the drain that follows is quick.
const ALERT_FOR: Duration = Duration::from_secs(5);
const RETIRE_EVERY: Duration = Duration::from_secs(20);

struct Reader<'a> {
    shared: &'a Shared,
    follower: Follower,
    chunk: Vec<u8>,
    batches: u64,
    /// Whether the follower has moved since the last chunk.
    moved: bool,
}

pub fn run(shared: &Shared, traces: &Path, session: &Session) -> ! {
    let position = shared.lock().outbox.saved_position().clone();
    let follower = Follower::live(traces.to_owned(), position, METADATA_PATIENCE);
    let mut reader = Reader { shared, follower, chunk: Vec::new(), batches: 0, moved: false };
    let mut packet = Vec::new();
    let mut retired_at = Instant::now();
    let mut active_at = Instant::now();
    let mut asked = 0;
    loop {
        let pause = if active_at.elapsed() < ALERT_FOR { POLL } else { IDLE_POLL };
        let (wanted, draining) = {
            let mut state = shared.wait(pause, |state| state.drain_wanted != asked);
            state.outbox.maintain();
            (state.drain_wanted, state.drain_wanted != state.drain_read.0)
        };
        asked = wanted;
        if draining {
            reader.follower.refresh_fully();
        } else {
            reader.follower.refresh();
        }
        let read_all = reader.read(&mut packet);
        let recording = session.is_wanted();
        if recording {
            active_at = Instant::now();
        }
        shared.announce(|state| {
            state.recording = recording;
            state.polls += 1;
            if read_all && draining {
                state.drain_read = (wanted, state.outbox.end());
            }
            if read_all {
                state.pulse.caught_up(reader.follower.position().lost);
            }
        });

        if read_all && retired_at.elapsed() > RETIRE_EVERY {
            retired_at = Instant::now();
            let saved = shared.lock().outbox.saved_position().clone();
            let delivered = |folder: &Path| saved.agrees_below(reader.follower.position(), folder);
            retire::old_sessions(traces, retire::GRACE, delivered);
        }
    }
}

impl Reader<'_> {
    /// Returns false if the outbox filled up first.
    fn read(&mut self, packet: &mut Vec<u8>) -> bool {
        while self.shared.lock().outbox.has_room() {
            let outcome = self.follower.next_packet(packet);
            let exhausted = outcome.is_none();
            match outcome {
                Some(Ok(batches)) => self.add(&batches),
                Some(Err(damage)) => eprintln!("Skipped {damage}"),
                None => {}
            }
            self.moved |= !exhausted;
            if self.moved && (exhausted || self.chunk.len() >= CHUNK) {
                self.push(Some(self.follower.position().clone()));
                self.moved = false;
            }
            if exhausted {
                return true;
            }
        }
        false
    }

    fn add(&mut self, batches: &[Batch]) {
        self.shared.lock().pulse.observe(batches);
        for batch in batches {
            match batch.encode(&mut self.chunk) {
                Ok(()) => self.batches += 1,
                Err(error) => eprintln!("Skipped a batch of process {}: {error}", batch.pid),
            }
            if self.chunk.len() >= LARGEST_CHUNK {
                self.push(None);
            }
        }
    }

    fn push(&mut self, position: Option<Position>) {
        let batches = std::mem::take(&mut self.batches);
        let full = self.chunk.len() >= CHUNK;
        self.shared.lock().outbox.push(&mut self.chunk, batches, position);
        // The poll's end wakes the sender for the last chunk.
        if full {
            self.shared.announce(|_| ());
        }
    }
}
