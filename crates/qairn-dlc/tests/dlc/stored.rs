//! Files that were written before: by earlier releases, and by the vendor's tools.

use std::collections::HashSet;
use std::fs;
use std::mem::discriminant;
use std::path::PathBuf;

use qairn_dlc::vocabulary::Operation;
use qairn_dlc::{Error, read};
use qairn_ir::{Array, Graph, interpreter};

use crate::round_trip::{awkward_interface, narrow_layers};
use crate::{every_op, written};

/// One number that depends on every output, for inputs that follow from their shapes.
fn digest(graph: &Graph) -> f32 {
    let input = |ty: &&qairn_ir::TensorType| {
        let steps = (0..ty.elements() as i64).map(|at| (at * 7 + 1) % 17);
        match ty.is_real() {
            true => {
                Array::from_reals((*ty).clone(), steps.map(|it| it as f32 * 0.13 - 0.9).collect())
            }
            false => Array::from_integers((*ty).clone(), steps.map(|it| it % 3)),
        }
    };
    let inputs: Vec<_> = graph.types(&graph.inputs).iter().map(input).collect();
    let outputs = interpreter::run(graph, &Vec::from_iter(inputs.iter().map(Array::view))).unwrap();
    let values = outputs.iter().flat_map(|output| output.view().reals().into_owned());
    values
        .zip((1..12).cycle())
        .filter(|(it, _)| it.is_finite())
        .map(|(it, by)| it * by as f32)
        .sum()
}

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/files");

fn stored_files() -> Vec<Vec<Graph>> {
    let paths = fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| read(fs::read(path).unwrap().into()).unwrap()).collect()
}

/// Each graph holds, as an unused constant, the digest that it had when it was written.
#[test]
fn stored_files_compute_what_they_did() {
    let files = stored_files();
    assert!(files.len() >= 2);
    for graphs in files {
        for graph in &graphs {
            let stored = graph.tensors.iter().find(|tensor| tensor.name == "digest").unwrap();
            let (found, expected) = (digest(graph), stored.value().unwrap().reals()[0]);
            assert!(
                (found - expected).abs() <= 1e-4 * expected.abs().max(1.0),
                "{found}:\n{graph}"
            );
        }
        let ports = &graphs[0];
        let names = [&ports.inputs, &ports.outputs, &ports.optional]
            .map(|ids| Vec::from_iter(ids.iter().map(|&id| &*ports[id].name)).join(" "));
        assert_eq!(names, ["b größe a", "m negated z", "negated größe"]);
    }
}

/// The op types with their parameters, and the kinds of grid, that a graph is written with.
fn forms(graph: &Graph) -> Vec<String> {
    let ops = graph.nodes.iter().map(|node| {
        let Operation { type_name, params, notes, .. } = Operation::of(graph, node);
        let names = Vec::from_iter(params.iter().chain(&notes).map(|param| &param.name));
        format!("{} as {type_name} {names:?}", node.op.name())
    });
    let grids = graph.tensors.iter().flat_map(|tensor| &tensor.ty.quant);
    ops.chain(grids.map(|quant| format!("{:?}", discriminant(quant)))).collect()
}

/// A stored file is never written again. With `QAIRN_BLESS=1` this adds one.
#[test]
fn every_form_is_in_a_stored_file() {
    let mut graphs = [&[awkward_interface()], &narrow_layers()[..]].concat();
    graphs.extend(every_op::graphs(0, true));
    let files = stored_files();
    let stored: HashSet<_> = files.iter().flatten().flat_map(forms).collect();
    let new = Vec::from_iter(graphs.iter().flat_map(forms).filter(|form| !stored.contains(form)));
    if new.is_empty() {
        return;
    }
    assert!(std::env::var_os("QAIRN_BLESS").is_some(), "run with QAIRN_BLESS=1 to store {new:#?}");
    for (index, graph) in graphs.iter_mut().enumerate() {
        graph.name = index.to_string();
        graph.add_constant("digest", Array::new([1], vec![digest(graph)]));
    }
    let name = format!("{FOLDER}/{}-{}.dlc", env!("CARGO_PKG_VERSION"), files.len() + 1);
    fs::write(name, written(&graphs)).unwrap();
}

#[test]
fn the_vendors_files_of_layout_4_run_and_of_layout_3_are_refused() {
    let Some(folder) = std::env::var_os("QAIRN_TEST_DATA").map(PathBuf::from) else { return };
    let open = |name: &str| read(fs::read(folder.join("models/dlc").join(name)).unwrap().into());
    // The second value is what the vendor's HTP emulator gives.
    for (name, expected) in
        [("nnstreamer_add2_float.v2.dlc", 3.0), ("nnstreamer_add2_uint8.v2.dlc", 3.023_529_5)]
    {
        let one = Array::new([1], vec![1f32]);
        let outputs = interpreter::run(&open(name).unwrap()[0], &[one.view()]).unwrap();
        assert_eq!(outputs[0].view().reals()[..], [expected]);
    }
    assert!(matches!(open("ort_test_abs_q.dlc"), Err(Error::Layout(layout)) if layout == "3.0"));
}
