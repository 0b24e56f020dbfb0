//! Python's operations on numbers, strings and collections, which are computed while converting.

use std::cmp::Ordering;
use std::rc::Rc;

use super::datum::{Datum, Items};
use crate::builder::{Builder, Result, ensure};

/// The result, unless this is no builtin for such arguments.
pub fn apply(builder: &Builder, name: &str, arguments: &[Datum]) -> Option<Result<Datum>> {
    let is_number = |datum| matches!(datum, &(Datum::Int(_) | Datum::Float(_) | Datum::Bool(_)));
    let is_tensor = |datum: &Datum| matches!(datum, Datum::Tensor(_) | Datum::Complex(_));
    let is_none = |datum: &Datum| matches!(datum, Datum::None);
    let name = name.strip_prefix("sym_").unwrap_or(name);
    Some(match (name, arguments) {
        // Checks and switches that leave results as they are.
        (
            "_assert_async"
            | "_assert_tensor_metadata"
            | "constrain_range"
            | "constrain_range_for_size"
            | "set_grad_enabled"
            | "warn"
            | "print",
            _,
        ) => Ok(Datum::None),
        ("_assert_scalar", [Datum::Bool(false), message]) => {
            Err(format!("the model rejects these input shapes: {message}"))
        }
        ("_assert_scalar", _) => Ok(Datum::None),
        ("is_grad_enabled" | "is_autocast_enabled" | "is_autocast_cpu_enabled", _) => {
            Ok(false.into())
        }
        ("device", [_, ..]) | ("type", [Datum::Text(_)]) => Ok("cpu".into()),
        ("format", [Datum::Text(text), values @ ..]) => Ok(format(text, values)),
        ("str", [value]) => Ok(value.to_string().as_str().into()),
        ("unchecked_unwrap_optional" | "_unwrap_optional", [value]) => Ok(value.clone()),
        ("dict", []) => Ok(Datum::Items(Items::new(None))),
        ("append", [Datum::Items(items), value]) => items
            .require_local()
            .map(|()| items.values.borrow_mut().push(value.clone()))
            .map(|()| arguments[0].clone()),
        (_, [Datum::Failed, ..] | [_, Datum::Failed, ..]) => {
            return is_builtin(name).then_some(Ok(Datum::Failed));
        }
        ("__is__" | "__isnot__", [a, b]) if is_none(a) || is_none(b) || is_number(a) => {
            Ok((equal(a, b) == (name == "__is__")).into())
        }
        ("eq" | "ne", [a, b]) if !is_tensor(a) && !is_tensor(b) => {
            let len = a.to::<Rc<Items>>().map_or(0, |items| items.len());
            builder.spend(len).map(|()| (equal(a, b) == (name == "eq")).into())
        }
        ("ite", [condition, a, b]) => condition.to().map(|holds| if holds { a } else { b }.clone()),
        (_, [Datum::Items(items), rest @ ..]) => {
            return collection(builder, name, items, rest).transpose();
        }
        ("int" | "Int", [Datum::Tensor(_)]) => arguments[0].to().map(Datum::Int),
        ("float" | "Float", [value]) => value.to().map(Datum::Float),
        ("bool" | "Bool", [value]) => value.to().map(Datum::Bool),
        (_, [a]) if is_number(a) => return unary(name, a).transpose(),
        (_, [a, b]) if is_number(a) && is_number(b) => return binary(name, a, b).transpose(),
        ("__range_length", [start, end, step]) => range_length(start, end, step),
        ("__derive_index", [index, start, step]) => {
            let offset = binary("mul", index, step).transpose()?;
            return offset.and_then(|offset| binary("add", start, &offset)).transpose();
        }
        _ => return None,
    })
}

/// Whether it is a common builtin, and so not to be reported as an unknown op. Those that ATen has
/// too are left out, as they may write to a tensor.
fn is_builtin(name: &str) -> bool {
    const NAMES: &str = "getitem __getitem__ _set_item __is__ __isnot__ __not__ not_ and_ or_ int Int \
float Float bool Bool floordiv truediv mod list append";
    NAMES.split(' ').any(|known| known == name)
}

fn format(text: &str, values: &[Datum]) -> Datum {
    let values = values.iter().map(Datum::to_string).chain(std::iter::repeat(String::new()));
    let text = format!("{text:.300}");
    let text: String =
        text.split("{}").zip(values).map(|(part, value)| part.to_owned() + &value).collect();
    format!("{text:.300}").as_str().into()
}

/// Collections are compared one level deep, as shapes are.
fn equal(a: &Datum, b: &Datum) -> bool {
    let same = |(a, b): (&Datum, &Datum)| match (a, b) {
        (Datum::None, Datum::None) => true,
        (Datum::Text(a), Datum::Text(b)) | (Datum::Global(a), Datum::Global(b)) => a == b,
        (Datum::Tensor(_), _) | (_, Datum::Tensor(_)) => false,
        _ => order(a, b) == Some(Ordering::Equal),
    };
    let (Datum::Items(a), Datum::Items(b)) = (a, b) else { return same((a, b)) };
    a.len() == b.len() && a.values.borrow().iter().zip(b.values.borrow().iter()).all(same)
}

fn order(a: &Datum, b: &Datum) -> Option<Ordering> {
    match (a, b) {
        (Datum::Int(a), Datum::Int(b)) => Some(a.cmp(b)),
        _ => a.to::<f64>().ok()?.partial_cmp(&b.to().ok()?),
    }
}

fn unary(name: &str, a: &Datum) -> Result<Option<Datum>> {
    let real: f64 = a.to()?;
    Ok(Some(match (name, a) {
        ("int" | "Int" | "trunc" | "floor" | "ceil" | "round" | "pos", Datum::Int(_)) => a.clone(),
        ("int" | "Int" | "trunc", _) => Datum::Int(real as i64),
        ("floor", _) => Datum::Int(real.floor() as i64),
        ("ceil", _) => Datum::Int(real.ceil() as i64),
        ("round", _) => real.round_ties_even().into(),
        ("neg", Datum::Int(a)) => a.wrapping_neg().into(),
        ("neg", _) => (-real).into(),
        ("abs", Datum::Int(a)) => a.wrapping_abs().into(),
        ("abs", _) => real.abs().into(),
        ("sqrt", _) => real.sqrt().into(),
        ("log", _) => real.ln().into(),
        ("exp", _) => real.exp().into(),
        ("not" | "not_" | "__not__", _) => (real == 0.0).into(),
        _ => return Ok(None),
    }))
}

fn binary(name: &str, a: &Datum, b: &Datum) -> Result<Option<Datum>> {
    let (x, y): (f64, f64) = (a.to()?, b.to()?);
    let ordered = |holds: fn(Ordering) -> bool| order(a, b).is_some_and(holds);
    let are_bools = matches!((a, b), (Datum::Bool(_), Datum::Bool(_)));
    let arithmetic = |integers: fn(i64, i64) -> Option<i64>, real: f64| match (a, b) {
        (Datum::Float(_), _) | (_, Datum::Float(_)) => Ok(Datum::Float(real)),
        _ => integers(a.to()?, b.to()?)
            .map(Datum::Int)
            .ok_or(format!("{name}({a}, {b}) is undefined")),
    };
    Ok(Some(match name {
        "lt" => ordered(Ordering::is_lt).into(),
        "le" => ordered(Ordering::is_le).into(),
        "gt" => ordered(Ordering::is_gt).into(),
        "ge" => ordered(Ordering::is_ge).into(),
        "min" => if ordered(Ordering::is_gt) { b } else { a }.clone(),
        "max" => if ordered(Ordering::is_lt) { b } else { a }.clone(),
        "and_" | "__and__" if are_bools => (x * y != 0.0).into(),
        "or_" | "__or__" if are_bools => (x + y != 0.0).into(),
        "add" => arithmetic(i64::checked_add, x + y)?,
        "sub" => arithmetic(i64::checked_sub, x - y)?,
        "mul" => arithmetic(i64::checked_mul, x * y)?,
        "floordiv" => arithmetic(floor_div, (x / y).floor())?,
        "mod" | "remainder" => {
            let remainder = |a: i64, b| Some(a.wrapping_sub(floor_div(a, b)?.wrapping_mul(b)));
            arithmetic(remainder, x - (x / y).floor() * y)?
        }
        "div" | "truediv" => (x / y).into(),
        "pow" if y < 0.0 => x.powf(y).into(),
        "pow" => arithmetic(|a, b| a.checked_pow(b.try_into().ok()?), x.powf(y))?,
        _ => return Ok(None),
    }))
}

fn floor_div(a: i64, b: i64) -> Option<i64> {
    Some(a.checked_div(b)? - i64::from(a % b != 0 && (a < 0) != (b < 0)))
}

fn range_length(start: &Datum, end: &Datum, step: &Datum) -> Result<Datum> {
    let steps = floor_div(start.to::<i64>()?.saturating_sub(end.to()?), step.to()?);
    Ok(steps.ok_or("a range has a step of 0")?.saturating_neg().max(0).into())
}

fn collection(
    builder: &Builder,
    name: &str,
    items: &Rc<Items>,
    rest: &[Datum],
) -> Result<Option<Datum>> {
    let len = items.len();
    let position = |index: &Datum| {
        let (index, len) = (index.to::<i64>()?, len as i64);
        ensure!((-len..len).contains(&index), "index {index} is outside a list of {len}");
        Ok(index.rem_euclid(len) as usize)
    };
    // Work on whole lists counts against the limit, so that doubling one cannot exhaust memory.
    let all = |items: &Items| builder.spend(items.len()).map(|()| items.to_vec());
    let values = || items.require_local().map(|()| items.values.borrow_mut());
    let itself = Datum::Items(items.clone());
    Ok(Some(match (name, rest) {
        ("len", []) => len.into(),
        ("getitem" | "__getitem__", [key]) => {
            let found = items.get(&key.key()?);
            found.map_or_else(|| position(key).map(|at| items.values.borrow()[at].clone()), Ok)?
        }
        ("get", [key, default @ ..]) => {
            items.get(&key.key()?).or(default.first().cloned()).unwrap_or(Datum::None)
        }
        ("__contains__", [key]) if items.has_keys() => items.get(&key.key()?).is_some().into(),
        ("__contains__", [value]) => all(items)?.iter().any(|own| equal(own, value)).into(),
        ("list" | "copy" | "values", []) if name == "values" || !items.has_keys() => {
            Datum::list(all(items)?)
        }
        ("keys", []) => builder.spend(len).map(|()| Datum::list(items.keys()))?,
        ("items", []) => {
            let pair = |(key, value)| Datum::list([key, value]);
            Datum::list(items.keys().into_iter().zip(all(items)?).map(pair))
        }
        ("add", [Datum::Items(other)]) => Datum::list([all(items)?, all(other)?].concat()),
        ("mul", [times]) => {
            let total = len.saturating_mul(times.to()?).min(u32::MAX as usize);
            builder.spend(total)?;
            Datum::list(items.to_vec().into_iter().cycle().take(total))
        }
        ("slice", _) => {
            let bound = |index: usize| rest.get(index).map_or(Ok(None), Datum::to::<Option<i64>>);
            let places = builder.iota(qairn_ir::DType::I64, len)?;
            let step = bound(2)?.unwrap_or(1);
            let (first, last) = if step > 0 { (0, i64::MAX) } else { (-1, i64::MIN) };
            let (start, end) = (bound(0)?.unwrap_or(first), bound(1)?.unwrap_or(last));
            let places = places.slice([places.python_range(0, start, end, step)?])?.integers()?;
            let all = all(items)?;
            Datum::list(places.into_iter().map(|place| all[place as usize].clone()))
        }
        ("min" | "max" | "sum", []) => {
            let name = if name == "sum" { "add" } else { name };
            let mut all = all(items)?.into_iter();
            let first = all.next().ok_or("the list is empty")?;
            return all.try_fold(Some(first), |total, next| {
                total.map_or(Ok(None), |total| binary(name, &total, &next))
            });
        }

        ("extend" | "add_", [Datum::Items(other)]) => {
            let other = all(other)?;
            values()?.extend(other);
            itself
        }
        ("insert", [index, value]) => {
            let (index, end) = (index.to::<i64>()?, len as i64);
            let index = if index < 0 { index + end } else { index }.clamp(0, end);
            builder.spend(len)?;
            values()?.insert(index as usize, value.clone());
            Datum::None
        }
        ("pop", [] | [_]) if !items.has_keys() => {
            let index = position(rest.first().unwrap_or(&Datum::Int(-1)))?;
            builder.spend(len - index)?;
            values()?.remove(index)
        }
        ("_set_item", [key, value]) => {
            items.require_local()?;
            match items.has_keys() || len == 0 {
                true => items.set(key, value.clone())?,
                false => {
                    let index = position(key)?;
                    values()?[index] = value.clone();
                }
            }
            itself
        }
        _ => return Ok(None),
    }))
}
