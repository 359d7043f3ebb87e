//! What the agent's threads share.

use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

use blkkin_link::Facts;

use crate::outbox::Outbox;
use crate::pulse::Pulse;

pub struct State {
    pub outbox: Outbox,
    pub pulse: Pulse,
    pub facts: Facts,
    pub recording: bool,
    /// Counts the times that the reader has looked at relayd's files.
    pub polls: u64,
    /// Counts the sender's requests to read all there is.
    pub drain_wanted: u64,
    /// The last such request that the reader met, and where the outbox ended then.
    pub drain_read: (u64, u64),
}

pub struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

impl Shared {
    pub fn new(outbox: Outbox) -> Self {
        let state = State {
            outbox,
            pulse: Pulse::default(),
            facts: Facts::new(),
            recording: false,
            polls: 0,
            drain_wanted: 0,
            drain_read: (0, 0),
        };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Makes a change that another thread may be waiting for.
    pub fn announce<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.lock());
        self.changed.notify_all();
        result
    }

    pub fn wait(&self, limit: Duration, until: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        self.changed.wait_timeout_while(self.lock(), limit, |state| !until(state)).unwrap().0
    }
}
