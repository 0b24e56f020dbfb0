//! A tensor's table, in both directions.

use bytes::Bytes;
use qairn_flatbuffer::Table;
use qairn_ir::{Tensor, TensorType};

use super::builder::{Builder, Built, build};
use super::schema::*;
use crate::Error;
use crate::vocabulary::DataType;

/// Builds the table of a tensor whose type is verified.
pub fn write(builder: &mut Builder, id: u32, name: &str, role: i32, ty: &TensorType) -> Built {
    let mut shape: Vec<_> = ty.shape.iter().map(|&dim| dim as u32).collect();
    shape.resize(ty.rank().max(1), 1);
    build!(builder, {
        tensor::ID => id,
        tensor::NAME => builder.create_string(name),
        tensor::ROLE => role,
        tensor::SHAPE => builder.create_vector(&shape),
        tensor::QUANT => super::quant::write(builder, ty),
        tensor::DTYPE => DataType::of(ty).code(),
    })
}

/// Reads the table of a tensor. `find` gives the bytes of a constant by its name, which are left as stored.
pub fn read(table: Table, find: impl FnOnce(&str) -> Option<Bytes>) -> Result<Tensor, Error> {
    let name = table.text(tensor::NAME)?;
    let code = table.scalar(tensor::DTYPE)?;
    let DataType { dtype, fixed_point } = DataType::from_code(code)
        .ok_or_else(|| error(name, format!("QNN data type {code:#x} is not supported")))?;
    if !table.bytes(tensor::DYNAMIC_AXES)?.is_empty() {
        return Err(error(name, "its shape is dynamic; convert the model with fixed input shapes"));
    }
    let shape = table.scalars::<u32>(tensor::SHAPE)?.into_iter().map(|dim| dim as usize);
    let mut ty = TensorType::new(dtype, shape.collect::<Vec<_>>());

    // A float tensor may carry an encoding too, as advice to a quantizer.
    if fixed_point {
        ty.quant = Some(super::quant::read(table, name, &ty)?);
    }
    ty.verify().map_err(|reason| error(name, reason))?;
    if ![role::STATIC, role::UPDATABLE_STATIC].contains(&table.scalar(tensor::ROLE)?) {
        return Ok(Tensor { name: name.into(), ty, data: None });
    }
    let bytes = find(name).unwrap_or_default();
    if bytes.len() != ty.byte_len() {
        let (found, needed) = (bytes.len(), ty.byte_len());
        return Err(Error::Damaged(format!("tensor '{name}' has {found} of its {needed} bytes")));
    }

    Ok(Tensor { name: name.into(), ty, data: Some(bytes) })
}

pub fn error(name: &str, reason: impl Into<String>) -> Error {
    qairn_ir::Error::Tensor { tensor: name.into(), reason: reason.into() }.into()
}
