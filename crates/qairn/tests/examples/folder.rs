// What a doctest includes first: a new working folder with a model, an adapter and a photo. Each
// doctest has a process of its own. The model is a strided Conv, a Relu, a mean and a Gemm, with
// random weights, and the adapter halves the Gemm's.
{
    let own = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let folder = tempfile::tempdir().unwrap();
    std::env::set_current_dir(&folder).unwrap();
    for name in ["model.onnx", "lora.yaml", "legal.safetensors"] {
        std::fs::copy(own.join("tests/examples").join(name), name).unwrap();
    }
    std::fs::create_dir("photos").unwrap();
    std::fs::copy(own.join("../../examples/assets/photos/chelsea.jpg"), "photos/cat.jpg").unwrap();
    folder
}
