#![no_main]

use std::io::Cursor;

use blkkin_batch::{Batch, decode_all};

libfuzzer_sys::fuzz_target!(|input: (u8, &[u8], &[u8])| {
    let (offset, before, after) = input;
    let mut file = before.to_vec();
    Batch::default().encode(&mut file).unwrap();
    file.extend(after);
    if let Ok(bytes) = blkkin_agent::read_segment(Cursor::new(file), offset.into()) {
        assert!(!bytes.is_empty() && decode_all(&bytes).all(|batch| batch.is_ok()));
    }
});
