#![no_main]

use blkkin_link::{Answer, Hello, Report, frame};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut buffer = Vec::new();
    _ = frame::read::<Hello>(&mut &*input, &mut buffer);
    _ = frame::read::<Report>(&mut &*input, &mut buffer);
    _ = frame::read::<Answer>(&mut &*input, &mut buffer);
    assert!(buffer.len() <= frame::MAX_MESSAGE + frame::MAX_DATA);
});
