#![no_main]

use blkkin_ctf::Metadata;

const PACKETS: &[u8] = include_bytes!("../../crates/ctf/tests/recording/rich_1");

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    _ = Metadata::parse(file).and_then(|metadata| metadata.batches(PACKETS));
});
