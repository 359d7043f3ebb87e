#![no_main]

use blkkin_assembly::Assembler;
use blkkin_batch::Batch;

libfuzzer_sys::fuzz_target!(|batches: Vec<(bool, u8, [u64; 7], &str, &[u8])>| {
    let mut assembler = Assembler::default();
    for (second_host, sequence, numbers, names, words) in batches {
        let [
            anchor_tick,
            anchor_ns,
            anchor_wall_ns,
            tick_scale,
            flushed_tick,
            first_span,
            first_tick,
        ] = numbers;
        let batch = Batch {
            format: 1,
            flags: u32::from(sequence >> 6),
            stream: second_host.into(),
            sequence: u64::from(sequence & 7),
            host: if second_host { "b" } else { "a" }.into(),
            anchor_tick,
            anchor_ns,
            anchor_wall_ns,
            tick_scale,
            flushed_tick,
            first_span,
            first_trace: 1,
            first_tick,
            names: names.into(),
            words: words.as_chunks().0,
            ..Batch::default()
        };
        _ = assembler.ingest(&batch, 1, |_, _| {});
        assembler.withdraw(0);
        assembler.finish(|tree| tree.annotations().for_each(|note| _ = tree.key_name(&note)));
    }
    for mut trace in assembler.take_unfinished(u64::MAX) {
        assembler.examine(&mut trace);
    }
});
