//! Writes files as relayd does, under the metadata of `recording/`. That is a real recording by
//! LTTng 2.13: channel `plain` has only batches, and `rich` has other events and contexts too.

#![allow(dead_code, reason = "each test program uses a part")]

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

pub const RECORDING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../ctf/tests/recording");
pub const METADATA: &[u8] = include_bytes!("../recording/metadata");
pub const PAGE: usize = 4096;
/// Where a packet's events begin.
pub const HEAD: usize = 84;
const PLAIN: &[u8] = include_bytes!("../recording/plain_0");

#[derive(Clone, Default)]
pub struct Packet {
    pub cpu: u64,
    pub sequence: u64,
    pub time: u64,
    pub discarded: u64,
    /// Their sequence numbers.
    pub batches: Vec<u64>,
    pub words: u32,
}

impl Packet {
    /// Holds one batch with the packet's own number.
    pub fn numbered(sequence: u64) -> Self {
        Self { sequence, time: sequence, batches: vec![sequence], ..Self::default() }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let wide = |numbers: &[u64]| numbers.iter().flat_map(|n| n.to_le_bytes()).collect();
        let mut events = Vec::new();
        for &sequence in &self.batches {
            let parts: [Vec<u8>; 7] = [
                vec![0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0],
                wide(&[7, sequence, 9]),
                b"\x2a\0\0\0node\0osd.0\0".to_vec(),
                wide(&[0; 9]),
                vec![0],
                self.words.to_le_bytes().to_vec(),
                vec![sequence as u8; 8 * self.words as usize],
            ];
            events.extend(parts.concat());
        }
        let content = HEAD + events.len();
        let size = content.next_multiple_of(PAGE);
        let (content_bits, bits) = (content as u64 * 8, size as u64 * 8);
        let context: Vec<u8> = wide(&[
            self.cpu,
            self.time,
            self.time,
            content_bits,
            bits,
            self.sequence,
            self.discarded,
        ]);
        let mut bytes =
            [&PLAIN[..24], &context, &(self.cpu as u32).to_le_bytes(), &events].concat();
        bytes.resize(size, 0);
        bytes
    }
}

pub struct Trace(pub PathBuf);

impl Trace {
    pub fn new(root: &Path, name: &str) -> Self {
        let trace = Self::without_metadata(root, name);
        trace.append("metadata", METADATA);
        trace
    }

    pub fn without_metadata(root: &Path, name: &str) -> Self {
        let trace = Self(root.join(name));
        fs::create_dir_all(&trace.0).unwrap();
        trace.append("metadata", &[]);
        trace
    }

    pub fn append(&self, file: &str, bytes: &[u8]) {
        let mut file =
            OpenOptions::new().append(true).create(true).open(self.0.join(file)).unwrap();
        file.write_all(bytes).unwrap();
    }

    pub fn add(&self, file: &str, sequences: impl IntoIterator<Item = u64>) {
        for sequence in sequences {
            self.append(file, &Packet::numbered(sequence).bytes());
        }
    }

    pub fn remove(&self, file: &str) {
        _ = fs::remove_file(self.0.join(file));
    }
}
