//! Files that are damaged, crafted or of another kind.

use std::io::{Cursor, Read, Write};

use bytes::Bytes;
use fastrand::Rng;
use flatbuffers::{FlatBufferBuilder, field_index_to_field_offset as field};
use qairn_dlc::{Error, is_dlc, read};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::round_trip::{awkward_interface, scaled};
use crate::{assert_same, every_op, written};

type Members = Vec<(String, Vec<u8>)>;

fn members(file: &[u8]) -> Members {
    let mut zip = ZipArchive::new(Cursor::new(file)).unwrap();
    let names = ["model", "model.params", "model.params.bin", "qairn.json"];
    let member = |name: &str| {
        let mut bytes = Vec::new();
        zip.by_name(name).unwrap().read_to_end(&mut bytes).unwrap();
        (name.into(), bytes)
    };
    names.map(member).into()
}

/// An archive as another program would write it: with true checksums, unaligned and unsigned.
fn zipped(members: &Members) -> Bytes {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        let options = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored);
        zip.start_file(name, options).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner().into()
}

fn positions(bytes: &[u8], wanted: &[u8]) -> Vec<usize> {
    (0..bytes.len()).filter(|&at| bytes[at..].starts_with(wanted)).collect()
}

fn without_checksums(file: &[u8]) -> Vec<u8> {
    let mut result = file.to_vec();
    for (signature, offset) in [(b"PK\x03\x04", 14), (b"PK\x01\x02", 16)] {
        positions(file, signature).iter().for_each(|at| result[at + offset..][..4].fill(0));
    }
    result
}

/// The error for a file in which every `from` in one member is replaced by `to`.
fn refusal(file: &[u8], member: usize, replacements: &[(&[u8], &[u8])]) -> String {
    let mut members = members(file);
    let bytes = &mut members[member].1;
    for (from, to) in replacements {
        positions(bytes, from).iter().for_each(|&at| bytes[at..][..to.len()].copy_from_slice(to));
    }
    read(zipped(&members)).unwrap_err().to_string()
}

#[test]
fn no_flipped_bit_changes_the_answer() {
    let graphs = [awkward_interface(), scaled("weighted", vec![1.5, -2.0])];
    let file = written(&graphs);
    let mut refused = 0;
    for at in 0..file.len() {
        let mut damaged = file.to_vec();
        damaged[at] ^= 1 << (at % 7);
        match read(damaged.into()) {
            Ok(found) => assert_same(&found, &graphs),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > file.len() / 2);
}

#[test]
fn zero_checksums_are_accepted_only_from_others() {
    let graphs = [awkward_interface()];
    let ours = written(&graphs);
    let error = read(without_checksums(&ours).into()).unwrap_err().to_string();
    assert!(error.contains("does not match its checksum"), "{error}");
    let theirs = without_checksums(&zipped(&members(&ours)));
    assert_same(&read(theirs.into()).unwrap(), &graphs);
}

#[test]
fn a_cut_file_is_called_damaged() {
    let file = written(&[awkward_interface()]);
    for len in (64..file.len()).step_by(7) {
        assert!(is_dlc(&file[..len]));
        assert!(matches!(read(file.slice(..len)), Err(Error::Damaged(_))), "at {len}");
    }
}

#[test]
fn other_kinds_of_file_are_told_apart() {
    let torch = zipped(&vec![("model/data.pkl".into(), vec![0; 8])]);
    for file in [Bytes::new(), Bytes::from_static(&[8; 100]), torch] {
        assert!(!is_dlc(&file));
        assert!(matches!(read(file), Err(Error::NotDlc)));
    }
}

#[test]
fn other_layouts_and_revisions_are_named() {
    let file = written(&[awkward_interface()]);
    let prefix = b"\xD5\x0A\x04\x00\x01";
    for (to, expected) in [(&b"\xD5\x0A\x03\x00\x00"[..], "layout 3.0"), (b"\0\0", "layout 2.x")] {
        assert!(refusal(&file, 0, &[(prefix, to)]).contains(expected));
    }
    let error = refusal(&file, 3, &[(b"\"revision\":1", b"\"revision\":2")]);
    assert!(error.contains("was written by qairn"), "{error}");
}

#[test]
fn all_unknown_nodes_are_reported_at_once() {
    let mut graph = awkward_interface();
    for (node, name) in graph.nodes.iter_mut().zip(["first", "second", "third"]) {
        node.name = name.into();
    }
    let error =
        refusal(&written(&[graph]), 0, &[(b"Split", b"Splat"), (b"Eltwise_U", b"Oddwise_U")]);
    assert!(
        error.contains("Splat at 'second'") && error.contains("Oddwise_Unary at 'third'"),
        "{error}"
    );
    assert!(!error.contains("first"), "{error}");
}

#[test]
fn scrambled_tables_with_true_checksums_never_panic() {
    let rng = &mut Rng::with_seed(1);
    for graph in every_op::graphs(2, true) {
        let intact = members(&written(&[graph]));
        for _ in 0..25 {
            let mut members = intact.clone();
            let bytes = &mut members[*rng.choice(&[0, 0, 0, 1, 2]).unwrap()].1;
            if let Some(at) = rng.choice(0..bytes.len()) {
                bytes[at] = *rng.clone().choice(&[0, 1, 2, 5, 0x7F, 0xFF, rng.u8(..)]).unwrap();
            }
            for graph in read(zipped(&members)).unwrap_or_default() {
                graph.verify().unwrap();
            }
        }
    }
}

#[test]
fn a_small_file_cannot_describe_a_huge_one() {
    // One entry, listed 2,000 times in one table, listed 2,000 times in another, and that again.
    let mut builder = FlatBufferBuilder::new();
    let mut table = builder.start_table();
    let mut inner = builder.end_table(table);
    for id in [0, 2, 0] {
        let list = builder.create_vector(&[inner; 2000]);
        table = builder.start_table();
        builder.push_slot_always(field(id), list);
        inner = builder.end_table(table);
    }
    builder.finish(inner, Some("NETP"));
    let mut members = members(&written(&[awkward_interface()]));
    members[1].1.splice(8.., builder.finished_data().iter().copied());
    let error = read(zipped(&members)).unwrap_err().to_string();
    assert!(error.contains("as much as it holds"), "{error}");
}

#[test]
fn members_that_overlap_are_refused() {
    let mut members = members(&written(&[awkward_interface()]));
    members.extend([("large".into(), vec![0; 10_000]), ("small".into(), Vec::new())]);
    let mut file = zipped(&members).to_vec();
    // The last entry of the directory takes the checksum, the sizes and the place of the one before.
    let [.., large, small] = positions(&file, b"PK\x01\x02")[..] else { unreachable!() };
    for (offset, len) in [(16, 12), (42, 4)] {
        file.copy_within(large + offset..large + offset + len, small + offset);
    }
    let error = qairn_dlc::attachments(&file.into()).unwrap_err().to_string();
    assert!(error.contains("overlaps another"), "{error}");
}
