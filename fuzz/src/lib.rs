//! What the targets share. A target fails by a panic, a crash, or the fuzzer's limits on time and
//! memory; an error is the right answer to a bad file.

use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use qairn::{CompiledModel, Input, Model, Number, RunOptions, TensorInfo};
use tempfile::TempDir;
use zip::write::SimpleFileOptions;

/// Larger tensors are not run: they are slow by right, and reach no other code.
const MOST_ELEMENTS: usize = 1 << 14;

/// Starts each member of an archive in a seed, and is followed by a line with the member's name.
const MEMBER: &[u8] = b"\n--member--";

/// Writes a file in a temporary folder.
pub fn file(name: &str, bytes: &[u8]) -> PathBuf {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());
    let path = FOLDER.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    path
}

/// The zip of the members that `data` lists, so that its offsets and checksums outlive any mutation.
/// Data that lists none is the file itself.
pub fn zipped(data: &[u8]) -> Vec<u8> {
    let starts: Vec<_> = (0..data.len()).filter(|&at| data[at..].starts_with(MEMBER)).collect();
    if starts.is_empty() {
        return data.into();
    }
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (&start, &end) in starts.iter().zip(starts[1..].iter().chain([&data.len()])) {
        let mut parts = data[start + MEMBER.len()..end].splitn(2, |&byte| byte == b'\n');
        let name = String::from_utf8_lossy(parts.next().unwrap_or_default());
        let options = SimpleFileOptions::DEFAULT.compression_method(zip::CompressionMethod::Stored);
        if zip.start_file(name, options).is_ok() {
            zip.write_all(parts.next().unwrap_or_default()).unwrap();
        }
    }
    zip.finish().map(Cursor::into_inner).unwrap_or_default()
}

/// Converts a source model, and goes on with it as a user would.
pub fn convert(bytes: &[u8]) {
    if let Ok(model) = qairn::convert(file("model", bytes), &Default::default()) {
        save_and_run(&model);
    }
}

/// What is saved must load again.
pub fn save_and_run(model: &Model) {
    let mut tensors = model.graphs().iter().flat_map(|graph| &graph.tensors);
    if tensors.any(|tensor| tensor.ty.elements() > MOST_ELEMENTS) {
        return;
    }
    if let Ok(saved) = model.to_bytes() {
        qairn::load_bytes(saved.into(), Path::new("saved.dlc")).unwrap();
    }
    if let Ok(compiled) = model.compiled() {
        run(&compiled);
    }
}

/// Runs a model of one graph on a pattern of bytes.
pub fn run(model: &CompiledModel) {
    let [graph] = model.info() else { return };
    if graph.inputs.iter().chain(&graph.outputs).any(|it| it.ty.elements() > MOST_ELEMENTS) {
        return;
    }
    let input = |tensor: &TensorInfo| {
        let dtype = tensor.passed_dtype(false);
        let pattern = [1, 0, 0, 0, 0, 0, 0, 0, 255, 255, 127, 191].into_iter().cycle();
        let bytes = Vec::from_iter(pattern.take(tensor.ty.elements() * dtype.size()));
        Input::from_bytes(Number::Stored(dtype), tensor.ty.shape.clone(), bytes)
    };
    let inputs: Vec<_> = graph.inputs.iter().map(input).collect();
    let _ = model.run(&inputs, &RunOptions { threads: Some(1), ..Default::default() });
}

/// The small ONNX model that the seeds of encodings and inputs are for.
pub fn tiny() -> &'static Path {
    concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/python/data/aimet/tiny.onnx").as_ref()
}
