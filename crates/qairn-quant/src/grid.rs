//! From a range to the unsigned grid that covers it.

use qairn_ir::{DType, Encoding, TensorType};

use crate::statistics::Range;
use crate::{Schema, Width};

/// The span given to a tensor that showed none.
const EMPTY_SPAN: f64 = 1e-4;
/// Grids keep within these magnitudes, so that no step and no code's value leaves float32.
const SMALLEST: f64 = 1e-30;
const LARGEST: f32 = 1e36;
/// The least factor by which a roomy grid outreaches its range.
const HEADROOM: f64 = 1.25;
/// The same where there are bits to spare. A few photos in a thousand go three times as far as a few
/// dozen samples do.
const AMPLE_HEADROOM: f64 = 3.0;

/// How much coarser a grid may get by being centred.
const CENTRING_COST: f64 = 1.5;

/// How a tensor is stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    pub dtype: DType,
    pub encoding: Encoding,
}

impl Width {
    fn dtype(self) -> DType {
        match self {
            Self::Bits8 => DType::U8,
            Self::Bits16 => DType::U16,
        }
    }

    pub(crate) fn codes(self) -> f64 {
        f64::from(1u32 << (8 * self.dtype().size()))
    }
}

impl Grid {
    fn new(width: Width, scale: f64, zero_point: f64) -> Self {
        let zero_point = zero_point.round().clamp(0.0, width.codes() - 1.0) as i32;
        Self { dtype: width.dtype(), encoding: Encoding { scale: scale as f32, zero_point } }
    }

    /// Runs from one end of the range to the other, shifted so that zero is exact.
    pub fn tight(range: Range, width: Width) -> Self {
        let (below, span) = extent(range);
        let steps = width.codes() - 1.0;
        Self::new(width, span / steps, below / span * steps)
    }

    /// The finest grid of a schema that covers the range.
    pub fn of_schema(range: Range, width: Width, schema: Schema) -> Self {
        let (below, span) = extent(range);
        let half = width.codes() / 2.0;
        let unsigned = Self::new(width, below.max(span - below) / (half - 1.0), half);
        match schema {
            Schema::Asymmetric => Self::tight(range, width),
            Schema::UnsignedSymmetric => unsigned,
            Schema::Symmetric => Self {
                dtype: if width == Width::Bits8 { DType::I8 } else { DType::I16 },
                encoding: Encoding { zero_point: 0, ..unsigned.encoding },
            },
        }
    }

    /// The grid of a bounded function under a symmetric schema.
    pub fn bounded_symmetric(width: Width, schema: Schema) -> Self {
        let half = (width.codes() / 2.0) as f32;
        Self::of_schema(Range { min: 0.0, max: (half - 1.0) / half }, width, schema)
    }

    /// Has zero in the middle, unless the range is too lopsided for that.
    pub fn centred(range: Range, width: Width) -> Self {
        let (below, span) = extent(range);
        let half = width.codes() / 2.0;
        let scale = (below / half).max((span - below) / (half - 1.0));
        if scale * (width.codes() - 1.0) > CENTRING_COST * span {
            return Self::tight(range, width);
        }
        Self::new(width, scale, half)
    }

    /// Has 16 bits, and reaches beyond the range, as later inputs will. Its step is a power of two, so
    /// whole numbers, such as indices and the ones of a mask, stay exact. With `exact_min`, all the room
    /// is at the top.
    pub fn roomy(range: Range, exact_min: bool, has_spare_bits: bool) -> Self {
        let (below, span) = extent(range);
        let steps = Width::Bits16.codes() - 1.0;
        let step = |headroom: f64| (span * headroom / steps).log2().ceil().exp2();
        let mut scale = step(HEADROOM);
        if has_spare_bits {
            scale = scale.max(step(AMPLE_HEADROOM).min(1.0));
        }
        Self::new(
            Width::Bits16,
            scale,
            if exact_min { below / scale } else { below / span * steps },
        )
    }

    /// Has 16 bits, with zero in the middle and only a little room: older NPUs cut a product's second
    /// factor to 8 bits over the same range.
    pub fn second_factor(range: Range) -> Self {
        let room = HEADROOM as f32;
        let range = Range { min: range.min * room, max: range.max * room };
        Self::of_schema(range, Width::Bits16, Schema::UnsignedSymmetric)
    }

    /// The grid that NPUs prescribe for a bounded function. The top of the range is one step too far.
    pub fn bounded(range: Range, width: Width) -> Self {
        let (below, span) = extent(range);
        Self::new(width, span / width.codes(), below / span * width.codes())
    }

    /// Holds one value exactly.
    pub fn single(value: f32, width: Width) -> Self {
        let (_, span) = extent(Range::of(&[value]));
        let half = width.codes() / 2.0;
        Self::new(width, span / half, if value < 0.0 { half } else { 0.0 })
    }

    /// The one grid of a fixed-point type.
    pub fn of(ty: &TensorType) -> Option<Self> {
        ty.encoding().map(|encoding| Self { dtype: ty.dtype, encoding })
    }

    pub fn with_shape(self, shape: &[usize]) -> TensorType {
        TensorType::quantized(self.dtype, shape, self.encoding)
    }

    /// The values that it holds.
    pub fn range(self) -> Range {
        Range::of_codes(self.encoding, self.dtype.integer_range().unwrap_or_default())
    }
}

/// How far a range reaches below zero, and its span.
fn extent(range: Range) -> (f64, f64) {
    let range = Range { min: range.min.max(-LARGEST), max: range.max.min(LARGEST) };
    (f64::from(-range.min), if range.span() < SMALLEST { EMPTY_SPAN } else { range.span() })
}
