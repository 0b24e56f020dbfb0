use qairn_ir::interpreter::run;
use qairn_ir::recurrent::{Given, Gru, Lstm, Sequence, expand, unroll};
use qairn_ir::{Array, DType, Graph, MAX_STEPS, Op, TensorType};

use crate::support::*;

const TIME_MAJOR: Sequence = Sequence { reverse: false, time_major: true };

/// One layer over `x`, in which each of `filled` holds a wave that its slot seeds.
fn layer(x: &[usize], filled: &[(&[usize], &[usize])], op: impl Fn(Given) -> Op) -> Graph {
    let mut graph = Graph::new("layer");
    let mut slots = [None; Lstm::SLOTS];
    slots[0] = Some(graph.add_input("x", TensorType::new(DType::F32, x)));
    for (numbers, shape) in filled {
        for &slot in *numbers {
            slots[slot] = Some(graph.add_constant(format!("slot{slot}"), wave(shape, slot)));
        }
    }
    let (given, inputs) = Given::pack(&slots);
    graph.outputs = graph.add_node("layer", op(given), &inputs).unwrap();
    graph
}

/// The layer's outputs, which both rewrites must leave exactly as they are.
fn outputs(graph: &Graph) -> Vec<Array> {
    let x = wave(&graph[graph.inputs[0]].ty.shape, 0);
    let expected = run(graph, &[x.view()]).unwrap();
    let (mut unrolled, mut expanded) = (graph.clone(), graph.clone());
    unroll(&mut unrolled, |_| true).unwrap();
    expand(&mut expanded, |_| true).unwrap();
    for rewritten in [unrolled, expanded] {
        rewritten.verify().unwrap();
        assert_eq!(run(&rewritten, &[x.view()]).unwrap(), expected);
    }
    expected
}

const WEIGHTS: [(&[usize], &[usize]); 2] =
    [(&Lstm::INPUT_WEIGHTS, &[2, 2]), (&Lstm::STATE_WEIGHTS, &[2, 2])];

fn plain_lstm(x: &[usize]) -> Graph {
    layer(x, &WEIGHTS, |given| Op::Lstm(Lstm::new(given, TIME_MAJOR)))
}

#[test]
fn lstm_matches_onnx_runtime() {
    let steps = [
        [-0.0151, 0.00547, 0.26869, -0.11752],
        [0.30749, -0.12106, 0.00522, 0.10012],
        [0.04174, 0.0301, -0.02469, 0.10027],
    ];
    let y = outputs(&plain_lstm(&[3, 2, 2]));
    assert_close(&y[0], &[3, 2, 2], steps.as_flattened());
    assert_close(&y[1], &[2, 2], &[0.0955, 0.07357, -0.07777, 0.28457]);
    assert_close(&y[2], &[2, 2], &steps[2]);
    assert_close(&outputs(&plain_lstm(&[2, 2]))[0], &[2, 2], &steps[0]);
}

#[test]
fn a_reversed_lstm_with_state_peepholes_and_clip_matches_onnx_runtime() {
    let states: (&[usize], &[usize]) = (&[Lstm::HIDDEN_STATE, Lstm::CELL_STATE], &[2, 2]);
    let filled = [WEIGHTS[0], WEIGHTS[1], states, (&Lstm::BIASES, &[2]), (&Lstm::PEEPHOLES, &[2])];
    let y = outputs(&layer(&[3, 2, 2], &filled, |given| {
        let mut lstm = Lstm::new(given, Sequence { reverse: true, ..TIME_MAJOR });
        lstm.activations.clip = Some(0.9);
        Op::Lstm(lstm)
    }));
    let steps = [
        [0.0121, 0.111, 0.13806, 0.11923],
        [0.22411, 0.07597, -0.14327, 0.15684],
        [-0.19675, 0.12492, -0.22047, 0.06334],
    ];
    assert_close(&y[0], &[3, 2, 2], steps.as_flattened());
    assert_close(&y[1], &[2, 2], &[0.02903, 0.40477, 0.19669, 0.31335]);
    assert_close(&y[2], &[2, 2], &steps[0]);
}

#[test]
fn a_batch_major_lstm_with_a_projection_matches_pytorch() {
    let filled: [(&[usize], &[usize]); 4] = [
        WEIGHTS[0],
        (&Lstm::STATE_WEIGHTS, &[2, 1]),
        (&Lstm::BIASES, &[2]),
        (&[Lstm::PROJECTION], &[1, 2]),
    ];
    let y = outputs(&layer(&[3, 2, 2], &filled, |given| {
        Op::Lstm(Lstm::new(given, Sequence::default()))
    }));
    assert_close(&y[0], &[3, 2, 1], &[0.05329, 0.07689, -0.01206, 0.08738, 0.0805, 0.10926]);
    assert_close(&y[1], &[3, 2], &[0.19511, 0.1932, -0.04291, 0.63017, -0.178, 0.73855]);
}

#[test]
fn coupled_normalized_gates_and_the_cell_clip() {
    let filled: [(&[usize], &[usize]); 4] = [
        (&Lstm::INPUT_WEIGHTS[1..], &[2, 1]),
        (&Lstm::STATE_WEIGHTS[1..], &[2, 2]),
        (&Lstm::BIASES[1..], &[2]),
        (&Lstm::NORM_WEIGHTS[1..], &[2]),
    ];
    let y = outputs(&layer(&[1, 1], &filled, |given| {
        Op::Lstm(Lstm { cell_clip: Some(0.25), ..Lstm::new(given, TIME_MAJOR) })
    }));
    // Two units normalize to 1 and -1, so the gates' sums come from the scales and biases alone.
    let (forget, candidate, output) = ([-0.125, 0.5], [0.5, 0.75], [0.5, -0.125]);
    let sigmoid = |x: f32| 1.0 / (1.0 + (-x).exp());
    let cell = [0, 1].map(|unit| {
        ((1.0 - sigmoid(forget[unit])) * f32::tanh(candidate[unit])).clamp(-0.25, 0.25)
    });
    assert_close(&y[1], &[1, 2], &cell);
    assert_close(&y[2], &[1, 2], &[0, 1].map(|unit| sigmoid(output[unit]) * cell[unit].tanh()));
}

#[test]
fn gru_matches_onnx_runtime() {
    let filled: [(&[usize], &[usize]); 5] = [
        (&Gru::INPUT_WEIGHTS, &[2, 2]),
        (&Gru::STATE_WEIGHTS, &[2, 2]),
        (&Gru::INPUT_BIASES, &[2]),
        (&Gru::STATE_BIASES, &[2]),
        (&[Gru::HIDDEN_STATE], &[1, 2, 2]),
    ];
    let reset_first = [
        [0.32734, -0.18636, 0.7671, 0.44692],
        [0.68863, 0.52621, 0.44239, -0.38032],
        [0.31293, -0.26285, 0.2402, -0.21315],
    ];
    let linear_first = [
        [0.20823, -0.34959, 0.74672, 0.30629],
        [0.63315, 0.30302, 0.46401, -0.39169],
        [0.32196, -0.30172, 0.14753, -0.33827],
    ];
    for (linear_before_reset, steps) in [(false, reset_first), (true, linear_first)] {
        let y = outputs(&layer(&[3, 2, 2], &filled, |given| {
            Op::Gru(Gru {
                given,
                sequence: TIME_MAJOR,
                linear_before_reset,
                activations: Default::default(),
            })
        }));
        assert_close(&y[0], &[3, 2, 2], steps.as_flattened());
        assert_close(&y[1], &[1, 2, 2], &steps[2]);
    }
}

#[test]
fn rewrites_keep_quantized_operands_and_outputs() {
    let mut graph = plain_lstm(&[3, 2, 2]);
    let exact = outputs(&graph).remove(0);
    for tensor in &mut graph.tensors {
        let ty = fixed(DType::I8, &tensor.ty.shape, 1.0 / 64.0, 1);
        tensor.data = tensor.array().map(|value| eval_as(Op::Convert, &[&value], ty.clone()).bytes);
        tensor.ty = ty;
    }
    let y = outputs(&graph).remove(0);
    assert_eq!(y, eval_as(Op::Convert, &[&exact], y.ty.clone()));
}

#[test]
fn rewrites_give_a_layer_or_a_product_for_each_step() {
    let count = |graph: &Graph, name: &str| {
        graph.nodes.iter().filter(|node| node.op.name() == name).count()
    };
    let mut graph = plain_lstm(&[5, 1, 2]);
    let mut expanded = graph.clone();
    expand(&mut graph, |op| matches!(op, Op::Gru(_))).unwrap();
    assert_eq!(graph, expanded);
    unroll(&mut graph, |_| true).unwrap();
    expand(&mut expanded, |_| true).unwrap();
    assert_eq!(count(&graph, "Lstm"), 5);
    assert_eq!((count(&expanded, "Lstm"), count(&expanded, "FullyConnected")), (0, 6));
}

#[test]
fn too_many_steps_are_refused_before_any_is_built() {
    let mut graph = plain_lstm(&[MAX_STEPS, 1, 2]);
    let first = graph.nodes[0].clone();
    graph.add_node("again", first.op, &first.inputs).unwrap();
    let error = expand(&mut graph, |_| true).unwrap_err().to_string();
    assert!(error.contains("65536 steps in all, but at most 32768"), "{error}");
    assert_eq!(graph.nodes.len(), 2);
}
