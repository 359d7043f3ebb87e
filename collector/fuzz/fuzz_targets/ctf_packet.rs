#![no_main]

use blkkin_ctf::Metadata;

thread_local! {
    static METADATA: Metadata =
        Metadata::parse(include_bytes!("../../crates/ctf/tests/recording/metadata")).unwrap();
}

libfuzzer_sys::fuzz_target!(|packet: &[u8]| {
    _ = METADATA.with(|metadata| metadata.batches(packet));
});
