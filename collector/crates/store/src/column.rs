//! Columns in memory, in the shape that their pages need.

use std::hash::BuildHasher;

use foldhash::HashMap;

/// The code of a null.
pub const NULL: u32 = u32::MAX;

/// Integers that are near their neighbours.
#[derive(Default)]
pub struct Integers {
    /// Without the nulls.
    pub values: Vec<i64>,
    /// The rows that are null.
    pub nulls: Vec<u32>,
}

impl Integers {
    pub fn rows(&self) -> usize {
        self.values.len() + self.nulls.len()
    }

    #[inline]
    pub fn push(&mut self, value: Option<i64>) {
        match value {
            Some(value) => self.values.push(value),
            None => self.nulls.push(self.rows() as u32),
        }
    }

    pub fn clear(&mut self) {
        self.values.clear();
        self.nulls.clear();
    }
}

/// Values that repeat. A caller looks each up once, and then adds rows by its code.
#[derive(Default)]
pub struct Dictionary {
    /// In Parquet's plain encoding, end to end.
    pub entries: Vec<u8>,
    pub count: u32,
    /// By an entry's hash: its code and its offset.
    known: HashMap<u64, (u32, usize)>,
    /// A code, and for how many rows it holds.
    pub runs: Vec<(u32, u32)>,
}

impl Dictionary {
    /// `text` must be UTF-8.
    pub fn text_code(&mut self, text: &[u8]) -> u32 {
        let (hash, length) =
            (self.known.hasher().hash_one(text), (text.len() as u32).to_le_bytes());
        if let Some(&(code, offset)) = self.known.get(&hash)
            && self.entries[offset..]
                .strip_prefix(&length)
                .is_some_and(|rest| rest.starts_with(text))
        {
            return code;
        }
        self.known.insert(hash, (self.count, self.entries.len()));
        self.entries.extend_from_slice(&length);
        self.entries.extend_from_slice(text);
        self.count += 1;
        self.count - 1
    }

    #[inline]
    pub fn repeat(&mut self, code: u32, rows: u32) {
        match self.runs.last_mut() {
            Some(run) if run.0 == code => run.1 += rows,
            _ => self.runs.push((code, rows)),
        }
    }

    pub fn push_text(&mut self, text: Option<&str>) {
        let code = text.map_or(NULL, |text| self.text_code(text.as_bytes()));
        self.repeat(code, 1);
    }

    /// A key's rows are adjacent, so only the last entry is looked at.
    pub fn push_key(&mut self, key: u64, rows: usize) {
        if rows == 0 {
            return;
        }
        if !self.entries.ends_with(&key.to_le_bytes()) {
            self.entries.extend_from_slice(&key.to_le_bytes());
            self.count += 1;
        }
        self.repeat(self.count - 1, rows as u32);
    }

    pub fn rows(&self) -> usize {
        self.runs.iter().map(|run| run.1 as usize).sum()
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.count = 0;
        self.known.clear();
        self.runs.clear();
    }
}
