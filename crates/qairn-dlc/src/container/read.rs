//! From a file to graphs.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;

use bytes::Bytes;
use qairn_flatbuffer::{Buffer, Table};
use qairn_ir::{Array, Budget, DType, Graph, TensorId, TensorType};

use super::archive::Archive;
use super::constants::{self, Constants};
use super::manifest::{Extras, Manifest};
use super::schema::{self, *};
use crate::vocabulary::{Assembler, DataType, Operation, Param, QNN_PACKAGE, Value, extend_signs};
use crate::{Error, UnsupportedNode};

/// Reads and verifies the graphs of a `.dlc` file. Their constants are slices of `file`.
pub fn read(file: Bytes) -> Result<Vec<Graph>, Error> {
    read_graphs(&file, true)
}

/// Like [`read`], but without the checksum of the constants, so that their pages stay untouched.
pub fn read_unchecked(file: Bytes) -> Result<Vec<Graph>, Error> {
    read_graphs(&file, false)
}

fn read_graphs(file: &Bytes, checks_data: bool) -> Result<Vec<Graph>, Error> {
    let mut archive = Archive::open(file)?;
    let manifest = (archive.is_own() || archive.has(MANIFEST)).then(|| archive.member(MANIFEST));
    let mut manifest = manifest.map_or(Ok(Manifest::default()), |json| Manifest::parse(&json?))?;
    let (model, has_data) = split_prefix(archive.member(MODEL)?)?;
    let (index, _) = split_prefix(archive.member(INDEX)?)?;
    // The vendor leaves the member out if there are no constants.
    let has_data = has_data && (archive.is_own() || archive.has(DATA));
    let data = has_data.then(|| archive.member_checked_if(DATA, checks_data)).transpose()?;
    let mut constants = constants::read(&index, data.as_ref())?;

    let buffer = Buffer::new(MODEL, &model);
    let (mut graphs, mut reader) = (Vec::new(), Reader::new(file.len()));
    for table in buffer.root(MODEL_ID)?.tables(root::GRAPHS)? {
        let name = table.text(graph::NAME)?;
        let constants = constants.remove(name).unwrap_or_default();
        let extras = manifest.graphs.remove(name).unwrap_or_default();
        let graph = reader.graph(table, name, &constants, &extras)?;
        match extras.inner {
            Some(own_name) => {
                _ = reader.inner.insert(name.into(), Graph { name: own_name, ..graph })
            }
            None => graphs.push(graph),
        }
    }
    if !reader.unsupported.is_empty() {
        return Err(Error::Unsupported(reader.unsupported));
    }
    if graphs.is_empty() {
        return Err(Error::Damaged("it has no graph".into()));
    }
    super::verify(&graphs)?;
    Ok(graphs)
}

/// A member's FlatBuffer, and whether its layout keeps constants in a member of their own.
fn split_prefix(member: Bytes) -> Result<(Bytes, bool), Error> {
    let Some(prefix) = member.get(..PREFIX.len()).filter(|it| it.starts_with(&PREFIX[..2])) else {
        return Err(Error::Layout("2.x or an unknown one".into()));
    };
    let number = |at: usize| u16::from_le_bytes([prefix[at], prefix[at + 1]]);
    match (number(2), number(4)) {
        (4, minor @ 0..=1) => Ok((member.slice(PREFIX.len()..), minor == 1)),
        (major, minor) => Err(Error::Layout(format!("{major}.{minor}"))),
    }
}

/// A graph's tensors by name. One that stands for an omitted operand has no id.
type Names = HashMap<String, Option<TensorId>>;

struct Reader {
    /// The graphs that belong to a node that is yet to come, by their names in the file.
    inner: HashMap<String, Graph>,
    unsupported: Vec<UnsupportedNode>,
    codes: NarrowCodes,
}

/// Extends the signs of narrow codes, once for all the tensors that share them.
struct NarrowCodes {
    budget: Budget,
    /// By where the codes lie, and their type and width.
    extended: HashMap<(Range<*const u8>, DType, u8), Bytes>,
}

impl NarrowCodes {
    fn extend(&mut self, ty: &TensorType, stored: Bytes) -> Result<Bytes, Error> {
        if ty.bits() >= 8 {
            return Ok(stored);
        }
        Ok(match self.extended.entry((stored.as_ptr_range(), ty.dtype, ty.bits())) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => {
                self.budget.spend(stored.len()).map_err(Error::Damaged)?;
                new.insert(extend_signs(ty, stored)).clone()
            }
        })
    }
}

impl Reader {
    fn new(file_len: usize) -> Self {
        let codes = NarrowCodes { budget: Budget::of_file(file_len), extended: HashMap::new() };
        Self { inner: HashMap::new(), unsupported: Vec::new(), codes }
    }

    fn graph(
        &mut self,
        table: Table,
        name: &str,
        constants: &Constants,
        extras: &Extras,
    ) -> Result<Graph, Error> {
        let mut graph = Graph::new(name);
        let names = read_tensors(table, constants, extras, &mut graph)?;
        for tensor in &mut graph.tensors {
            tensor.data =
                tensor.data.take().map(|it| self.codes.extend(&tensor.ty, it)).transpose()?;
        }
        let find = |name: &String| {
            let missing = || Error::Damaged(format!("it lacks tensor '{name}' of its manifest"));
            names.get(name).copied().flatten().ok_or_else(missing)
        };
        graph.optional = extras.optional.iter().map(find).collect::<Result<_, _>>()?;
        for name in &extras.scalars {
            let ty = &mut graph[find(name)?].ty;
            if ty.shape == [1] && !ty.is_per_axis() {
                ty.shape.clear();
            }
        }
        let mut assembler = Assembler::new(graph);
        for (index, node) in table.tables(graph::NODES)?.into_iter().enumerate() {
            let find = |name: &str| {
                let own = constants.of_nodes.get(index).and_then(|own| own.get(name));
                own.or_else(|| constants.of_graph.get(name)).cloned()
            };
            let mut operation = read_operation(node, find)?;
            let has_rows = |field| -> Result<_, Error> {
                let is_listed = |name: &&str| extras.rows.contains_key(*name);
                Ok(!extras.rows.is_empty() && node.texts(field)?.iter().any(is_listed))
            };
            if has_rows(node::INPUTS)? {
                continue;
            } else if has_rows(node::OUTPUTS)? {
                let value = Value::Integer(DType::Bool, 1);
                operation.params = vec![Param { name: "keep_dims".into(), value }];
            }
            for param in &mut operation.params {
                if let Value::Text(name) = &param.value
                    && let Some(graph) = self.inner.remove(name)
                {
                    param.value = Value::Graph(graph);
                }
            }
            let name = operation.text_note(NAME_NOTE).unwrap_or(node.text(node::NAME)?);
            let operands = |field| -> Result<Vec<_>, Error> {
                let look_up = |tensor: &str| match names.get(tensor) {
                    None if !tensor.is_empty() => Err(Error::Damaged(format!(
                        "node '{name}' uses tensor '{tensor}', which it does not declare"
                    ))),
                    found => Ok(found.copied().flatten()),
                };
                node.texts(field)?.into_iter().map(look_up).collect()
            };
            let (inputs, outputs) = (operands(node::INPUTS)?, operands(node::OUTPUTS)?);

            if let Err(reason) = assembler.add(name, &operation, &inputs, &outputs) {
                let (name, type_name) = (name.into(), operation.type_name.clone());
                self.unsupported.push(UnsupportedNode { name, type_name, reason });
            }
        }
        Ok(assembler.finish())
    }
}

fn read_tensors(
    table: Table,
    constants: &Constants,
    extras: &Extras,
    graph: &mut Graph,
) -> Result<Names, Error> {
    let mut names = Names::new();
    let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
    for table in table.tables(graph::TENSORS)? {
        let role = table.scalar(schema::tensor::ROLE)?;
        if role == role::NULL || extras.rows.contains_key(table.text(schema::tensor::NAME)?) {
            names.insert(table.text(schema::tensor::NAME)?.into(), None);
            continue;
        }
        let tensor = super::tensor::read(table, |name| constants.of_graph.get(name).cloned())?;
        let id = graph.add_tensor(&tensor.name, tensor.ty);
        graph[id].data = tensor.data;
        names.insert(tensor.name, Some(id));
        let declared: u32 = table.scalar(schema::tensor::ID)?;
        match role {
            role::INPUT => inputs.push((declared, id)),
            role::OUTPUT => outputs.push((declared, id)),
            _ => {}
        }
    }
    for (rows, reshaped) in &extras.rows {
        names.insert(rows.clone(), names.get(reshaped).copied().flatten());
    }
    // The vendor lists tensors as nodes use them, but numbers them as the model declared them.
    [graph.inputs, graph.outputs] = [inputs, outputs].map(|mut ports| {
        ports.sort();
        ports.into_iter().map(|(_, id)| id).collect()
    });
    Ok(names)
}

fn read_operation(node: Table, find: impl Fn(&str) -> Option<Bytes>) -> Result<Operation, Error> {
    let mut operation = Operation::new(QNN_PACKAGE, node.text(node::TYPE)?);
    for table in node.tables(node::ATTRIBUTES)? {
        let name = table.text(attribute::NAME)?.to_owned();
        let scalar = table.table(attribute::SCALAR)?.map(read_scalar).transpose()?.flatten();
        // The usage is a set of bits, one for each reader that the attribute is meant for.
        if table.scalar::<u8>(attribute::USAGE)? & usage::PARAMETER == 0 {
            operation.notes.extend(scalar.map(|value| Param { name, value }));
            continue;
        }
        let value = match table.table(attribute::TENSOR)? {
            Some(tensor) => read_array(tensor, &find)?.map(Value::Tensor),
            None => scalar,
        };
        let empty = || Error::Damaged(format!("its attribute '{name}' has no value"));
        operation.params.push(Param { value: value.ok_or_else(empty)?, name });
    }
    if let Some(package) = operation.text_note(PACKAGE_NOTE) {
        operation.package = package.into();
    }
    let look_up = |table: &[(&str, &'static str)]| {
        table.iter().find(|(name, _)| *name == operation.type_name).map(|&(_, found)| found)
    };
    let selected = look_up(&SELECTORS).and_then(|selector| operation.text_note(selector));
    if let Some(name) = selected.or(look_up(&RENAMED)) {
        operation.type_name = name.into();
    }
    Ok(operation)
}

fn read_array(table: Table, find: impl Fn(&str) -> Option<Bytes>) -> Result<Option<Array>, Error> {
    let tensor = super::tensor::read(table, find)?;
    // Unlike weights, a parameter is unpacked for every node that has it.
    table.charge(tensor.ty.byte_len())?;
    Ok(tensor.data.map(|bytes| Array { bytes: extend_signs(&tensor.ty, bytes), ty: tensor.ty }))
}

fn read_scalar(table: Table) -> Result<Option<Value>, Error> {
    if table.has(scalar::TEXT) {
        return Ok(Some(Value::Text(table.text(scalar::TEXT)?.into())));
    }
    let Some(ty) = DataType::from_code(table.scalar(scalar::DTYPE)?) else { return Ok(None) };
    let integer: i64 = table.scalar(scalar::INTEGER)?;
    Ok(Some(match ty.dtype {
        DType::F32 | DType::F16 => Value::Float(table.scalar::<f64>(scalar::FLOAT)? as f32),
        DType::I32 => Value::Integer(DType::I32, (integer as i32).into()),
        dtype => Value::Integer(dtype, integer),
    }))
}
