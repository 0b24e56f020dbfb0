//! Tensor values: a type with its bytes, owned or borrowed.

use std::borrow::Cow;

use bytemuck::Pod;
use bytes::Bytes;
use half::f16;
use half::slice::HalfFloatSliceExt;

use crate::arithmetic::{NarrowGrid, dequantize, quantize};
use crate::{DType, TensorType};

/// A Rust type that is stored as a [`DType`].
pub trait Element: Pod + Send + Sync {
    /// How it is stored.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {
        $(impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        })*
    };
}
elements!(f32 => F32, f16 => F16, i8 => I8, u8 => U8, i16 => I16, u16 => U16);
elements!(i32 => I32, u32 => U32, i64 => I64, u64 => U64);

/// An owned value. Cloning shares the bytes, which may be part of a mapped file, at any alignment.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// Its type.
    pub ty: TensorType,
    /// `ty.byte_len()` bytes, little-endian and row-major.
    pub bytes: Bytes,
}

/// A borrowed [`Array`].
#[derive(Clone, Copy, Debug)]
pub struct ArrayView<'a> {
    /// Its type.
    pub ty: &'a TensorType,
    /// `ty.byte_len()` bytes, little-endian and row-major.
    pub bytes: &'a [u8],
}

/// Lends a vector's elements as bytes, so that `Bytes` can own it without a copy.
struct Elements<T>(Vec<T>);

impl<T: Pod> AsRef<[u8]> for Elements<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl Array {
    /// Takes `values` as they are.
    pub fn new<T: Element>(shape: impl Into<Vec<usize>>, values: Vec<T>) -> Self {
        Self::from_stored(TensorType::new(T::DTYPE, shape), values)
    }

    /// Takes `values` as the stored elements of `ty`.
    pub fn from_stored<T: Element>(ty: TensorType, values: Vec<T>) -> Self {
        debug_assert_eq!(ty.byte_len(), size_of_val(values.as_slice()));
        Self { ty, bytes: Bytes::from_owner(Elements(values)) }
    }

    /// Stores real values as `ty`: quantized if it is fixed-point, cut toward zero if it is integer.
    pub fn from_reals(ty: TensorType, values: Vec<f32>) -> Self {
        if let Some(grid) = NarrowGrid::of(&ty) {
            let codes = values.iter().map(|&real| grid.quantize(real));
            return match ty.dtype.size() {
                1 => Self::from_stored(ty, codes.map(|code| code as u8).collect()),
                _ => Self::from_stored(ty, codes.map(|code| code as u16).collect()),
            };
        }
        if let Some((grids, (lowest, highest))) = ty.grids().zip(ty.code_range()) {
            let code = |(&real, grid)| quantize(real, grid, ty.dtype).clamp(lowest, highest);
            return Self::from_integers(ty.clone(), values.iter().zip(grids).map(code));
        }
        match ty.dtype {
            DType::F32 => Self::from_stored(ty, values),
            DType::F16 => {
                let mut halves = vec![f16::ZERO; values.len()];
                halves.convert_from_f32_slice(&values);
                Self::from_stored(ty, halves)
            }
            DType::Bool => Self::from_integers(ty, values.iter().map(|&real| (real != 0.0).into())),
            _ => Self::from_integers(ty, values.iter().map(|&real| real as i64)),
        }
    }

    /// Stores integers as the elements of `ty`, wrapping. For a fixed-point type they are its codes.
    pub fn from_integers(ty: TensorType, values: impl IntoIterator<Item = i64>) -> Self {
        let values = values.into_iter();
        match ty.dtype {
            DType::F32 | DType::F16 => Self::from_reals(ty, values.map(|v| v as f32).collect()),
            DType::Bool => Self::from_stored(ty, values.map(|v| u8::from(v != 0)).collect()),
            DType::I8 | DType::U8 => Self::from_stored(ty, values.map(|v| v as u8).collect()),
            DType::I16 | DType::U16 => Self::from_stored(ty, values.map(|v| v as u16).collect()),
            DType::I32 | DType::U32 => Self::from_stored(ty, values.map(|v| v as u32).collect()),
            DType::I64 | DType::U64 => Self::from_stored(ty, values.collect()),
        }
    }

    /// Borrows the value.
    pub fn view(&self) -> ArrayView<'_> {
        ArrayView { ty: &self.ty, bytes: &self.bytes }
    }
}

impl<'a> ArrayView<'a> {
    /// Copies the value.
    pub fn to_array(self) -> Array {
        Array { ty: self.ty.clone(), bytes: Bytes::copy_from_slice(self.bytes) }
    }

    /// The bytes as elements of type `T`, copied only if they are misaligned.
    pub fn stored<T: Pod>(self) -> Cow<'a, [T]> {
        match bytemuck::try_cast_slice(self.bytes) {
            Ok(aligned) => Cow::Borrowed(aligned),
            Err(_) => Cow::Owned(bytemuck::pod_collect_to_vec(self.bytes)),
        }
    }

    /// The values as real numbers, dequantized if they are fixed-point.
    pub fn reals(self) -> Cow<'a, [f32]> {
        fn narrow<T: Pod + Into<i32>>(view: ArrayView, grid: NarrowGrid) -> Cow<'static, [f32]> {
            view.stored::<T>().iter().map(|&code| grid.dequantize(code.into())).collect()
        }
        if let Some(grid) = NarrowGrid::of(self.ty) {
            return match self.ty.dtype {
                DType::I8 => narrow::<i8>(self, grid),
                DType::U8 => narrow::<u8>(self, grid),
                DType::I16 => narrow::<i16>(self, grid),
                _ => narrow::<u16>(self, grid),
            };
        }
        if let Some(grids) = self.ty.grids() {
            return self
                .integers()
                .into_iter()
                .zip(grids)
                .map(|(q, grid)| dequantize(q, grid))
                .collect();
        }
        match self.ty.dtype {
            DType::F32 => self.stored(),
            DType::F16 => self.stored::<f16>().to_f32_vec().into(),
            DType::U64 => self.stored::<u64>().iter().map(|&value| value as f32).collect(),
            _ => self.integers().into_iter().map(|value| value as f32).collect(),
        }
    }

    /// The stored elements as integers: codes if fixed-point, cut toward zero if float.
    pub fn integers(self) -> Vec<i64> {
        fn widen<T: Pod + Into<i64>>(view: ArrayView) -> Vec<i64> {
            view.stored::<T>().iter().map(|&value| value.into()).collect()
        }
        match self.ty.dtype {
            DType::F32 | DType::F16 => self.reals().iter().map(|&real| real as i64).collect(),
            DType::I8 => widen::<i8>(self),
            DType::U8 => widen::<u8>(self),
            DType::Bool => self.bytes.iter().map(|&byte| (byte != 0).into()).collect(),
            DType::I16 => widen::<i16>(self),
            DType::U16 => widen::<u16>(self),
            DType::I32 => widen::<i32>(self),
            DType::U32 => widen::<u32>(self),
            DType::I64 | DType::U64 => widen::<i64>(self),
        }
    }
}
