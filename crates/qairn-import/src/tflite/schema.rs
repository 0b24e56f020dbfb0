//! The tables of a model file, with every index checked. Numbers name the schema's fields.

use std::collections::HashSet;
use std::rc::Rc;

use bytes::Bytes;
use qairn_flatbuffer::{Buffer, Table};

use super::op_names;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const VERSION: u32 = 3;

pub struct Model<'m> {
    pub subgraphs: Vec<Subgraph<'m>>,
    pub signatures: Vec<Signature<'m>>,
    pub file_len: usize,
}

pub struct Subgraph<'m> {
    pub tensors: Vec<Tensor<'m>>,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
    /// In the order in which they run.
    pub operators: Vec<Operator<'m>>,
}

pub struct Tensor<'m> {
    /// Not empty, and unique in its subgraph; for a variable, among all variables.
    pub name: String,
    pub type_code: u8,
    pub shape: Vec<i32>,
    /// The shape with -1 for each open dimension, or else empty.
    pub open_shape: Vec<i32>,
    pub quantization: Quantization,
    pub sparsity: Option<Table<'m>>,
    /// Empty unless it is a constant.
    pub data: Bytes,
    /// Its data is in another file.
    pub is_external: bool,
    /// The operator that reads it also updates it.
    pub is_variable: bool,
}

#[derive(Default)]
pub struct Quantization {
    pub scales: Vec<f32>,
    pub zero_points: Vec<i64>,
    pub axis: i32,
    /// It is by blocks or custom, and described elsewhere.
    pub has_details: bool,
}

pub struct Operator<'m> {
    /// A builtin's name in the schema, or a custom operator's own.
    pub name: Rc<str>,
    pub inputs: Vec<Option<usize>>,
    pub outputs: Vec<usize>,
    pub options: Option<Table<'m>>,
    pub custom_options: &'m [u8],
    /// The subgraphs that it runs.
    pub callees: Vec<usize>,
}

/// A subgraph as a function, with names of its own for the inputs and outputs.
pub struct Signature<'m> {
    pub key: &'m str,
    pub subgraph: usize,
    pub aliases: Vec<(&'m str, usize)>,
}

impl<'m> Model<'m> {
    /// Reads `buffer`, which lies over `file`.
    pub fn read(buffer: &'m Buffer<'m>, file: &'m Bytes) -> Result<Self> {
        let root = buffer.root("TFL3")?;
        let version = root.scalar::<u32>(0)?;
        if version != VERSION {
            return Err(format!("its schema has version {version}, not {VERSION}").into());
        }
        let subgraphs = root.tables(2)?;
        checked("subgraph", 0, subgraphs.len())?;
        let mut reader = Reader {
            file,
            names: each(root.tables(1)?, operator_name)?,
            buffers: each(root.tables(4)?, |table| contents(file, table, [0, 1, 2]))?,
            subgraphs: subgraphs.len(),
            variables: HashSet::new(),
        };
        let subgraphs = each(subgraphs, |table| reader.subgraph(table))?;
        let signatures = each(root.tables(7)?, |table| signature(table, &subgraphs))?;
        Ok(Self { subgraphs, signatures, file_len: file.len() })
    }
}

struct Reader<'m> {
    file: &'m Bytes,
    names: Vec<Rc<str>>,
    buffers: Vec<&'m [u8]>,
    subgraphs: usize,
    /// The names of the variable tensors so far.
    variables: HashSet<String>,
}

impl<'m> Reader<'m> {
    fn subgraph(&mut self, table: Table<'m>) -> Result<Subgraph<'m>> {
        let mut tensors = each(table.tables(0)?, |table| self.tensor(table))?;
        let count = tensors.len();
        let list = |field| each(table.scalars::<i32>(field)?, |i| checked("tensor", i, count));
        let (inputs, outputs) = (list(1)?, list(2)?);
        let operators = each(table.tables(3)?, |table| self.operator(table, count))?;

        for &port in inputs.iter().chain(&outputs) {
            let Tensor { name, shape, open_shape, quantization, .. } = &tensors[port];
            table
                .charge(name.len() + shape.len() + open_shape.len() + quantization.scales.len())?;
        }

        // Names are optional and may repeat. The inputs and outputs have the first claim.
        let (mut taken, mut visited) = (HashSet::new(), HashSet::new());
        let order = inputs.iter().chain(&outputs).copied().chain(0..count);
        for index in order.filter(|&index| visited.insert(index)) {
            let Tensor { name, is_variable, .. } = &mut tensors[index];
            if name.is_empty() {
                *name = format!("tensor_{index}");
            }
            while !taken.insert(name.clone())
                || *is_variable && !self.variables.insert(name.clone())
            {
                table.charge(name.len())?;
                *name += &format!("_{index}");
            }
        }
        Ok(Subgraph { tensors, inputs, outputs, operators })
    }

    fn tensor(&self, table: Table<'m>) -> Result<Tensor<'m>> {
        let data = match table.scalar::<u32>(2)? {
            0 => &[],
            index => self.buffers[checked("buffer", index, self.buffers.len())?],
        };
        Ok(Tensor {
            name: table.text(3)?.into(),
            type_code: table.scalar(1)?,
            shape: table.scalars(0)?,
            open_shape: table.scalars(7)?,
            quantization: table.table(4)?.map(quantization).transpose()?.unwrap_or_default(),
            sparsity: table.table(6)?,
            data: self.file.slice_ref(data),
            is_external: table.scalar::<u32>(10)? != 0,
            is_variable: table.scalar::<u8>(5)? != 0,
        })
    }

    fn operator(&self, table: Table<'m>, tensors: usize) -> Result<Operator<'m>> {
        let code = checked("operator code", table.scalar::<u32>(0)?, self.names.len())?;
        let name = self.names[code].clone();
        let input = |index| (index != -1).then(|| checked("tensor", index, tensors)).transpose();
        let options = table.table(4)?.or(table.table(12)?);
        let callees: &[u16] = match &*name {
            "IF" | "WHILE" => &[0, 1],
            "CALL_ONCE" => &[0],
            "STABLEHLO_COMPOSITE" => &[1],
            _ => &[],
        };
        let callee = |&field| {
            let index = options.map_or(Ok(0), |options| options.scalar::<i32>(field))?;
            checked("subgraph", index, self.subgraphs)
        };
        Ok(Operator {
            name,
            inputs: each(table.scalars::<i32>(1)?, input)?,
            outputs: each(table.scalars::<i32>(2)?, |index| checked("tensor", index, tensors))?,
            options,
            custom_options: contents(self.file, table, [5, 9, 10])?,
            callees: each(callees, callee)?,
        })
    }
}

fn operator_name(table: Table) -> Result<Rc<str>> {
    // Codes outgrew their byte, so they are in either of two fields.
    let code = table.scalar::<i32>(3)?.max(table.scalar::<i8>(0)?.into());
    Ok(match op_names::builtin(code) {
        Some("CUSTOM") => table.text(1)?.into(),
        Some(name) => name.into(),
        None => format!("builtin operator {code}").into(),
    })
}

/// Bytes that are in a table or, as in files over 2 GB, at an offset past the FlatBuffer.
fn contents<'m>(
    file: &'m [u8],
    table: Table<'m>,
    [inline, offset, size]: [u16; 3],
) -> Result<&'m [u8]> {
    let (offset, size) = (table.scalar::<u64>(offset)?, table.scalar::<u64>(size)?);
    // An offset of 1 is the writer's placeholder.
    if offset <= 1 {
        return Ok(table.bytes(inline)?);
    }
    let bytes = file.get(offset as usize..).and_then(|rest| rest.get(..size as usize));
    Ok(bytes.ok_or_else(|| {
        format!("it has {} bytes, but a buffer takes {size} from offset {offset}", file.len())
    })?)
}

fn quantization(table: Table) -> Result<Quantization> {
    Ok(Quantization {
        scales: table.scalars(2)?,
        zero_points: table.scalars(3)?,
        axis: table.scalar(6)?,
        has_details: table.scalar::<u8>(4)? != 0,
    })
}

fn signature<'m>(table: Table<'m>, subgraphs: &[Subgraph]) -> Result<Signature<'m>> {
    let subgraph = checked("subgraph", table.scalar::<u32>(4)?, subgraphs.len())?;
    let tensors = subgraphs[subgraph].tensors.len();
    let aliases = each([table.tables(0)?, table.tables(1)?].concat(), |alias| {
        Ok((alias.text(0)?, checked("tensor", alias.scalar::<u32>(1)?, tensors)?))
    })?;
    Ok(Signature { key: table.text(2)?, subgraph, aliases })
}

fn each<T, U>(
    items: impl IntoIterator<Item = T>,
    read: impl FnMut(T) -> Result<U>,
) -> Result<Vec<U>> {
    items.into_iter().map(read).collect()
}

fn checked(what: &str, index: impl Into<i64>, count: usize) -> Result<usize> {
    let index = index.into();
    let found = usize::try_from(index).ok().filter(|&index| index < count);
    Ok(found.ok_or_else(|| format!("it refers to {what} {index}, but has {count}"))?)
}
