//! Large graphs convert, and small files cannot demand much.

use super::*;

#[test]
fn a_long_chain_converts() {
    let step = |i: usize| format!("t{} = {} t{i}", i + 1, ["Sin", "Cos"][i % 2]);
    let nodes: Vec<_> = (0..50_000).rev().map(step).collect();
    let nodes: Vec<_> = nodes.iter().map(String::as_str).collect();
    let converted = convert_graph(graph(&["t0: 1"], &nodes, &["t50000"]), &Options::default());
    assert_eq!(converted.unwrap().graph.nodes.len(), 50_000);
}

#[test]
fn huge_constants_are_refused_before_they_are_made() {
    let with = |call: &str, values: &[i64]| {
        let initializers = vec![integers("n", values), integers("one", &[1])];
        refusal(proto::Graph { initializers, ..graph(&[], &[call], &["y"]) })
    };
    assert!(with("y = Range one n one", &[1 << 31]).contains("the limit for a file"));
    assert!(with("y = ConstantOfShape n", &[1 << 20, 1 << 20]).contains("elements"));
}

#[test]
fn endless_recursion_is_refused() {
    let function = proto::Function {
        name: "Again".into(),
        inputs: vec!["x".into()],
        outputs: vec!["y".into()],
        nodes: vec![node("y = Again x")],
        ..Default::default()
    };
    let source = model(graph(&["x: 1"], &["y = Again x"], &["y"]));
    let bytes = proto::Model { functions: vec![function], ..source }.encode_to_vec();
    let error = convert_bytes(&bytes, &Options::default()).unwrap_err().to_string();
    assert!(error.ends_with("functions and subgraphs nest over 48 deep, the limit"), "{error}");
}

#[test]
fn integer_arithmetic_is_folded_only_while_it_is_cheap() {
    let (dims, raw) = (vec![4000], vec![3; 4000].into());
    let row = proto::Tensor { name: "row".into(), dims, raw, data_type: 2, ..Default::default() };
    let initializers = vec![row, integers("times", &[4000])];
    let nodes = ["a = Tile row times", "y = Pow a a"];

    let source = proto::Graph { initializers, ..graph(&[], &nodes, &["y"]) };
    let converted = convert_graph(source, &Options::default()).unwrap();
    assert_eq!(converted.graph.nodes[0].op.name(), "Pow");
}
