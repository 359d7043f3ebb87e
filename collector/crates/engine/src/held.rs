//! Unfinished traces that wait on the disk, and not in memory, for their late parts.
//!
//! They are held in groups. A group has a file of records, and provisional rows in the store. When
//! anything happens to one of its traces, the whole group goes back to the assembler.

use std::collections::BTreeMap;

use anyhow::Result;
use blkkin_assembly::{Assembler, Pending, Tree, Wait};
use blkkin_store::{Rows, Store};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// A group has about this many records at most, so that taking it back is quick.
const GROUP_RECORDS: usize = 400_000;
/// Groups with fewer records than this are joined once there are too many of them.
const SMALL_RECORDS: usize = 100_000;
const MAX_SMALL_GROUPS: usize = 16;
/// Past these limits, the oldest traces stop waiting and stay as they are.
const MAX_TRACES: usize = 4_000_000;
const MAX_GROUPS: usize = 4000;
const MAX_WAIT_NS: i64 = 24 * 3600 * 1_000_000_000;

#[derive(Default)]
struct Group {
    traces: Vec<u64>,
    records: usize,
    waits: Vec<Wait>,
}

/// What a group's file holds.
#[derive(Serialize, Deserialize)]
struct Content {
    waits: Vec<Wait>,
    traces: Vec<Pending>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Held {
    /// When each group was made.
    since_ns: BTreeMap<u64, i64>,
    #[serde(skip)]
    groups: HashMap<u64, Group>,
    #[serde(skip)]
    group_of: HashMap<u64, u64>,
    /// Traces that stopped waiting, and have not been counted yet.
    pub abandoned: u64,
}

impl Held {
    pub fn traces(&self) -> usize {
        self.group_of.len()
    }

    /// Reads what serializing leaves out.
    pub fn load(&mut self, store: &mut Store) {
        for group in self.since_ns.keys().copied().collect::<Vec<_>>() {
            if let Some(content) = self.read(group, store) {
                self.index(group, content);
            }
        }
    }

    fn index(&mut self, group: u64, content: Content) {
        let traces: Vec<u64> = content.traces.iter().map(|trace| trace.id).collect();
        self.group_of.extend(traces.iter().map(|&trace| (trace, group)));
        let records = content.traces.iter().map(Pending::record_count).sum();
        self.groups.insert(group, Group { traces, records, waits: content.waits });
    }

    fn forget(&mut self, group: u64) -> Vec<u64> {
        self.since_ns.remove(&group);
        let traces = self.groups.remove(&group).unwrap_or_default().traces;
        traces.iter().for_each(|trace| _ = self.group_of.remove(trace));
        traces
    }

    /// A group whose file is damaged keeps the rows that it has.
    fn read(&mut self, group: u64, store: &mut Store) -> Option<Content> {
        let content = store.read_held(group).and_then(|bytes| Ok(postcard::from_bytes(&bytes)?));
        content
            .inspect_err(|error| {
                eprintln!("late parts can no longer join some traces: {error:#}");
                self.abandoned += self.forget(group).len() as u64;
                store.settle(group);
            })
            .ok()
    }

    /// Moves the traces that arrived by `time` out of the assembler. `shown` is given each.
    pub fn take(
        &mut self,
        time: u64,
        assembler: &mut Assembler,
        store: &mut Store,
        mut shown: impl FnMut(&Tree),
    ) -> Result<()> {
        let mut unfinished = assembler.take_unfinished(time).into_iter().peekable();
        let mut rows = Rows::default();
        while unfinished.peek().is_some() {
            let (mut content, mut records) = (Content { waits: Vec::new(), traces: Vec::new() }, 0);
            while let Some(mut trace) = unfinished.next_if(|_| records < GROUP_RECORDS) {
                records += trace.record_count();
                let (tree, wait) = assembler.examine(&mut trace);
                if tree.is_kept() {
                    rows.add_trace(&tree);
                    shown(&tree);
                }
                content.waits.extend(wait);
                content.traces.push(trace);
            }
            let group = store.hold(&postcard::to_stdvec(&content)?)?;
            store.add(&mut rows, Some(group))?;
            self.since_ns.insert(group, assembler.now_ns());
            self.index(group, content);
        }
        Ok(())
    }

    fn give_back(&mut self, group: u64, assembler: &mut Assembler, store: &mut Store) {
        if let Some(content) = self.read(group, store) {
            self.forget(group);
            store.release(group);
            content.traces.into_iter().for_each(|trace| assembler.restore(trace));
        }
    }

    /// Gives back the group of a trace that has new records, if it is held.
    pub fn wake(&mut self, trace: u64, assembler: &mut Assembler, store: &mut Store) {
        if let Some(&group) = self.group_of.get(&trace) {
            self.give_back(group, assembler, store);
        }
    }

    /// Gives back one group for which a stream has changed enough. Returns whether there was one.
    pub fn wake_waiting(
        &mut self,
        after: &mut u64,
        assembler: &mut Assembler,
        store: &mut Store,
    ) -> bool {
        let mut groups = self.since_ns.range(*after + 1..).map(|(&group, _)| group);
        let over = groups
            .find(|group| self.groups[group].waits.iter().any(|wait| assembler.is_over(wait)));
        over.inspect(|&group| {
            *after = group;
            self.give_back(group, assembler, store);
        })
        .is_some()
    }

    /// Keeps the groups few, young and within `max_bytes`.
    pub fn tidy(&mut self, max_bytes: u64, assembler: &mut Assembler, store: &mut Store) {
        let oldest = assembler.now_ns().saturating_sub(MAX_WAIT_NS);
        while let Some((&group, &since_ns)) = self.since_ns.first_key_value()
            && (since_ns < oldest
                || self.traces() > MAX_TRACES
                || self.groups.len() > MAX_GROUPS
                || store.usage().held_bytes > max_bytes)
        {
            for trace in self.forget(group) {
                assembler.close(trace);
                self.abandoned += 1;
            }
            store.settle(group);
        }
        let small = self.groups.iter().filter(|(_, group)| group.records < SMALL_RECORDS);
        let small: Vec<u64> = small.map(|(&group, _)| group).collect();
        if small.len() > MAX_SMALL_GROUPS {
            small.into_iter().for_each(|group| self.give_back(group, assembler, store));
        }
    }
}
