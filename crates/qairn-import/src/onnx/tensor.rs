//! Element types and stored tensors.

use bytes::Bytes;
use half::{bf16, f16};
use qairn_ir::{Array, DType, TensorType, check_shape};

use super::external::ExternalFiles;
use super::proto;
use crate::Error;
use crate::builder::{Builder, Result, count};

/// An element type of ONNX.
#[derive(Clone, Copy, PartialEq)]
pub enum DataType {
    /// One that the IR has.
    Native(DType),
    Float64,
    BFloat16,
    /// Integers of fewer than 8 bits, several to a byte.
    Packed {
        bits: usize,
        signed: bool,
    },
}

impl DataType {
    pub fn from_code(code: i64) -> Result<Self> {
        let unsupported = |name| Err(format!("{name} elements are not supported"));
        Ok(Self::Native(match code {
            1 => DType::F32,
            2 => DType::U8,
            3 => DType::I8,
            4 => DType::U16,
            5 => DType::I16,
            6 => DType::I32,
            7 => DType::I64,
            9 => DType::Bool,
            10 => DType::F16,
            12 => DType::U32,
            13 => DType::U64,
            11 => return Ok(Self::Float64),
            16 => return Ok(Self::BFloat16),
            21 | 22 => return Ok(Self::Packed { bits: 4, signed: code == 22 }),
            25 | 26 => return Ok(Self::Packed { bits: 2, signed: code == 26 }),
            8 => return unsupported("string"),
            14 | 15 => return unsupported("complex"),
            17..=20 | 24 => return unsupported("float8"),
            23 => return unsupported("float4"),
            27 | 28 => return unsupported("float6"),
            _ => return Err(format!("element type {code} is unknown")),
        }))
    }

    /// The type in which such elements are computed.
    pub fn widened(self) -> DType {
        match self {
            Self::Native(DType::F16) | Self::Float64 | Self::BFloat16 => DType::F32,
            Self::Native(dtype) => dtype,
            Self::Packed { signed: true, .. } => DType::I8,
            Self::Packed { signed: false, .. } => DType::U8,
        }
    }

    /// The same type in the IR, for where a wider one won't do.
    pub fn exact(self) -> Result<DType> {
        let name = match self {
            Self::Native(dtype) => return Ok(dtype),
            Self::Float64 => "float64".into(),
            Self::BFloat16 => "bfloat16".into(),
            Self::Packed { bits, .. } => format!("{bits}-bit"),
        };
        Err(format!("{name} elements are supported only in weights; use {}", self.widened().name()))
    }

    /// The type in which an input or an output is passed.
    pub fn passed(self) -> Result<DType> {
        if self.is_lacking_float() { Ok(DType::F32) } else { self.exact() }
    }

    /// Whether it is a float that the IR doesn't have.
    pub fn is_lacking_float(self) -> bool {
        matches!(self, Self::Float64 | Self::BFloat16)
    }

    fn bits(self) -> usize {
        match self {
            Self::Native(dtype) => 8 * dtype.size(),
            Self::Float64 => 64,
            Self::BFloat16 => 16,
            Self::Packed { bits, .. } => bits,
        }
    }
}

/// Dimensions as lengths.
pub fn shape(dims: &[i64]) -> Result<Vec<usize>> {
    let lengths = dims.iter().map(|&dim| usize::try_from(dim).ok()).collect::<Option<Vec<_>>>();
    let lengths = lengths.ok_or_else(|| format!("shape {dims:?} has a negative dimension"))?;
    check_shape(&lengths).map(|()| lengths)
}

/// The value of a tensor whose elements are `data_type`, [widened](DataType::widened).
pub fn decode(
    tensor: &proto::Tensor,
    data_type: DataType,
    files: &ExternalFiles,
    builder: &Builder,
) -> std::result::Result<Array, Error> {
    let malformed = |reason| Error::Malformed(format!("tensor '{}': {reason}", tensor.name));
    let shape = shape(&tensor.dims).map_err(malformed)?;
    let needed = (count(&shape) * data_type.bits()).div_ceil(8);
    let bytes = match tensor.is_external {
        true => files.bytes(tensor, needed, builder)?,
        false if tensor.raw.is_empty() => listed_bytes(tensor, data_type.bits().div_ceil(8)),
        false => tensor.raw.clone(),
    };
    if bytes.len() != needed {
        let found = bytes.len();
        return Err(malformed(format!("shape {shape:?} needs {needed} bytes, but it has {found}")));
    }
    let ty = TensorType::new(data_type.widened(), shape);
    // Tensors may share external data, and those of a loop's body are decoded at each visit.
    let is_mapped = tensor.is_external || !tensor.raw.is_empty();
    if !is_mapped || data_type != DataType::Native(ty.dtype) || ty.dtype == DType::Bool {
        builder.reserve(&ty).map_err(malformed)?;
    }
    Ok(match data_type {
        DataType::Native(DType::F16) => widen(ty, &bytes, |le| f16::from_le_bytes(le).to_f32()),
        DataType::BFloat16 => widen(ty, &bytes, |le| bf16::from_le_bytes(le).to_f32()),
        DataType::Float64 => widen(ty, &bytes, |le| f64::from_le_bytes(le) as f32),
        DataType::Native(DType::Bool) => Array::from_integers(ty, bytes.iter().map(|&b| b.into())),
        DataType::Native(_) => Array { ty, bytes },
        DataType::Packed { bits, signed } => unpack(ty, &bytes, bits, signed),
    })
}

/// Spreads integers of `bits` bits, lowest first, over a byte each.
pub fn unpack(ty: TensorType, bytes: &[u8], bits: usize, signed: bool) -> Array {
    let element = |index: usize| {
        let raised = bytes[index * bits / 8] << (8 - bits - index * bits % 8);
        if signed {
            (raised.cast_signed() >> (8 - bits)).cast_unsigned()
        } else {
            raised >> (8 - bits)
        }
    };
    let elements = (0..ty.elements()).map(element).collect();
    Array::from_stored(ty, elements)
}

fn widen<const N: usize>(ty: TensorType, bytes: &[u8], real: impl Fn([u8; N]) -> f32) -> Array {
    Array::from_stored(ty, bytes.as_chunks().0.iter().map(|&element| real(element)).collect())
}

/// The raw form of elements of `width` bytes that are given as a list of numbers.
fn listed_bytes(tensor: &proto::Tensor, width: usize) -> Bytes {
    let words = (tensor.floats.iter().map(|real| real.to_bits().into()))
        .chain(tensor.doubles.iter().map(|real| real.to_bits()))
        .chain(tensor.int32s.iter().map(|&integer| integer as u64))
        .chain(tensor.int64s.iter().map(|&integer| integer as u64))
        .chain(tensor.uint64s.iter().copied());
    words.flat_map(|word| word.to_le_bytes().into_iter().take(width)).collect()
}
