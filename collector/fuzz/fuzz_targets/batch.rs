#![no_main]

use blkkin_batch::{Batch, decode_all};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    decode_all(body).for_each(drop);

    // With a right checksum, which the fuzzer would never find.
    let prefix = [body.len() as u32, crc32fast::hash(body)].map(u32::to_le_bytes);
    let bytes = [prefix.as_flattened(), body].concat();
    if let Ok((batch, _)) = Batch::decode(&bytes) {
        let mut again = Vec::new();
        batch.encode(&mut again).unwrap();
        assert_eq!(again, bytes);
    }
});
