//! Input shapes, cuts, names and the options that shape the graph.

use qairn_ir::{DType, Op, TensorId};

use super::*;

fn shapes(inputs: &[&str], options: &Options) -> Result<(Vec<Vec<usize>>, Vec<String>), Error> {
    let Converted { graph, notes, .. } =
        convert_graph(graph(inputs, &["y = Relu a"], &["y"]), options)?;
    Ok((graph.inputs.iter().map(|&id| graph[id].ty.shape.clone()).collect(), notes))
}

fn names<'a>(graph: &'a Graph, ids: &[TensorId]) -> Vec<&'a str> {
    ids.iter().map(|&id| graph[id].name.as_str()).collect()
}

fn given(name: &str, shape: &[usize]) -> Options {
    Options { input_shapes: vec![(name.into(), shape.into())], ..Options::default() }
}

fn cut(inputs: &[&str], outputs: &[&str]) -> Options {
    let owned = |names: &[&str]| names.iter().map(|&name| name.into()).collect();
    Options { inputs: owned(inputs), outputs: owned(outputs), ..Options::default() }
}

#[test]
fn an_open_batch_becomes_one_with_a_note() {
    let (found, notes) = shapes(&["a: n, 3", "state: 2, n, 8"], &Options::default()).unwrap();
    assert_eq!(found, [vec![1, 3], vec![2, 1, 8]]);
    assert_eq!(notes[0], "input 'a' has shape [n, 3]; with a batch of 1 it is [1, 3]");
}

#[test]
fn other_open_dimensions_are_all_reported() {
    let error = shapes(&["a: n, tokens", "b: samples", "c: 2"], &Options::default()).unwrap_err();
    assert_eq!(
        error.to_string(),
        "every dimension of an input must be fixed, but:\n  input 'a' has shape [1, tokens]\n  \
         input 'b' has shape [samples]"
    );
}

#[test]
fn a_given_shape_fixes_its_symbols_in_other_inputs() {
    let found = shapes(&["a: n, tokens", "b: n, tokens, 2"], &given("a", &[4, 7])).unwrap();
    assert_eq!(found, (vec![vec![4, 7], vec![4, 7, 2]], vec![]));
}

#[test]
fn batch_and_symbols_apply_to_every_input() {
    let define_symbol = vec![("tokens".into(), 5)];
    let options = Options { batch: Some(3), define_symbol, ..Options::default() };
    let (found, _) = shapes(&["a: n, tokens", "b: 1, 2", "c: 2, n, 4"], &options).unwrap();
    assert_eq!(found, [vec![3, 5], vec![3, 2], vec![2, 3, 4]]);
}

#[test]
fn options_that_do_not_fit_are_refused() {
    let symbol = Options { define_symbol: vec![("m".into(), 5)], ..Options::default() };
    let dtype = Options { input_dtypes: vec![("a".into(), DType::I64)], ..Options::default() };
    for (options, message) in [
        (dtype, "input 'a' is float32, not int64"),
        (given("x", &[1]), r#"no input is named 'x'; there are ["a"]"#),
        (given("a", &[1]), "input 'a' has shape [n, 3], and [1] has another rank"),
        (symbol, r#"no input has a dimension named 'm'; there are ["n"]"#),
        (
            cut(&[], &["y_node"]),
            r#"no tensor is named 'y_node'; the node of that name gives ["y"]"#,
        ),
    ] {
        assert_eq!(shapes(&["a: n, 3"], &options).unwrap_err().to_string(), message);
    }
}

#[test]
fn a_cut_drops_what_lies_outside_it() {
    let nodes = ["p = Neg a", "q = Add p b", "r = Mul q q", "y = Mystery r"];
    let source = graph(&["a: 2", "b: 2"], &nodes, &["y"]);
    let graph = convert_graph(source, &cut(&["p"], &["r", "q"])).unwrap().graph;
    assert_eq!(names(&graph, &graph.inputs), ["b", "p"]);
    assert_eq!(names(&graph, &graph.outputs), ["r", "q"]);
    assert_eq!(run(&graph, &[&[1.0, 2.0], &[3.0, 4.0]]), [[16.0, 36.0], [4.0, 6.0]]);
}

#[test]
fn a_cut_after_an_unsupported_node_takes_a_given_shape() {
    let source = || graph(&["a: 2"], &["p = Mystery a", "y = Neg p"], &["y"]);
    assert!(matches!(convert_graph(source(), &cut(&["p"], &[])), Err(Error::OpenInputs(_))));
    let options = Options { inputs: vec!["p".into()], ..given("p", &[1]) };
    assert_eq!(run(&convert_graph(source(), &options).unwrap().graph, &[&[5.0]]), [[-5.0]]);
}

#[test]
fn all_unsupported_nodes_are_reported_at_once() {
    let nodes = ["p = Mystery a", "q = Relu p", "r = Riddle q", "y = Add r s", "idle = Enigma a"];
    let mut source = graph(&["a: 2"], &nodes, &["y"]);
    source.nodes.push(with_int(node("s = Relu a"), "leak", 1));
    assert_eq!(
        refusal(source),
        "these nodes cannot be converted:\n  node 'p_node' (Mystery): this op is not supported\n  \
         node 'r_node' (Riddle): this op is not supported\n  \
         node 's_node' (Relu): its attribute 'leak' is not supported"
    );
}

#[test]
fn outputs_may_be_constants_repeats_or_out_of_order() {
    let nodes = ["z = Identity y", "y = Neg p", "p = Abs a", "c = Identity w"];
    let mut source = graph(&["a: 1"], &nodes, &["z", "y", "c"]);
    source.initializers.push(weight("w", &[1], &[7.0]));
    let graph = convert_graph(source, &Options::default()).unwrap().graph;
    assert_eq!((graph.name.as_str(), names(&graph, &graph.outputs)), ("net", vec!["z", "y", "c"]));
    assert_eq!(run(&graph, &[&[3.0]]), [[-3.0], [-3.0], [7.0]]);
}

fn ops(source: proto::Graph, options: &Options) -> Vec<String> {
    convert_graph(source, options).unwrap().graph.nodes.iter().map(|node| node.op.name()).collect()
}

fn normalized_convolution() -> proto::Graph {
    let nodes = ["c = Conv x w", "b = BatchNormalization c s s s s", "y = Conv b w"];
    let initializers = vec![weight("w", &[2, 2, 1, 1], &[1.0; 4]), weight("s", &[2], &[2.0, 3.0])];
    proto::Graph { initializers, ..graph(&["x: 1, 2, 3, 3"], &nodes, &["y"]) }
}

#[test]
fn batch_normalization_is_folded_unless_asked() {
    let kept = Options { disable_batchnorm_folding: true, ..Options::default() };
    let folded = ["Transpose", "Conv2d", "Conv2d", "Transpose"];
    assert_eq!(ops(normalized_convolution(), &Options::default()), folded);
    assert_eq!(ops(normalized_convolution(), &kept)[2], "BatchNorm");
}

#[test]
fn source_names_survive_the_change_of_layout() {
    let options = Options { disable_batchnorm_folding: true, ..Options::default() };
    let graph = convert_graph(normalized_convolution(), &options).unwrap().graph;
    let conv = graph.nodes.iter().find(|node| matches!(node.op, Op::Conv2d { .. })).unwrap();
    assert_eq!(conv.name, "c_node");
    assert_eq!(names(&graph, &[conv.inputs[1], conv.outputs[0]]), ["w", "c"]);
}

#[test]
fn recurrent_options_shape_the_layers() {
    let layers = |op: &str, gates: usize, options: Options| {
        let initializers = vec![weight("w", &[1, gates as i64, 1], &vec![0.5; gates])];
        let source = graph(&["x: 3, 1, 1"], &[&format!("y = {op} x w w")], &["y"]);
        let ops = ops(proto::Graph { initializers, ..source }, &options);
        ops.iter().filter(|name| name.eq_ignore_ascii_case(op)).count()
    };
    let usual = Options::default;
    assert_eq!((layers("LSTM", 4, usual()), layers("GRU", 3, usual())), (3, 3));
    assert_eq!(layers("LSTM", 4, Options { multi_time_steps_lstm: true, ..usual() }), 1);
    assert_eq!(layers("LSTM", 4, Options { expand_lstm_op_structure: true, ..usual() }), 0);
    assert_eq!(layers("GRU", 3, Options { multi_time_steps_gru: true, ..usual() }), 1);
}
