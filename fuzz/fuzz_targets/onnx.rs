//! ONNX models.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| qairn_fuzz::convert(data));
