//! PyTorch's element types, and tensors that are strided views of an archive's entries.

use std::collections::HashMap;

use half::bf16;
use qairn_ir::{Array, DType, TensorType, check_shape};

use super::archive::Archive;
use super::datum::Datum;
use super::tensor::Tensor;
use crate::builder::{Builder, Result, count, ensure};

/// An element type, by the number that `c10::ScalarType` and TorchScript give it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ScalarType(pub i64);

/// In order of their numbers: the name of the storage class, and the same type in the IR.
const TYPES: [(&str, Option<DType>); 16] = [
    ("Byte", Some(DType::U8)),
    ("Char", Some(DType::I8)),
    ("Short", Some(DType::I16)),
    ("Int", Some(DType::I32)),
    ("Long", Some(DType::I64)),
    ("Half", Some(DType::F16)),
    ("Float", Some(DType::F32)),
    ("Double", None),
    ("ComplexHalf", None),
    ("ComplexFloat", None),
    ("ComplexDouble", None),
    ("Bool", Some(DType::Bool)),
    ("QInt8", None),
    ("QUInt8", None),
    ("QInt32", None),
    ("BFloat16", None),
];

impl ScalarType {
    const HALF: Self = Self(5);
    const DOUBLE: Self = Self(7);
    pub const BFLOAT16: Self = Self(15);

    pub fn of(dtype: DType) -> Self {
        Self(TYPES.iter().position(|ty| ty.1 == Some(dtype)).map_or(-1, |code| code as i64))
    }

    /// The type of a class such as `torch.FloatStorage`.
    pub fn of_storage(class: &str) -> Option<Self> {
        let name = class.strip_prefix("torch.")?.strip_suffix("Storage")?;
        TYPES.iter().position(|ty| ty.0 == name).map(|code| Self(code as i64))
    }

    /// The same type in the IR, or float32 for the floats that it lacks.
    pub fn nearest(self) -> Result<DType> {
        match TYPES.get(self.0 as usize) {
            Some(&(_, Some(dtype))) => Ok(dtype),
            _ if self == Self::DOUBLE || self == Self::BFLOAT16 => Ok(DType::F32),
            Some((name, _)) => Err(format!("elements of type {name} are not supported")),
            None => Err(format!("elements of type number {} are not supported", self.0)),
        }
    }

    /// The type in which it is computed, with a note if that differs.
    pub fn computed(self, builder: &Builder) -> Result<DType> {
        if [Self::HALF, Self::DOUBLE, Self::BFLOAT16].contains(&self) {
            builder.note(format!("{} tensors are computed in float32", TYPES[self.0 as usize].0));
            return Ok(DType::F32);
        }
        self.nearest()
    }
}

/// Where a tensor lies. The offset and the strides count elements.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Stored {
    pub entry: String,
    pub ty: ScalarType,
    pub offset: usize,
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
}

/// Loads tensors, each once however often it is tied.
pub struct Weights<'a> {
    pub archive: &'a Archive,
    pub builder: Builder,
    loaded: HashMap<Stored, Datum>,
}

impl<'a> Weights<'a> {
    pub fn new(archive: &'a Archive, builder: &Builder) -> Self {
        Self { archive, builder: builder.clone(), loaded: HashMap::new() }
    }

    pub fn load(&mut self, stored: Stored) -> Result<Datum> {
        if let Some(tensor) = self.loaded.get(&stored) {
            return Ok(tensor.clone());
        }
        // A trace stores Python's numbers as float64 scalars, which are not worth a note.
        let is_number = stored.shape.is_empty() && stored.ty == ScalarType::DOUBLE;
        let dtype = if is_number { Ok(DType::F32) } else { stored.ty.computed(&self.builder) };
        let tensor = match dtype {
            Ok(dtype) => {
                Tensor::weight(self.builder.constant(self.decode(&stored)?).cast(dtype)?).into()
            }
            Err(reason) => Datum::Unusable(reason.into()),
        };
        self.loaded.insert(stored, tensor.clone());
        Ok(tensor)
    }

    fn decode(&self, stored: &Stored) -> Result<Array> {
        check_shape(&stored.shape)?;
        let ty = TensorType::new(stored.ty.nearest()?, &*stored.shape);
        let (size, widen): (_, fn(&[u8]) -> f32) = match stored.ty {
            ScalarType::BFLOAT16 => (2, |bytes| bf16::from_le_bytes([bytes[0], bytes[1]]).into()),
            ScalarType::DOUBLE => {
                (8, |bytes| narrow(f64::from_le_bytes(std::array::from_fn(|i| bytes[i]))))
            }
            _ => return Ok(Array { bytes: self.elements(stored, ty.dtype.size())?, ty }),
        };
        self.builder.reserve(&ty)?;
        Ok(Array::from_reals(ty, self.elements(stored, size)?.chunks(size).map(widen).collect()))
    }

    /// The elements in row-major order, copied only if they lie in another.
    fn elements(&self, stored: &Stored, size: usize) -> Result<bytes::Bytes> {
        let Stored { entry, offset, shape, strides, .. } = stored;
        ensure!(strides.len() == shape.len(), "strides {strides:?} don't fit shape {shape:?}");
        let len = count(shape) * size;
        if len == 0 {
            return Ok(bytes::Bytes::new());
        }
        let (storage, axes) = (self.archive.read(entry)?, shape.iter().zip(strides));
        let last = axes.clone().fold(*offset, |last, (dim, stride)| {
            last.saturating_add((dim - 1).saturating_mul(*stride))
        });
        let held = storage.len() / size;
        ensure!(last < held, "a tensor reads element {last} of '{entry}', which has {held}");
        let is_dense = |axis| shape[axis] == 1 || strides[axis] == count(&shape[axis + 1..]);
        if (0..shape.len()).all(is_dense) {
            return Ok(storage.slice(offset * size..offset * size + len));
        }
        self.builder.charge(len)?;
        let mut copy = Vec::with_capacity(len);
        for index in 0..len / size {
            let step = |(rest, at), (dim, stride)| (rest / dim, at + rest % dim * stride);
            let (_, at): (usize, usize) = axes.clone().rev().fold((index, *offset), step);
            copy.extend_from_slice(&storage[at * size..][..size]);
        }
        Ok(copy.into())
    }
}

/// Rounds to float32. Finite values stay finite, as masks are filled with a type's lowest one.
pub fn narrow(value: f64) -> f32 {
    if value.is_finite() { (value as f32).clamp(f32::MIN, f32::MAX) } else { value as f32 }
}
