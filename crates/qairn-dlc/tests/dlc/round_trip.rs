//! What is written is what is read.

use std::io::Cursor;

use qairn_dlc::read;
use qairn_ir::*;

use crate::{assert_same, every_op, written};

/// Three outputs and two inputs, each declared out of alphabetical order and of the order of use.
pub fn awkward_interface() -> Graph {
    let mut graph = Graph::new("/odd name:0");
    let ty = TensorType::new(DType::F32, [1, 4, 16]);
    let a = graph.add_tensor("a", ty.clone());
    let b = graph.add_input("b", ty.clone());
    let unused = graph.add_input("größe", ty);
    graph.inputs.push(a);
    let difference = graph.add_node("same", Op::Binary(Binary::Sub), &[a, b]).unwrap();
    let split = Op::Split { axis: 2, sizes: vec![4, 2, 10] };
    let parts = graph.add_node("same", split, &difference).unwrap();
    let last = graph.add_node("", Op::Unary(Unary::Neg), &parts[..1]).unwrap()[0];
    // The second is the name that the split's parameter would otherwise get.
    for (&id, name) in parts.iter().zip(["z", "same_1_split_index", "m"]) {
        graph[id].name = name.into();
    }
    graph[last].name = "negated".into();
    graph.outputs = vec![parts[2], last, parts[0]];
    graph.optional = vec![last, unused];
    graph
}

pub fn scaled(name: &str, weights: Vec<f32>) -> Graph {
    let mut graph = Graph::new(name);
    let x = graph.add_input("x", TensorType::new(DType::F32, [weights.len()]));
    graph.add_constant("odd", Array::new([3], vec![1u8, 2, 3]));
    let w = graph.add_constant("w", Array::new([weights.len()], weights));
    graph.outputs = graph.add_node("y", Op::Binary(Binary::Mul), &[x, w]).unwrap();
    graph
}

#[test]
fn every_op_survives() {
    for seed in 0..24 {
        let graphs = every_op::graphs(seed, seed % 4 != 0);
        assert_same(&read(written(&graphs)).unwrap(), &graphs);
    }
}

#[test]
fn names_order_and_optional_tensors_survive() {
    let graphs = [awkward_interface()];
    assert_same(&read(written(&graphs)).unwrap(), &graphs);
}

/// A layer with weights of each kind that is narrow or has blocks.
pub fn narrow_layers() -> [Graph; 4] {
    let grids = |count: u8| -> Vec<_> {
        (1..=count).map(|step| Encoding { scale: f32::from(step) / 8.0, zero_point: 0 }).collect()
    };
    let blocks = Blocks { axis: 0, size: 4 };
    [
        Quant::Narrow { bits: 4, axis: None, encodings: grids(1) },
        Quant::Narrow { bits: 2, axis: Some(0), encodings: grids(3) },
        Quant::PerBlock { bits: 4, blocks, encodings: grids(6) },
        Quant::Lpbq {
            bits: 4,
            blocks,
            encodings: grids(3),
            multipliers: vec![16, 1, 2, 16, 3, 16],
        },
    ]
    .map(|quant| {
        let mut graph = Graph::new("narrow");
        let x = graph.add_input("x", TensorType::new(DType::F32, [1, 2, 8]));
        let ty = TensorType { dtype: DType::I8, shape: vec![3, 8], quant: Some(quant) };
        let reals = (-12..12i8).map(f32::from).collect();
        let w = graph.add_constant("w", Array::from_reals(ty, reals));
        let op = Op::FullyConnected { keep_dims: true };
        graph.outputs = graph.add_node("y", op, &[x, w]).unwrap();
        graph
    })
}

#[test]
fn narrow_and_blockwise_weights_survive() {
    for graphs in narrow_layers().map(|graph| [graph]) {
        assert_same(&read(written(&graphs)).unwrap(), &graphs);
    }
}

#[test]
fn writing_is_deterministic() {
    let file = written(&every_op::graphs(1, true));
    assert_eq!(file, written(&every_op::graphs(1, true)));
    let again = written(&read(file).unwrap());
    assert_eq!(again, written(&read(again.clone()).unwrap()));
}

#[test]
fn equal_weights_are_stored_once_aligned_and_read_in_place() {
    let ramp = |start: u16| (start..start + 5000).map(f32::from).collect();
    let graphs = [scaled("one", ramp(0)), scaled("other", ramp(1)), scaled("two", ramp(0))];
    let file = written(&graphs);
    assert!((40_000..45_000).contains(&file.len()), "{} bytes", file.len());

    let found = read(file.clone()).unwrap();
    assert_same(&found, &graphs);
    let offset = |graph: &Graph| {
        let weights = graph[graph.nodes[0].inputs[1]].data.as_ref().unwrap();
        assert!(file.as_ptr_range().contains(&weights.as_ptr()));
        weights.as_ptr().addr() - file.as_ptr().addr()
    };
    assert_eq!(offset(&found[0]), offset(&found[2]));
    assert!(found.iter().all(|graph| offset(graph) % 64 == 0));
}

#[test]
fn what_could_not_be_read_is_not_written() {
    let mut invalid = awkward_interface();
    invalid.nodes.reverse();
    for (graphs, expected) in [
        (vec![], "at least one graph"),
        (vec![awkward_interface(); 2], "two graphs have this name"),
        (vec![invalid], "nothing before it defines"),
    ] {
        let mut file = Cursor::new(Vec::new());
        let error = qairn_dlc::write(&graphs, &mut file).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
        assert!(file.get_ref().is_empty());
    }
}

#[test]
fn a_full_disk_is_an_error() {
    let graphs = [awkward_interface()];
    let error = qairn_dlc::write(&graphs, Cursor::new([0; 900])).unwrap_err();
    assert!(matches!(error, qairn_dlc::Error::Io(_)), "{error}");
}
