//! The op table, cuts, and damaged or hostile files. Results are compared with PyTorch's in
//! `tests/python/test_torch.py`, whose files these tests share.

use std::io::{Cursor, Write};
use std::path::Path;

use bytes::Bytes;
use qairn_ir::Graph;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::archive::Archive;
use super::aten;
use crate::{Converted, Error, Options};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const MARK: &str = "<!-- Generated from the importer's table: see `op_table_is_current`. -->\n";

type Entries = Vec<(String, Vec<u8>)>;

fn fixture(name: &str) -> Bytes {
    std::fs::read(format!("{ROOT}/tests/python/data/torch/{name}")).unwrap().into()
}

fn entries(name: &str) -> Entries {
    let archive = Archive::open(fixture(name)).unwrap();
    let mut all: Entries =
        archive.names().map(|name| (name.into(), archive.read(name).unwrap().into())).collect();
    all.sort();
    all
}

fn zipped(entries: &Entries, method: CompressionMethod) -> Bytes {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in entries {
        zip.start_file(
            format!("m/{name}"),
            SimpleFileOptions::default().compression_method(method),
        )
        .unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner().into()
}

fn convert(bytes: Bytes, options: &Options) -> Result<Graph, Error> {
    let Converted { mut graph, budget, .. } = super::import(bytes, "m", options)?;
    crate::finish(&mut graph, options, &budget)?;
    Ok(graph)
}

/// The error for a fixture with one entry changed.
fn error_after(name: &str, entry: &str, change: impl FnOnce(&str) -> Vec<u8>) -> String {
    let mut all = entries(name);
    let content = &mut all.iter_mut().find(|own| own.0.ends_with(entry)).unwrap().1;
    *content = change(&String::from_utf8_lossy(content));
    convert(zipped(&all, CompressionMethod::Deflated), &Options::default()).unwrap_err().to_string()
}

#[track_caller]
fn assert_says(error: &str, reason: &str) {
    assert!(error.contains(reason), "{error}");
}

/// With `QAIRN_BLESS=1` it rewrites the table.
#[test]
fn op_table_is_current() {
    let mut ops: Vec<_> = aten::entries()
        .flat_map(|(names, limits)| names.split(' ').map(move |name| (name, limits)))
        .collect();
    ops.sort_unstable();
    assert!(ops.windows(2).all(|pair| pair[0].0 != pair[1].0));
    let quoted = |names: &str| format!("`{}`", names.replace(' ', "`, `"));
    let whole: Vec<_> = ops.iter().filter(|op| op.1.is_empty()).map(|op| op.0).collect();
    let mut table = format!("\n{}.\n\n| Ops | Limits |\n|---|---|\n", quoted(&whole.join(" ")));
    let limited = aten::entries().filter(|entry| !entry.1.is_empty());
    table.extend(limited.map(|(names, limits)| format!("| {} | {limits} |\n", quoted(names))));

    let path = format!("{ROOT}/docs/pytorch.md");
    let manual = std::fs::read_to_string(&path).unwrap();
    let (prose, written) = manual.split_once(MARK).unwrap();
    if std::env::var_os("QAIRN_BLESS").is_some() {
        return std::fs::write(path, [prose, MARK, &table].concat()).unwrap();
    }
    assert_eq!(written, table, "run this test with QAIRN_BLESS=1");
}

#[test]
fn every_entry_of_the_table_is_compared_with_pytorch() {
    let folder = Path::new(ROOT).join("tests/python/data/torch");
    let mut used = std::collections::HashSet::new();
    for file in std::fs::read_dir(&folder).unwrap() {
        let name = file.unwrap().file_name().into_string().unwrap();
        let (stem, form) = name.split_once('.').unwrap();
        if form == "npz" || !folder.join(format!("{stem}.npz")).exists() {
            continue;
        }
        for (_, text) in entries(&name)
            .iter()
            .filter(|entry| entry.0.ends_with(".py") || entry.0.ends_with(".json"))
        {
            let text = String::from_utf8_lossy(text);
            for call in ["aten.", "torch.", "prim."].iter().flat_map(|prefix| text.split(prefix)) {
                let op = call.split(['.', '(']).next().unwrap();
                used.extend([op, op.trim_end_matches('_')].map(String::from));
            }
        }
    }
    let idle: Vec<_> = aten::entries()
        .map(|entry| entry.0)
        .filter(|names| !names.split(' ').any(|name| used.contains(name)))
        .collect();
    assert_eq!(idle, [""; 0]);
}

#[test]
fn a_cut_leaves_out_what_is_refused_and_idle_inputs() {
    for name in ["unsupported.pt2", "unsupported.pt"] {
        let options = Options {
            inputs: vec!["relu".into()],
            outputs: vec!["relu".into()],
            input_shapes: vec![("relu".into(), vec![5])],
            ..Options::default()
        };
        let graph = convert(fixture(name), &options).unwrap();
        let inputs: Vec<_> = graph.inputs.iter().map(|&id| &graph[id].ty.shape).collect();
        assert_eq!(inputs, [&[5]]);
        let beyond = Options { outputs: vec!["lgamma".into()], ..Options::default() };
        assert!(matches!(convert(fixture(name), &beyond), Err(Error::Unsupported(_))));
    }
    let unknown = Options { outputs: vec!["nowhere".into()], ..Options::default() };
    assert_says(
        &convert(fixture("weights.pt2"), &unknown).unwrap_err().to_string(),
        "no tensor is named",
    );
}

#[test]
fn dense_weights_stay_in_the_file_and_tied_ones_are_stored_once() {
    for name in ["weights.pt2", "weights.pt"] {
        let file = fixture(name);
        let graph = convert(file.clone(), &Options::default()).unwrap();
        let products = graph.nodes.iter().filter(|node| node.op.name() == "FullyConnected");
        let weights: Vec<_> = products.map(|node| node.inputs[1]).collect();
        assert_eq!(weights, [weights[0]; 2]);
        assert!(file.as_ptr_range().contains(&graph[weights[0]].data.as_ref().unwrap().as_ptr()));
    }
}

#[test]
fn other_schemas_and_pickled_weights_are_refused() {
    let edit =
        |entry, from, to| error_after("weights.pt2", entry, |text| text.replace(from, to).into());
    assert_says(&edit("model.json", "\"major\": 8", "\"major\": 9"), "version 9");
    assert_says(
        &edit("weights_config.json", "\"use_pickle\": false", "\"use_pickle\": true"),
        "pickled",
    );
    assert_says(
        &edit("weights_config.json", "{\"as_int\": 4}", "{\"as_int\": 400}"),
        "reads element",
    );
}

#[test]
fn small_files_cannot_demand_much() {
    let method = |body: String| {
        let mut all = entries("unsupported.pt");
        let code =
            format!("class Model(Module):\n  def forward(self: M, x: Tensor) -> Tensor:\n{body}\n");
        all.iter_mut()
            .filter(|entry| entry.0.ends_with(".py"))
            .for_each(|entry| entry.1 = code.clone().into());
        convert(zipped(&all, CompressionMethod::Stored), &Options::default())
            .unwrap_err()
            .to_string()
    };
    assert_says(&method(format!("    return {}x", "(".repeat(100_000))), "nests over");
    assert_says(&method(format!("    return x{}", ".a".repeat(100_000))), "nests over");
    assert_says(&method("    return (self).forward(x)".into()), "nests over");
    assert_says(&method("    while True:\n      pass".into()), "steps, the limit");
    assert_says(
        &method("    a = [x]\n    while True:\n      a = torch.add(a, a)".into()),
        "the limit",
    );
    assert_says(
        &method("    a = [x]\n    for i in range(100000):\n      a = [a]\n    return a".into()),
        "nests over",
    );
    assert_says(&method("    return torch.arange(4000000000)".into()), "limit");
    assert_says(&error_after("weights.pt2", "model.json", |_| vec![b' '; 9 << 20]), "expands past");
    assert_says(&error_after("weights.pt2", "model.json", |_| vec![b'['; 100_000]), "damaged");
    let nested = |_: &str| [&b"N"[..], &[0x85; 200_000], b"."].concat();
    assert_says(&error_after("weights.pt", "data.pkl", nested), "holds no module");
}

#[test]
fn damaged_files_never_panic() {
    let mut seed = 1_u64;
    let mut below = |bound: usize| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) as usize % bound
    };
    let (mut converted, mut refused) = (0, 0);
    let rounds = std::env::var("QAIRN_TEST_ROUNDS").map_or(1.0, |rounds| rounds.parse().unwrap());
    let rounds = (12.0 * rounds) as usize + 1;
    for name in [
        "weights.pt2",
        "weights.pt",
        "in_place.pt2",
        "indexing.pt",
        "layout.pt",
        "spatial.pt",
        "resizing.pt",
        "reductions.pt",
        "norms.pt",
        "sequences.pt",
        "spectra.pt",
    ] {
        let (file, original) = (fixture(name), entries(name));
        assert!(convert(file.slice(..below(file.len())), &Options::default()).is_err());
        let programs: Vec<_> =
            (0..original.len()).filter(|&index| original[index].0.contains('.')).collect();
        let largest = *programs.iter().max_by_key(|&&index| original[index].1.len()).unwrap();
        for round in 0..rounds {
            let mut all = original.clone();
            let is_blind = round % 3 == 0;
            let content =
                &mut all[if is_blind { programs[below(programs.len())] } else { largest }].1;
            for _ in 0..=below(4) {
                // Changing numbers keeps the syntax, and so reaches the ops.
                let is_number =
                    |&at: &usize| content[at].is_ascii_digit() && b" [-".contains(&content[at - 1]);
                match (1 + below(content.len())..content.len())
                    .find(is_number)
                    .filter(|_| !is_blind)
                {
                    Some(at) => {
                        _ = content.splice(
                            at..=at,
                            ["0", "1", "2", "7", "-1", "-3", "4294967295", "9223372036854775807"]
                                [below(8)]
                            .bytes(),
                        )
                    }
                    None => {
                        let at = below(content.len());
                        content[at] = below(256) as u8;
                    }
                }
            }
            let bytes = zipped(&all, CompressionMethod::Stored);
            match super::import(bytes, "m", &Options::default()) {
                Ok(_) => converted += 1,
                Err(_) => refused += 1,
            }
        }
    }
    assert!(converted > 0 && refused > 0);
}
