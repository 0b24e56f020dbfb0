//! `.dlc` files.

#![no_main]

use qairn::Loaded;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let file = qairn_fuzz::zipped(data).into();
    if let Ok(Loaded::Model(model)) = qairn::load_bytes(file, "model.dlc".as_ref()) {
        qairn_fuzz::save_and_run(&model);
    }
});
