//! Exported PyTorch programs.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| qairn_fuzz::convert(&qairn_fuzz::zipped(data)));
