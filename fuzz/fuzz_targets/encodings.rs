//! Encodings files, of every version.

#![no_main]

use qairn::ConvertOptions;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let encodings = Some(qairn_fuzz::file("model.encodings", data));
    let options = ConvertOptions { encodings, ..Default::default() };
    if let Ok(model) = qairn::convert(qairn_fuzz::tiny(), &options) {
        qairn_fuzz::save_and_run(&model);
    }
});
