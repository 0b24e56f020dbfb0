//! What only the Rust API offers. The tests in `tests/python` cover the rest, against oracles.

use qairn::ir::{Binary, Op};
use qairn::{
    CompileOptions, DType, ErrorKind, Graph, Input, Loaded, Model, Progress, QuantizeOptions,
    Recipe, RunOptions, Sample, TensorType, Width,
};

/// `y = a - b`, with the inputs declared as b, a.
fn difference() -> Model {
    let mut graph = Graph::new("difference");
    let [b, a] = ["b", "a"].map(|name| graph.add_input(name, TensorType::new(DType::F32, [1, 2])));
    graph.outputs = graph.add_node("y", Op::Binary(Binary::Sub), &[a, b]).unwrap();
    Model::new(graph).unwrap()
}

fn inputs() -> Vec<Input<'static>> {
    vec![Input::new(&[1, 2], &[5f32, 7.0]).named("a"), Input::new(&[1, 2], &[1i64, 9]).named("b")]
}

#[test]
fn a_graph_built_by_hand_goes_through_every_stage() -> qairn::Result<()> {
    let quantized = difference().quantize(samples(), &QuantizeOptions::default())?;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model");
    qairn::compile([&quantized], &CompileOptions::default())?.save(&path)?;

    let Loaded::Compiled(model) = qairn::load(&path)? else { panic!("not a context binary") };
    assert_eq!(model.source()?.graphs()[0].to_string(), quantized.graphs()[0].to_string());
    let outputs = model.run(&inputs(), &RunOptions::default())?;
    let y = outputs.get("y").unwrap().view().reals();
    assert!((y[0] - 4.0).abs() < 0.05 && (y[1] + 2.0).abs() < 0.05, "{y:?}");
    assert!(!model.profile(&inputs(), &RunOptions::default())?.is_empty());
    Ok(())
}

#[test]
fn outputs_can_be_inputs() -> qairn::Result<()> {
    let (model, options) = (difference(), RunOptions::default());
    let y = &model.run(&inputs(), &options)?[0];
    let again = model.run(&[y.into(), Input::new(&[1, 2], &[0u8, 0])], &options)?;
    assert_eq!(*again[0].view().reals(), [-4.0, 2.0]);
    Ok(())
}

#[test]
fn a_call_writes_into_the_callers_buffers() -> qairn::Result<()> {
    let (model, inputs, options) = (difference().compiled()?, inputs(), RunOptions::default());
    let call = model.prepare(&inputs, &options)?;
    let mut y = [0f32; 2];
    call.run_into(&mut [bytemuck::cast_slice_mut(&mut y)])?;
    assert_eq!(y, [4.0, -2.0]);
    let refusal = call.run_into(&mut [&mut [0; 7]]).unwrap_err();
    assert_eq!(refusal.to_string(), "the buffers must have [8] bytes");
    Ok(())
}

#[test]
fn malformed_inputs_are_errors() {
    let refusal = |input: Input<'static>| {
        let error = difference().run(&[inputs().remove(0), input], &RunOptions::default());
        let error = error.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Input);
        error.to_string()
    };
    assert_eq!(refusal(inputs().remove(0)), "input 'a' is given twice");
    let short = Input::new(&[1, 2], &[0f32]).named("b");
    assert_eq!(refusal(short), "input 'b' is given as float32 [1, 2], but has 4 bytes");
    assert!(refusal(Input::new(&[usize::MAX, 2], &[0f32]).named("b")).contains("has 4 bytes"));
}

fn samples() -> [qairn::Result<Sample<'static>>; 1] {
    [Ok(Sample { label: "only".into(), inputs: inputs() })]
}

#[test]
fn quantizing_and_comparing_agree_on_the_error() -> qairn::Result<()> {
    let [a, b] = [f32::sin, f32::cos].map(|wave| Vec::from_iter((0..16).map(|i| wave(i as f32))));
    let samples = || {
        let inputs = vec![Input::new(&[8, 2], &a), Input::new(&[8, 2], &b)];
        [Ok(Sample { label: "waves".into(), inputs })]
    };
    let error = |activations| -> qairn::Result<f64> {
        let recipe = Recipe { activations, ..Recipe::plain() };
        let options = QuantizeOptions { recipe, ..QuantizeOptions::default() };
        let quantized = difference().quantize(samples(), &options)?;
        let found = qairn::compare(&difference(), &quantized, samples(), &Default::default())?;
        assert_eq!(found.outputs, quantized.quantization().unwrap().outputs);
        assert_eq!(found.layers.len(), 3);
        Ok(found.outputs[0].sqnr_db)
    };
    assert!(error(Width::Bits16)? > error(Width::Bits8)? + 30.0);
    Ok(())
}

#[test]
fn a_watcher_can_stop_quantizing_at_every_step() {
    let stop = ErrorKind::Run.error("stopped");
    for allowed in 0.. {
        let (steps, error) = (std::sync::atomic::AtomicUsize::new(0), stop.clone());
        let progress = Progress::new(move |_| {
            let is_allowed = steps.fetch_add(1, std::sync::atomic::Ordering::Relaxed) < allowed;
            if is_allowed { Ok(()) } else { Err(error.clone()) }
        });
        match difference().quantize(samples(), &QuantizeOptions { progress, ..Default::default() })
        {
            Ok(_) => return assert!(allowed > 4, "there were only {allowed} steps"),
            Err(error) => assert_eq!(error, stop),
        }
    }
}

#[test]
fn outputs_that_exceed_memory_are_an_error() -> qairn::Result<()> {
    let mut graph = Graph::new("tile");
    let x = graph.add_input("x", TensorType::new(DType::F32, [1, 1]));
    graph.outputs = graph.add_node("y", Op::Tile { multiples: vec![1, 1 << 30] }, &[x]).unwrap();
    let rows = vec![0f32; 1 << 20];
    let outcome = Model::new(graph)?.run(&[Input::new(&[1 << 20, 1], &rows)], &Default::default());
    assert!(
        outcome.unwrap_err().to_string().starts_with("tensor 'y' needs 4503599627370496 bytes")
    );
    Ok(())
}

#[test]
fn the_manuals_snippets_are_lines_of_the_doctests() {
    let tested: Vec<_> = include_str!("../../src/lib.rs").lines().map(|it| it.get(4..)).collect();
    let blocks = include_str!("../../../../docs/rust.md").split("```rust\n").skip(1);
    for line in blocks.flat_map(|block| block.lines().take_while(|&line| line != "```")) {
        assert!(line.is_empty() || tested.contains(&Some(line)), "{line}");
    }
}
