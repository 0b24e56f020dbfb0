//! The backends' JSON, and the YAML of the converter and of LoRA.

#![no_main]

use qairn::config::Config;
use qairn::{Backend, ConvertOptions};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let path = qairn_fuzz::file("config", data);
    for backend in [Backend::Htp, Backend::Lpai] {
        let _ = Config::read(&path, backend);
    }
    let _ = qairn::lora::read_use_cases(&path);
    let mut options = ConvertOptions::default();
    if options.merge_io_config(&path).is_ok() && options != ConvertOptions::default() {
        let _ = qairn::convert(qairn_fuzz::tiny(), &options);
    }
});
