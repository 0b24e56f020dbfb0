//! What the compiler promises of the plans that it makes.

use qairn_compiler::compile;
use qairn_ir::*;
use qairn_kernels::Kernel;
use qairn_runtime::{Isa, Step, Work};

use crate::check::{Exactness::SameBits, run};
use crate::random::Case;

fn pointwise(case: &mut Case, x: TensorId, outputs: usize) -> TensorId {
    let weights = case.weights(&[1, 1, case.shape(x)[3], outputs], 3);
    case.apply(Op::Conv2d { window: Window::default(), groups: 1 }, &[&[x], &weights[..]].concat())
}

#[test]
fn residuals_and_activations_ride_on_the_convolution() {
    let mut case = Case::new(0);
    let x = case.dense_input(&[1, 4, 4, 8]);
    let y = pointwise(&mut case, x, 8);
    let y = case.apply(Op::Binary(Binary::Add), &[x, y]);
    let gate = case.apply(Op::Unary(Unary::Sigmoid), &[y]);
    let y = case.apply(Op::Binary(Binary::Mul), &[y, gate]);
    assert_eq!(case.check(&[y], SameBits), ["Conv"]);
}

#[test]
fn concatenation_and_a_planar_input_cost_no_copy() {
    let mut case = Case::new(0);
    let x = case.dense_input(&[1, 3, 5, 5]);
    let x = case.moved(Op::Transpose { perm: vec![0, 2, 3, 1] }, &[x]);
    let branches = [7, 20].map(|outputs| pointwise(&mut case, x, outputs));
    let joined = case.moved(Op::Concat { axis: 3 }, &branches);
    let y = pointwise(&mut case, joined, 4);
    assert_eq!(case.check(&[y], SameBits), ["Conv"; 3]);
}

#[test]
fn joining_evenly_spaced_slices_costs_no_copy() {
    for (starts, steps) in [([0, 2, 4], 1), ([3, 3, 3], 1), ([0, 1, 3], 4), ([4, 2, 0], 4)] {
        let mut case = Case::new(0);
        let x = case.dense_input(&[1, 5, 1, 8]);
        let rows = starts.map(|start| {
            let ranges = [(0, 1), (start, 1), (0, 1), (0, 8)];
            let ranges = ranges.map(|(start, len)| SliceRange { start, len, step: 1 }).into();
            case.moved(Op::Slice { ranges }, &[x])
        });
        let joined = case.moved(Op::Concat { axis: 1 }, &rows);
        let y = case.apply(Op::Unary(Unary::Abs), &[joined]);
        assert_eq!(case.check(&[y], SameBits).len(), steps, "{starts:?}");
    }
}

#[test]
fn a_deep_network_needs_an_arena_of_two_tensors() {
    let mut case = Case::new(0);
    let mut x = case.dense_input(&[1, 4, 4, 16]);
    for _ in 0..8 {
        let inner = pointwise(&mut case, x, 16);
        let outer = pointwise(&mut case, inner, 16);
        x = case.apply(Op::Binary(Binary::Add), &[x, outer]);
    }
    case.check(&[x], SameBits);
    let program = compile(std::slice::from_ref(&case.graph), Isa::detect().unwrap()).unwrap();
    assert_eq!(program.graphs()[0].arena_len(), 2 * case.value(x).ty.byte_len());
}

#[test]
fn a_product_reads_the_original_of_a_widened_copy() {
    for (factor, is_exact) in [(256, true), (1, true), (3, false)] {
        let mut case = Case::new(1);
        let x = case.dense_input(&[1, 4, 4, 8]);
        let Encoding { scale, zero_point } = case.value(x).ty.encoding().unwrap();
        let grid = Encoding { scale: scale / factor as f32, zero_point: zero_point * factor };
        let wide = case.apply_into(
            Op::Convert,
            &[x],
            TensorType::quantized(DType::U16, case.shape(x), grid),
        );
        let y = pointwise(&mut case, wide, 8);
        case.check(&[y], SameBits);
        let program = compile(&[case.graph], Isa::detect().unwrap()).unwrap();
        let reads_bytes = |step: &Step| match &step.work {
            Work::Kernel(Kernel::Conv(conv)) => conv.shape().feed.format().size() == 1,
            _ => false,
        };
        assert_eq!(program.graphs()[0].plan().steps.iter().any(reads_bytes), is_exact);
    }
}

#[test]
fn widths_that_only_an_npu_needs_cost_no_step() {
    let mut case = Case::new(1);
    let x = case.dense_input(&[1, 4, 4, 8]);
    let (weights, grid) =
        (case.weights(&[1, 1, 8, 8], 3), Encoding { scale: 0.05, zero_point: 100 });
    let wide = TensorType::quantized(
        DType::U16,
        [1, 4, 4, 8],
        Encoding { scale: 0.05 / 256.0, zero_point: 25_600 },
    );
    let y = case.apply_into(
        Op::Conv2d { window: Window::default(), groups: 1 },
        &[&[x], &weights[..]].concat(),
        wide,
    );
    let y =
        case.apply_into(Op::Convert, &[y], TensorType::quantized(DType::U8, [1, 4, 4, 8], grid));
    assert_eq!(case.check(&[y], crate::check::Exactness::OneStep), ["Elementwise", "Conv"]);
}

#[test]
fn rows_that_nobody_reads_are_not_computed() {
    crate::random::cases(12, |case| {
        let (tokens, token) = (case.size(2..=9), case.pick(&[0_i64, 1, -1]));
        let linear = |case: &mut Case, x| {
            let weights = case.weights(&[8, 8], 0);
            case.apply(Op::FullyConnected { keep_dims: true }, &[&[x], &weights[..]].concat())
        };
        let x = case.dense_input(&[2, tokens, 8]);
        let y = linear(case, x);
        let y = case.moved(Op::Reshape { shape: vec![2, tokens, 2, 4] }, &[y]);
        let y = case.moved(Op::Transpose { perm: vec![0, 2, 1, 3] }, &[y]);
        let factor = case.weights(&[4, 4], 1)[0];
        let y = case.apply(Op::MatMul { transpose_a: false, transpose_b: false }, &[y, factor]);
        let y = case.moved(Op::Transpose { perm: vec![0, 2, 1, 3] }, &[y]);
        let y = case.moved(Op::Reshape { shape: vec![2, tokens, 8] }, &[y]);
        let stream = case.apply(Op::Binary(Binary::Add), &[x, y]);
        let (y, positions) = (linear(case, stream), case.constant(&[tokens, 1]));
        let y = case.apply(Op::Binary(Binary::Add), &[y, positions]);
        let y = case.apply(Op::Binary(Binary::Sub), &[stream, y]);
        let index = case.constant_of(Array::new([], vec![token]));
        let y = case.moved(Op::Gather { axis: 1 }, &[y, index]);

        for (outputs, rows) in [(vec![y], 2), (vec![y, stream], 2 * tokens)] {
            case.check(&outputs, SameBits);
            let program =
                compile(std::slice::from_ref(&case.graph), Isa::detect().unwrap()).unwrap();
            let work = |step: &Step| {
                if let Work::Kernel(kernel) = &step.work { kernel.multiply_adds() } else { 0 }
            };
            assert_eq!(
                program.graphs()[0].plan().steps.iter().map(work).sum::<usize>(),
                rows * (64 + 32) + 2 * 64
            );
        }
    });
}

#[test]
fn graphs_share_equal_weights() {
    let graph = |rows| {
        let mut case = Case::new(0);
        let weights = case.weights(&[40, 40], 0);
        let x = case.dense_input(&[rows, 40]);
        case.graph.outputs = vec![
            case.apply(Op::FullyConnected { keep_dims: false }, &[&[x], &weights[..]].concat()),
        ];
        case.graph
    };
    let weights =
        |graphs: &[Graph]| compile(graphs, Isa::detect().unwrap()).unwrap().weights().len();
    assert_eq!(weights(&[graph(3), graph(500)]), weights(&[graph(3)]));
}

#[test]
fn an_index_out_of_range_names_its_node_and_leaves_the_program_usable() {
    let mut case = Case::new(0);
    let (table, indices) =
        (case.constant(&[5, 20_000]), case.input_of(Array::new([40], vec![-5_i64; 40])));
    let y = case.moved(Op::Gather { axis: 0 }, &[table, indices]);
    assert_eq!(case.check(&[y], SameBits), ["Gather"]);
    let program = compile(std::slice::from_ref(&case.graph), Isa::detect().unwrap()).unwrap();
    for threads in [1, 2] {
        let error = run(&program, &[bytemuck::cast_slice(&[5_i64; 40])], threads).unwrap_err();
        assert_eq!(error.to_string(), "node 't2': index 5 is out of range: the axis has 5 entries");
        assert_eq!(
            run(&program, &[&case.value(indices).bytes], threads).unwrap()[0],
            case.value(y).bytes
        );
    }
}

#[test]
fn threads_may_call_one_program_at_once() {
    let mut case = Case::new(1);
    let mut y = case.dense_input(&[1, 160, 160, 16]);
    for _ in 0..3 {
        y = pointwise(&mut case, y, 16);
    }
    case.graph.outputs = vec![y];
    let (program, input) = (
        compile(std::slice::from_ref(&case.graph), Isa::detect().unwrap()).unwrap(),
        case.passed(case.graph.inputs[0]),
    );
    let expected = case.passed(y);
    std::thread::scope(|scope| {
        for threads in 1..=6 {
            let (program, input, expected) = (&program, &input, &expected);
            scope.spawn(move || {
                (0..20).for_each(|_| {
                    assert!(run(program, &[&input.bytes], threads).unwrap()[0] == expected.bytes)
                })
            });
        }
    });
}

#[test]
fn sizes_past_the_limits_are_refused_by_name() {
    let (long, interpolation) = (1 << 30, Interpolation::Linear);
    let far = Window { dilation: [1, long / 2], pad: [[0, 0], [long, 0]], ..Window::default() };
    for op in [
        Op::Pad { mode: PadMode::Edge, amounts: vec![[0, 0], [0, 0], [0, long], [0, 0]] },
        Op::Resize { size: [1, long], interpolation, coordinates: Coordinates::HalfPixel },
        Op::Conv2d { window: far, groups: 1 },
    ] {
        let mut graph = Graph::new("large");
        let mut inputs = vec![graph.add_input("x", TensorType::new(DType::F32, [1, 1, 4, 1]))];
        if let Op::Conv2d { .. } = op {
            inputs.push(graph.add_constant("w", Array::new([1, 3, 1, 16], vec![1.0_f32; 48])));
        }
        graph.outputs = graph.add_node("huge", op, &inputs).unwrap();
        let error = compile(&[graph], Isa::detect().unwrap()).err().unwrap().to_string();
        assert!(error.contains("'huge") && error.contains("limit"), "{error}");
    }
}
