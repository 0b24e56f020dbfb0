//! What a tensor holds: its element type, shape and quantization.

use serde::{Deserialize, Serialize};

use crate::Blocks;

/// How one element is stored. An integer type with a [`Quant`] is fixed-point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names are the Rust types")]
pub enum DType {
    F32,
    F16,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    /// One byte, 0 or 1.
    Bool,
}

impl DType {
    /// Bytes per element.
    pub const fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 | Self::Bool => 1,
            Self::F16 | Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::I64 | Self::U64 => 8,
        }
    }

    /// Whether this is a floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F16)
    }

    /// The lowest and highest value of an integer type, as far as `i64` reaches.
    pub const fn integer_range(self) -> Option<(i64, i64)> {
        Some(match self {
            Self::I8 => (i8::MIN as i64, i8::MAX as i64),
            Self::U8 => (0, u8::MAX as i64),
            Self::I16 => (i16::MIN as i64, i16::MAX as i64),
            Self::U16 => (0, u16::MAX as i64),
            Self::I32 => (i32::MIN as i64, i32::MAX as i64),
            Self::U32 => (0, u32::MAX as i64),
            Self::I64 => (i64::MIN, i64::MAX),
            Self::U64 => (0, i64::MAX),
            Self::F32 | Self::F16 | Self::Bool => return None,
        })
    }

    /// The name that NumPy gives this type.
    pub const fn name(self) -> &'static str {
        match self {
            Self::F32 => "float32",
            Self::F16 => "float16",
            Self::I8 => "int8",
            Self::U8 => "uint8",
            Self::I16 => "int16",
            Self::U16 => "uint16",
            Self::I32 => "int32",
            Self::U32 => "uint32",
            Self::I64 => "int64",
            Self::U64 => "uint64",
            Self::Bool => "bool",
        }
    }
}

/// A fixed-point grid: `real = scale * (code - zero_point)`. QNN's offset is `-zero_point`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Encoding {
    /// The real distance between neighbouring codes; positive and finite.
    pub scale: f32,
    /// The code of real zero.
    pub zero_point: i32,
}

/// How the codes of a fixed-point tensor map to real numbers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Quant {
    /// One grid for every element.
    PerTensor(Encoding),
    /// One grid for each index along an axis.
    PerAxis {
        /// The axis that selects the grid.
        axis: usize,
        /// As many grids as that axis is long.
        encodings: Vec<Encoding>,
    },
    /// Codes that use fewer bits than their storage has. Signed ones are stored with the sign extended.
    Narrow {
        /// The width of a code.
        bits: u8,
        /// The axis that selects the grid, unless there is only one.
        axis: Option<usize>,
        /// One grid, or as many as that axis is long.
        encodings: Vec<Encoding>,
    },
    /// One grid for each block.
    PerBlock {
        /// The width of a code, up to that of its storage.
        bits: u8,
        /// Where the blocks lie.
        blocks: Blocks,
        /// Channel by channel.
        encodings: Vec<Encoding>,
    },
    /// Low-power block quantization, in `I8`: a block's scale is a whole multiple of its channel's,
    /// so that the weights [expand](crate::Array::expanded) exactly to 8 bits.
    Lpbq {
        /// The width of a code, under 8.
        bits: u8,
        /// Where the blocks lie.
        blocks: Blocks,
        /// A symmetric grid for each channel.
        encodings: Vec<Encoding>,
        /// For each block, channel by channel: 1 to `2^(8 - bits)`.
        multipliers: Vec<u8>,
    },
}

/// Everything that is known of a tensor before the graph runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TensorType {
    /// How an element is stored.
    pub dtype: DType,
    /// Row-major dimensions; empty for a scalar.
    pub shape: Vec<usize>,
    /// Present on fixed-point tensors.
    pub quant: Option<Quant>,
}

impl TensorType {
    /// A type that is not quantized.
    pub fn new(dtype: DType, shape: impl Into<Vec<usize>>) -> Self {
        Self { dtype, shape: shape.into(), quant: None }
    }

    /// A fixed-point type with one grid.
    pub fn quantized(dtype: DType, shape: impl Into<Vec<usize>>, encoding: Encoding) -> Self {
        Self { dtype, shape: shape.into(), quant: Some(Quant::PerTensor(encoding)) }
    }

    /// The same elements in another shape. A per-axis grid keeps its axis number.
    pub fn with_shape(&self, shape: impl Into<Vec<usize>>) -> Self {
        Self { dtype: self.dtype, shape: shape.into(), quant: self.quant.clone() }
    }

    /// A computed tensor with these elements. It cannot have a grid for each index, and is then `F32`.
    pub(crate) fn like(&self, shape: impl Into<Vec<usize>>) -> Self {
        if self.is_per_axis() { Self::new(DType::F32, shape) } else { self.with_shape(shape) }
    }

    /// The number of dimensions.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements, saturating so that a hostile shape fails a limit instead of wrapping.
    pub fn elements(&self) -> usize {
        self.shape.iter().fold(1, |count, &dim| count.saturating_mul(dim))
    }

    /// The size in bytes, saturating like [`Self::elements`].
    pub fn byte_len(&self) -> usize {
        self.elements().saturating_mul(self.dtype.size())
    }

    /// Whether the elements stand for real numbers: floating-point or fixed-point.
    pub fn is_real(&self) -> bool {
        self.dtype.is_float() || self.quant.is_some()
    }

    /// Whether it is fixed-point as only a constant may be: with several grids, or narrow codes.
    pub fn is_per_axis(&self) -> bool {
        self.quant.is_some() && self.encoding().is_none()
    }

    /// The grid, if there is exactly one.
    pub fn encoding(&self) -> Option<Encoding> {
        match self.quant {
            Some(Quant::PerTensor(encoding)) => Some(encoding),
            _ => None,
        }
    }

    /// The grid of each index along `axis`, unless the tensor has none or they vary along another.
    pub fn encodings_along(&self, axis: usize) -> Option<Vec<Encoding>> {
        let quant = self.quant.as_ref().filter(|quant| quant.blocks().is_none())?;
        match quant.axis() {
            None => Some(quant.encodings().repeat(*self.shape.get(axis)?)),
            Some(own) => (own == axis).then(|| quant.encodings().into()),
        }
    }

    /// Whether equal bits mean equal values in both types, whatever their shapes.
    pub fn same_elements(&self, other: &Self) -> bool {
        self.dtype == other.dtype && self.quant == other.quant
    }
}
