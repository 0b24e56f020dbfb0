//! From the numbers that a caller has to those that the engine takes.

use std::borrow::Cow;
use std::ops::Deref;

use crate::{Array, ArrayView, DType, ErrorKind, Input, Number, Result, TensorInfo, TensorType};

/// An input as the engine takes it.
pub(crate) enum Cast<'a> {
    Bytes(Cow<'a, [u8]>),
    Reals(Vec<f32>),
}

impl Deref for Cast<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Reals(reals) => bytemuck::cast_slice(reals),
        }
    }
}

impl<'a> From<Cast<'a>> for Cow<'a, [u8]> {
    fn from(cast: Cast<'a>) -> Self {
        if let Cast::Bytes(bytes) = cast { bytes } else { cast.to_vec().into() }
    }
}

/// The bytes of `input` as the engine takes `tensor`, borrowed if they are right already.
pub(crate) fn cast<'a>(input: &'a Input, tensor: &TensorInfo, native: bool) -> Result<Cast<'a>> {
    let are_codes = native && tensor.ty.quant.is_some();
    if !are_codes && input.number == Number::Stored(tensor.passed_dtype(false)) {
        return Ok(Cast::Bytes(Cow::Borrowed(&input.bytes)));
    }
    let of_codes = |codes: ArrayView| Cast::Reals(codes.reals().into_owned());
    let cast = if are_codes && input.number == Number::Stored(tensor.ty.dtype) {
        Ok(of_codes(ArrayView { ty: &tensor.ty.with_shape(&input.shape[..]), bytes: &input.bytes }))
    } else if are_codes {
        to_integers(input, &tensor.ty).map(|codes| of_codes(codes.view()))
    } else if tensor.ty.is_real() {
        to_reals(input).map(Cast::Reals)
    } else {
        to_integers(input, &tensor.ty).map(|integers| Cast::Bytes(Vec::from(integers.bytes).into()))
    };
    cast.map_err(|value| {
        let (name, dtype) = (&tensor.name, tensor.passed_dtype(are_codes));
        ErrorKind::Input.error(format!(
            "input '{name}' is {dtype}, which cannot hold the {} value {value}; \
             cast it yourself if that is meant",
            input.number
        ))
    })
}

/// Floats are rounded; a whole number that would be is the error.
fn to_reals(input: &Input) -> Result<Vec<f32>, String> {
    match input.number {
        Number::F64 => Ok(doubles(input).map(|value| value as f32).collect()),
        Number::Stored(dtype) if dtype.is_float() || dtype.size() <= 2 => {
            Ok(with_view(input, dtype, |view| view.reals().into_owned()))
        }
        Number::Stored(_) => whole_numbers(input)?
            .into_iter()
            .map(|value| match value as f32 {
                real if real as i128 == value => Ok(real),
                _ => Err(value.to_string()),
            })
            .collect(),
    }
}

/// The error is the first value that `ty` cannot store.
fn to_integers(input: &Input, ty: &TensorType) -> Result<Array, String> {
    let range = match (ty.dtype, ty.dtype.integer_range()) {
        (DType::U64, _) => 0..=u64::MAX.into(),
        (_, Some((lowest, highest))) => i128::from(lowest)..=highest.into(),
        (_, None) => 0..=1,
    };
    let values = whole_numbers(input)?;
    if let Some(value) = values.iter().find(|value| !range.contains(value)) {
        return Err(value.to_string());
    }
    let ty = ty.with_shape(&input.shape[..]);
    Ok(Array::from_integers(ty, values.into_iter().map(|value| value as i64)))
}

/// The error is the first value that is not whole.
fn whole_numbers(input: &Input) -> Result<Vec<i128>, String> {
    let whole = |real: f64| match real as i128 {
        value if value as f64 == real => Ok(value),
        _ => Err(format!("{real:?}")),
    };
    let Number::Stored(dtype) = input.number else {
        return doubles(input).map(whole).collect();
    };
    with_view(input, dtype, |view| match dtype {
        DType::F32 | DType::F16 => view.reals().iter().map(|&real| whole(real.into())).collect(),
        DType::U64 => Ok(view.stored::<u64>().iter().map(|&value| value.into()).collect()),
        _ => Ok(view.integers().into_iter().map(i128::from).collect()),
    })
}

fn doubles(input: &Input) -> impl Iterator<Item = f64> {
    input.bytes.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes))
}

fn with_view<T>(input: &Input, dtype: DType, read: impl FnOnce(ArrayView) -> T) -> T {
    read(ArrayView { ty: &TensorType::new(dtype, &input.shape[..]), bytes: &input.bytes })
}
