//! NumPy's `.npy` and `.npz` files.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use qairn_ir::interpreter::evaluate;
use qairn_ir::{Budget, MAX_RANK, Op};

use crate::{Array, ArrayView, DType, Input, Number, TensorType};

const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER: u32 = 1 << 16;

/// Reads a `.npy` file.
pub(super) fn read(path: &Path) -> io::Result<Input<'static>> {
    read_array(BufReader::new(File::open(path)?))
}

/// Reads the arrays of a `.npz` file. Those that were saved without a name have none.
pub(super) fn read_archive(path: &Path) -> io::Result<Vec<Input<'static>>> {
    let file = File::open(path)?;
    let budget = Budget::of_file(file.metadata()?.len() as usize);
    let mut archive = zip::ZipArchive::new(BufReader::new(file))?;
    let names = archive.file_names().map(|name| name.map(String::from));
    let names = names.collect::<Result<Vec<_>, _>>()?;
    let arrays = names.iter().enumerate().map(|(index, name)| {
        let member = archive.by_index(index)?;
        let size = member.size();
        budget
            .spend(size as usize)
            .map_err(|why| io::Error::other(why + "; save it uncompressed"))?;
        let array = read_array(member.take(size.saturating_add(1)))?;
        Ok(match name.strip_suffix(".npy").unwrap_or(name) {
            name if name == format!("arr_{index}") => array,
            name => array.named(name.to_owned()),
        })
    });
    arrays.collect()
}

fn read_array(mut reader: impl Read) -> io::Result<Input<'static>> {
    let header = read_header(&mut reader).ok().and_then(|text| Header::parse(&text));
    let Header { descr, fortran_order, shape } =
        header.ok_or_else(|| io::Error::other("it is no array of numbers as numpy.save writes"))?;
    let number = match descr.as_bytes() {
        [b'<' | b'>' | b'|', kind, size @ b'1'..=b'8'] => {
            Number::from_numpy(*kind, (size - b'0').into())
        }
        _ => None,
    };
    let number = number
        .ok_or_else(|| io::Error::other(format!("its elements ('{descr}') are no real numbers")))?;

    // The buffer grows with what is really there, whatever the header claims.
    let wanted = number.byte_len(&shape).unwrap_or(usize::MAX);
    let mut bytes = Vec::new();
    reader.take((wanted as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() != wanted {
        let message =
            format!("it is cut or damaged: its data is not the size of {number} {shape:?}");
        return Err(io::Error::other(message));
    }
    if descr.starts_with('>') {
        bytes.chunks_exact_mut(number.size()).for_each(<[u8]>::reverse);
    }
    if fortran_order {
        bytes = to_row_major(&bytes, &shape, number.size()).map_err(io::Error::other)?;
    }
    Ok(Input::from_bytes(number, shape, bytes))
}

fn read_header(reader: &mut impl Read) -> io::Result<String> {
    let mut start = [0; 8];
    reader.read_exact(&mut start)?;
    let mut length = [0; 4];
    reader.read_exact(&mut length[..if start[6] == 1 { 2 } else { 4 }])?;
    let length = u32::from_le_bytes(length);
    if !start.starts_with(MAGIC) || length > MAX_HEADER {
        return Err(io::ErrorKind::InvalidData.into());
    }
    io::read_to_string(reader.take(length.into()))
}

struct Header {
    descr: String,
    fortran_order: bool,
    shape: Vec<usize>,
}

impl Header {
    /// From text such as `{'descr': '<f4', 'fortran_order': False, 'shape': (1, 3), }`.
    fn parse(text: &str) -> Option<Self> {
        let value = |key| Some(text.split_once(key)?.1.split_once(':')?.1.trim_start());
        let dims = value("'shape'")?.strip_prefix('(')?.split_once(')')?.0.split_terminator(',');
        let dims = dims.map(str::trim).filter(|dim| !dim.is_empty());
        let shape: Vec<_> = dims.map(|dim| dim.parse().ok()).collect::<Option<_>>()?;
        (shape.len() <= MAX_RANK).then_some(Self {
            descr: value("'descr'")?.strip_prefix('\'')?.split_once('\'')?.0.into(),
            fortran_order: value("'fortran_order'")?.starts_with("True"),
            shape,
        })
    }
}

/// Reverses the axes, with the bytes of an element as one more that stays last.
fn to_row_major(bytes: &[u8], shape: &[usize], size: usize) -> Result<Vec<u8>, String> {
    let of_bytes = |dims: Vec<usize>| TensorType::new(DType::U8, [dims, vec![size]].concat());
    let (stored, wanted) =
        (of_bytes(shape.iter().rev().copied().collect()), of_bytes(shape.into()));
    let perm = (0..shape.len()).rev().chain([shape.len()]).collect();
    let view = ArrayView { ty: &stored, bytes };
    Ok(evaluate(&Op::Transpose { perm }, &[view], &[&wanted])?.remove(0).bytes.into())
}

/// Writes a `.npy` file.
pub(super) fn write(array: &Array, mut writer: impl Write) -> io::Result<()> {
    let dtype = array.ty.dtype;
    let (kind, size) = (char::from(Number::Stored(dtype).kind()), dtype.size());
    let dims: String = array.ty.shape.iter().map(|dim| format!("{dim},")).collect();
    let header = format!("{{'descr': '<{kind}{size}', 'fortran_order': False, 'shape': ({dims})}}");
    // With the 10 bytes before it and its newline, the header ends at a multiple of 64.
    let length = (header.len() + 11).next_multiple_of(64) - 10;
    writer.write_all(&[MAGIC, &[1, 0], &(length as u16).to_le_bytes()].concat())?;
    writeln!(writer, "{header:0$}", length - 1)?;
    writer.write_all(&array.bytes)
}
