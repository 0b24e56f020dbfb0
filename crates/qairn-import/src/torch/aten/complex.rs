//! Spectra, and what speech front ends and rotary embeddings do with complex tensors.

use qairn_ir::{DType, PadMode, Unary};

use super::{Call, Entry, constant, general, op};
use crate::builder::{Result, Value, ensure};
use crate::torch::datum::Datum;

pub const OPS: &[Entry] = &[
    general("stft", "self n_fft hop_length win_length window normalized onesided return_complex align_to_window", stft)
        .limited("Of real signals"),
    general("fft_rfft", "self n dim norm", real_transform).limited("With the default `norm`"),
    general("view_as_complex", "self", |c| pack(c.x()?)),
    general("complex", "self imag", |c| join(c.x()?, c.value("imag")?)),
    general("polar", "self angle", |c| {
        let (size, angle) = (c.x()?, c.value("angle")?);
        join(size.mul(angle.unary(Unary::Cos)?)?, size.mul(angle.unary(Unary::Sin)?)?)
    }),
    op("view_as_real", "self", |c| packed(c.raw("self"))),
    op("real", "self", |c| Ok(parts(c, "self")?[0].clone())),
    op("imag", "self", |c| Ok(parts(c, "self")?[1].clone())),
    op("angle", "self", |c| parts(c, "self").and_then(|[real, imaginary]| imaginary.atan2(&real))),
];

/// The result, if this is one of the general ops that also take complex tensors, and it has one.
pub fn convert(c: &Call) -> Option<Result<Datum>> {
    c.positional.iter().find(|argument| matches!(argument, Datum::Complex(_)))?;
    let rearrange = |function: &dyn Fn(&Value) -> Result<Value>| {
        let [real, imaginary] = parts(c, "self")?;
        join(function(&real)?, function(&imaginary)?)
    };
    Some(match c.name {
        "abs" => parts(c, "self")
            .and_then(|[re, im]| re.square()?.add(im.square()?)?.sqrt())
            .map(Datum::from),
        "mul" => parts(c, "self").and_then(|[a, b]| {
            let [x, y] = parts(c, "other")?;
            join(a.mul(&x)?.sub(b.mul(&y)?)?, a.mul(y)?.add(b.mul(x)?)?)
        }),
        "view" | "reshape" => rearrange(&|part| {
            part.view(&c.positional.last().unwrap_or(&Datum::None).to::<Vec<_>>()?)
        }),
        "unsqueeze" => rearrange(&|part| part.unsqueeze(&[c.get("dim")?])),
        "slice" => rearrange(&|part| {
            part.slice([part.python_range(
                c.or("dim", 0)?,
                c.or("start", 0)?,
                c.or("end", i64::MAX)?,
                c.or("step", 1)?,
            )?])
        }),
        "size" | "sym_size" if c.has("dim") => {
            parts(c, "self").and_then(|[real, _]| real.dim(c.get("dim")?)).map(Datum::from)
        }
        _ => return None,
    })
}

fn pack(value: Value) -> Result<Datum> {
    ensure!(value.dim(-1)? == 2, "{} doesn't end in pairs", value.ty());
    Ok(Datum::Complex(value))
}

fn packed(datum: &Datum) -> Result<Value> {
    if let Datum::Complex(value) = datum {
        Ok(value.clone())
    } else {
        Err(datum.is_not("a complex tensor"))
    }
}

fn join(real: Value, imaginary: Value) -> Result<Datum> {
    pack(Value::stack(&[real.expand(imaginary.shape())?, imaginary.expand(real.shape())?], -1)?)
}

/// The real and the imaginary part of a complex or real argument.
fn parts(c: &Call, name: &str) -> Result<[Value; 2]> {
    match c.raw(name) {
        Datum::Complex(x) => Ok([x.pick(x.rank() - 1, 0)?, x.pick(x.rank() - 1, 1)?]),
        real => Ok([constant(c.builder, real)?.cast(DType::F32)?, c.builder.real(0.0)]),
    }
}

fn stft(c: &Call) -> Result<Datum> {
    let (x, len) = (c.x()?, c.get::<usize>("n_fft")?);
    let window = c.or("window", c.builder.real(1.0).expand(&[c.or("win_length", len)?])?)?;
    ensure!(
        window.elements() <= len && !c.or("align_to_window", false)?,
        "this window is not supported"
    );
    let spare = (len - window.elements()) as i64;
    let window = window.pad(&[[spare / 2, spare - spare / 2]], PadMode::Constant(0.0))?;
    let window =
        window.scale(if c.or("normalized", false)? { (len as f32).sqrt().recip() } else { 1.0 })?;
    let (batch, bins) =
        (&x.shape()[..x.axis(-1)?], if c.or("onesided", true)? { len / 2 + 1 } else { len });
    let frames = x.merge(0..batch.len())?.unsqueeze(&[2])?.short_time_fourier(
        &window,
        c.or("hop_length", len / 4)?,
        bins,
    )?;
    let spectrum = frames.move_axis(1, 2)?.regroup(0..1, batch)?;
    if c.or("return_complex", false)? { pack(spectrum) } else { Ok(spectrum.into()) }
}

fn real_transform(c: &Call) -> Result<Datum> {
    c.choice("norm", &[("backward", ())])?;
    let (x, axis) = (c.real()?, c.axis(-1)? as i64);
    let len = c.or("n", x.dim(axis)?)?;
    pack(
        x.move_axis(axis, -1)?
            .unsqueeze(&[-1])?
            .fourier(len, len / 2 + 1, false)?
            .move_axis(-2, axis)?,
    )
}
