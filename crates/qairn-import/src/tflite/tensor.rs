//! A stored tensor's type and value in the IR's terms.

use qairn_ir::{Array, DType, Encoding, Quant, TensorType, check_shape};

use super::schema::Tensor;
use super::sparse::densify;
use crate::builder::{Builder, Result, Value, ensure};

const INT4: u8 = 17;

impl Tensor<'_> {
    /// The type as stored. Only a constant's shape is more than a hint.
    pub fn ty(&self) -> Result<TensorType> {
        self.checked_type().map_err(|reason| self.blame(reason))
    }

    /// The value of a constant.
    pub fn constant(&self, builder: &Builder) -> Result<Value> {
        let array = self.array(self.ty()?, builder).map_err(|reason| self.blame(reason))?;
        let value = builder.constant(array);
        value.name_as(&self.name);
        Ok(value)
    }

    fn blame(&self, reason: String) -> String {
        format!("tensor '{}': {reason}", self.name)
    }

    fn checked_type(&self) -> Result<TensorType> {
        let shape = self.shape.iter().map(|&dim| usize::try_from(dim).ok());
        let shape: Vec<_> = (shape.collect::<Option<_>>())
            .ok_or_else(|| format!("shape {:?} has a negative length", self.shape))?;
        check_shape(&shape)?;
        let dtype = dtype(self.type_code)?;
        // Converters leave ranges on float tensors too.
        let quant = if dtype.integer_range().is_some() { self.quant()? } else { None };
        let ty = TensorType { dtype, shape, quant };
        ty.verify()?;
        Ok(ty)
    }

    fn quant(&self) -> Result<Option<Quant>> {
        let given = &self.quantization;
        ensure!(
            !given.has_details,
            "quantization by blocks or by a custom scheme is not supported"
        );
        let (scales, zeros) = (&given.scales, &given.zero_points);
        if matches!(scales[..], [] | [0.0]) {
            return Ok(None);
        }
        ensure!(
            zeros.len() <= 1 || zeros.len() == scales.len(),
            "it has {} scales, but {} zero points",
            scales.len(),
            zeros.len()
        );
        let encoding = |(index, &scale): (usize, &f32)| {
            let zero = *zeros.get(index).or(zeros.first()).unwrap_or(&0);
            let zero_point = zero.try_into().map_err(|_| format!("zero point {zero} is huge"))?;
            // A dead channel may have a scale of 0, which a grid cannot.
            Ok(Encoding { scale: if scale == 0.0 { f32::MIN_POSITIVE } else { scale }, zero_point })
        };
        let encodings: Vec<_> = scales.iter().enumerate().map(encoding).collect::<Result<_>>()?;
        // Old converters give a depthwise layer's bias the axis of its filter.
        let axis = if self.shape.len() == 1 { 0 } else { given.axis as usize };
        Ok(Some(match encodings[..] {
            [only] => Quant::PerTensor(only),
            _ => Quant::PerAxis { axis, encodings },
        }))
    }

    fn array(&self, ty: TensorType, builder: &Builder) -> Result<Array> {
        ensure!(!self.is_external, "weights in another file are not supported");
        let is_packed = self.type_code == INT4;
        if let Some(sparsity) = self.sparsity {
            ensure!(!is_packed, "sparse 4-bit weights are not supported");
            builder.reserve(&ty)?;
            return Ok(Array { bytes: densify(sparsity, &self.data, &ty)?.into(), ty });
        }
        let needed = if is_packed { ty.elements().div_ceil(2) } else { ty.byte_len() };
        let found = self.data.len();
        ensure!(found > 0 || needed == 0, "it has no data, and no earlier operator computes it");
        ensure!(found == needed, "it has {found} bytes, but {ty} takes {needed}");
        if !is_packed {
            return Ok(Array { ty, bytes: self.data.clone() });
        }
        builder.reserve(&ty)?;
        let codes = self.data.iter().flat_map(|&byte| [(byte << 4) as i8 >> 4, byte as i8 >> 4]);
        let codes = codes.take(ty.elements()).collect();
        Ok(Array::from_stored(ty, codes))
    }
}

fn dtype(code: u8) -> Result<DType> {
    let refuse = |name: &str| Err(format!("elements of type {name} are not supported"));
    Ok(match code {
        0 => DType::F32,
        1 => DType::F16,
        2 => DType::I32,
        3 => DType::U8,
        4 => DType::I64,
        6 => DType::Bool,
        7 => DType::I16,
        9 | INT4 => DType::I8,
        12 => DType::U64,
        15 => DType::U32,
        16 => DType::U16,
        5 => return refuse("string"),
        8 | 11 => return refuse("complex"),
        10 => return refuse("float64"),
        13 => return refuse("resource"),
        14 => return refuse("variant"),
        18 => return refuse("bfloat16"),
        _ => return refuse(&code.to_string()),
    })
}
