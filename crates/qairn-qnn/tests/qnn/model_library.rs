//! Recording a compiled model library.

use qairn_ir::{Array, Graph, interpreter};
use qairn_qnn::{Error, record_model};

use crate::graphs::*;
use crate::libraries::build;

fn record(defines: &[&str], prefix: Option<&str>) -> Result<Vec<Graph>, Error> {
    let folder = tempfile::tempdir().unwrap();
    build("model.c", &folder.path().join("libmodel.so"), defines);
    record_model(&folder.path().join("libmodel.so"), prefix)
}

#[test]
fn a_model_library_becomes_a_graph_that_runs_anywhere() {
    let graphs = record(&[], None).unwrap();
    let graph = &graphs[0];
    assert_eq!(Vec::from_iter(graph.nodes.iter().map(|it| &*it.name)), ["conv", "clamp", "dense"]);
    assert_eq!(Vec::from_iter(graph.outputs.iter().map(|&id| &*graph[id].name)), ["scores", "y"]);

    // Zeros leave only the bias, 0.1 and -0.4, of which the clamp keeps the first.
    let zeros = Array { ty: graph[graph.inputs[0]].ty.clone(), bytes: vec![128; 32].into() };
    let outputs = interpreter::run(graph, &[zeros.view()]).unwrap();
    assert_eq!(outputs[1].bytes, [129, 128].repeat(16));
    let matrix = graph.tensors.iter().find(|tensor| tensor.name == "matrix").unwrap();
    assert_eq!(matrix.value().unwrap().reals()[..2], [-7.0 * 0.02, -6.0 * 0.02]);

    let backend = htp("QCS6490");
    let context = backend.load(backend.compile(&graphs).unwrap().binary).unwrap();
    assert_matches(&context, 0, graph, 1, 2.0);
}

#[test]
fn the_length_of_its_table_does_not_matter() {
    assert_eq!(record(&["SLOTS=53"], None).unwrap(), record(&["SLOTS=90"], None).unwrap());
}

#[test]
fn a_library_that_cannot_be_recorded_says_why() {
    let error = record(&["ACTIVATION=\"Mystery\""], None).unwrap_err().to_string();
    assert!(error.starts_with("it has nodes that Qairn cannot run:\n  'clamp': Mystery"));
    let error = record(&[], Some("Other")).unwrap_err().to_string();
    assert!(error.ends_with("has no function Other_composeGraphs"), "{error}");
    let error = record_model(file!().as_ref(), None).unwrap_err().to_string();
    assert!(error.starts_with("it cannot be opened") && !error.contains(file!()), "{error}");
}
