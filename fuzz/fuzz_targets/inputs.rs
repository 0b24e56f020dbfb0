//! Input lists, labels, and `.npy` and `.npz` files.

#![no_main]

use std::sync::LazyLock;

use qairn::data::{Dataset, Labels};
use qairn::{GraphInfo, TensorInfo};
use qairn_fuzz::{file, zipped};

static GRAPH: LazyLock<GraphInfo> = LazyLock::new(|| {
    let graph = qairn::convert(qairn_fuzz::tiny(), &Default::default()).unwrap().info().remove(0);
    let TensorInfo { ty, .. } = &graph.inputs[0];
    file("x.raw", &vec![0; ty.byte_len()]);
    graph
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let graph = &*GRAPH;
    // A list's paths start at the working folder, where the fuzzer's own files are.
    let raw = file("empty.raw", &[]).with_file_name("x.raw");
    let list = String::from_utf8_lossy(data).replace("x.raw", &raw.to_string_lossy());
    let list = file("list.txt", list.as_bytes());
    let _ = Labels::read(&list);
    for path in [list, file("x.npy", data), file("x.npz", &zipped(data))] {
        if let Ok(dataset) = Dataset::open([path], graph, &Default::default()) {
            let _ = (dataset.notes(), Vec::from_iter(dataset.samples()));
        }
    }
});
