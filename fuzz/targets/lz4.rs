//! Whatever our LZ4 encoder makes, the library's decoder turns back into the input.

#![no_main]

use libfuzzer_sys::fuzz_target;
use nthdim_kernels::lz4::compress_repetitive;

fuzz_target!(|runs: &[u8]| {
    // The encoder takes only repetitive data, so the input is read as pairs of a byte and a count.
    let runs = runs.chunks_exact(2).flat_map(|run| std::iter::repeat_n(run[0], run[1].into()));
    let source: Vec<u8> = runs.collect();
    for room in [source.len(), source.len() / 50] {
        let mut block = vec![0; room];
        if let Some(len) = compress_repetitive(&source, &mut block) {
            let decoded = lz4::block::decompress(&block[..len], Some(source.len() as i32));
            assert!(decoded.unwrap() == source);
        }
    }
});
