//! What a variable of a PyTorch program holds.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::fmt;
use std::rc::Rc;

use qairn_ir::TensorType;

use super::tensor::Tensor;
use crate::builder::{Builder, Result, Value, ensure};
use crate::limits::{BYTES_PER_OP, MAX_TEXT, MAX_VALUE_DEPTH};

#[derive(Clone)]
pub enum Datum {
    None,
    Bool(bool),
    /// Also an element type, a layout or a memory format.
    Int(i64),
    Float(f64),
    /// Also a device.
    Text(Rc<str>),
    Tensor(Tensor),
    /// A complex tensor, whose last axis holds the two parts.
    Complex(Value),
    /// An input that a model was traced with, of which the file keeps only the type.
    Example(Rc<TensorType>),
    /// A list or tuple; with keys, a dict, a named tuple or an object.
    Items(Rc<Items>),
    /// The dotted name of a class, a function or a namespace.
    Global(Rc<str>),
    /// A stored value that is an error to use, and why.
    Unusable(Rc<str>),
    /// The result of a node that was refused.
    Failed,
}

#[derive(Default)]
pub struct Items {
    /// Present on objects.
    pub class: Option<Rc<str>>,
    /// For a module, the attributes that lead to it.
    pub path: OnceCell<String>,
    /// Whether it belongs to the model, and so outlives a call.
    pub is_state: Cell<bool>,
    pub values: RefCell<Vec<Datum>>,
    keys: RefCell<Vec<Datum>>,
    positions: RefCell<HashMap<Rc<str>, usize>>,
}

impl Items {
    pub fn new(class: Option<Rc<str>>) -> Rc<Self> {
        let mut items = Self::default();
        items.class = class;
        Rc::new(items)
    }

    pub fn len(&self) -> usize {
        self.values.borrow().len()
    }

    pub fn to_vec(&self) -> Vec<Datum> {
        self.values.borrow().clone()
    }

    pub fn keys(&self) -> Vec<Datum> {
        self.keys.borrow().clone()
    }

    pub fn take_keys(&self) -> Vec<Datum> {
        self.positions.take();
        self.keys.take()
    }

    pub fn has_keys(&self) -> bool {
        !self.keys.borrow().is_empty()
    }

    pub fn get(&self, key: &str) -> Option<Datum> {
        self.values.borrow().get(*self.positions.borrow().get(key)?).cloned()
    }

    pub fn set(&self, key: &Datum, value: Datum) -> Result<()> {
        let (mut values, mut keys) = (self.values.borrow_mut(), self.keys.borrow_mut());
        ensure!(values.len() == keys.len(), "a list has no keys");
        let position = *self.positions.borrow_mut().entry(key.key()?).or_insert(keys.len());
        if position == keys.len() {
            keys.push(key.clone());
            values.push(value);
        } else {
            values[position] = value;
        }
        Ok(())
    }

    pub fn require_local(&self) -> Result<()> {
        ensure!(!self.is_state.get(), "{KEEPS_STATE}");
        Ok(())
    }
}

pub const KEEPS_STATE: &str =
    "it changes the model's own state; pass the state as an input and return the new one";

impl Drop for Items {
    /// Without recursion, as a file decides how deep lists nest.
    fn drop(&mut self) {
        let mut pending = self.values.take();
        while let Some(datum) = pending.pop() {
            if let Datum::Items(items) = datum
                && let Some(items) = Rc::into_inner(items)
            {
                pending.append(&mut items.values.take());
            }
        }
    }
}

impl Datum {
    pub fn list<T: Into<Self>>(values: impl IntoIterator<Item = T>) -> Self {
        let items = Items::new(None);
        items.values.replace(values.into_iter().map(Into::into).collect());
        Self::Items(items)
    }

    /// The text under which a dict keeps this key.
    pub fn key(&self) -> Result<Rc<str>> {
        match self {
            Self::Text(text) => Ok(text.clone()),
            Self::Int(_) | Self::Bool(_) | Self::Float(_) => Ok(self.to_string().into()),
            _ => Err(format!("{self} cannot be a key")),
        }
    }

    /// The error for finding this where something else is needed.
    pub fn is_not(&self, needed: &str) -> String {
        match self {
            Self::Unusable(reason) => reason.to_string(),
            _ => format!("{self} is given where {needed} is needed"),
        }
    }

    /// Whether it is the result of a refused node, or was changed by one.
    pub fn has_failed(&self) -> bool {
        matches!(self, Self::Failed) || matches!(self, Self::Tensor(tensor) if tensor.has_failed())
    }

    /// A copy in which `visit` has replaced all that is not a collection. It is given a name for
    /// each: `name`, followed by the keys or positions that lead there.
    pub fn map_leaves(
        &self,
        builder: &Builder,
        name: &str,
        visit: &mut dyn FnMut(&str, &Datum) -> Result<Datum>,
    ) -> Result<Datum> {
        self.map_within(MAX_VALUE_DEPTH, builder, name, visit)
    }

    fn map_within(
        &self,
        depth: usize,
        builder: &Builder,
        name: &str,
        visit: &mut dyn FnMut(&str, &Datum) -> Result<Datum>,
    ) -> Result<Datum> {
        let Self::Items(items) = self else { return visit(name, self) };
        ensure!(depth > 0, "'{name}' nests over {MAX_VALUE_DEPTH} deep, the limit");
        builder.spend(1 + items.len() * (1 + name.len() / BYTES_PER_OP))?;
        let (copy, keys) = (Items::new(items.class.clone()), items.keys());
        for (index, value) in items.to_vec().iter().enumerate() {
            let key = keys.get(index).map_or_else(|| Ok(index.to_string().into()), Self::key)?;
            let name = if name.is_empty() { key.to_string() } else { format!("{name}_{key}") };
            let value = value.map_within(depth - 1, builder, &name, visit)?;
            match keys.get(index) {
                Some(key) => copy.set(key, value)?,
                None => copy.values.borrow_mut().push(value),
            }
        }
        Ok(Self::Items(copy))
    }
}

impl fmt::Display for Datum {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::None => f.write_str("None"),
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Text(text) | Self::Global(text) => write!(f, "{text:.300}"),
            Self::Tensor(_) | Self::Example(_) => f.write_str("a tensor"),
            Self::Complex(_) => f.write_str("a complex tensor"),
            Self::Items(items) => write!(f, "a collection of {}", items.len()),
            Self::Unusable(_) | Self::Failed => f.write_str("an unknown value"),
        }
    }
}

macro_rules! datum_from {
    ($($ty:ty => $make:expr),*) => {
        $(impl From<$ty> for Datum {
            fn from(value: $ty) -> Self {
                $make(value)
            }
        })*
    };
}
datum_from!(bool => Self::Bool, i64 => Self::Int, f64 => Self::Float, Tensor => Self::Tensor);
datum_from!(usize => |len| Self::Int(len as i64), Value => |x| Self::Tensor(Tensor::new(x)));

impl From<&str> for Datum {
    fn from(text: &str) -> Self {
        match text.len() {
            ..=MAX_TEXT => Self::Text(text.into()),
            len => Self::Unusable(
                format!("a string of {len} bytes is over the limit of {MAX_TEXT}").into(),
            ),
        }
    }
}

/// A Rust type that an argument can be read as.
pub trait FromDatum: Sized {
    fn from_datum(datum: &Datum) -> Result<Self>;
}

impl Datum {
    pub fn to<T: FromDatum>(&self) -> Result<T> {
        T::from_datum(self)
    }
}

macro_rules! from_datum {
    ($($ty:ty, $needed:literal: $($pattern:pat => $result:expr),+;)*) => {
        $(impl FromDatum for $ty {
            fn from_datum(datum: &Datum) -> Result<Self> {
                match datum {
                    $($pattern => $result,)+
                    _ => Err(datum.is_not($needed)),
                }
            }
        })*
    };
}
from_datum! {
    i64, "an integer":
        &Datum::Int(value) => Ok(value),
        &Datum::Bool(value) => Ok(value.into()),
        Datum::Tensor(tensor) => tensor.read()?.integer();
    f64, "a number":
        &Datum::Float(value) => Ok(value),
        &Datum::Int(value) => Ok(value as f64),
        &Datum::Bool(value) => Ok(value.into()),
        Datum::Tensor(tensor) => tensor.read()?.real().map(f64::from);
    Rc<str>, "a string": Datum::Text(text) => Ok(text.clone());
    Rc<Items>, "a collection": Datum::Items(items) => Ok(items.clone());
    Rc<TensorType>, "a tensor": Datum::Example(ty) => Ok(ty.clone());
    Tensor, "a tensor": Datum::Tensor(tensor) => Ok(tensor.clone());
    Value, "a tensor": Datum::Tensor(tensor) => tensor.read();
}

impl FromDatum for Datum {
    fn from_datum(datum: &Datum) -> Result<Self> {
        Ok(datum.clone())
    }
}

impl FromDatum for bool {
    fn from_datum(datum: &Datum) -> Result<Self> {
        Ok(datum.to::<f64>()? != 0.0)
    }
}

impl FromDatum for f32 {
    fn from_datum(datum: &Datum) -> Result<Self> {
        datum.to().map(super::weights::narrow)
    }
}

impl FromDatum for usize {
    /// The bound keeps sums and products of a few sizes from overflowing.
    fn from_datum(datum: &Datum) -> Result<Self> {
        let size = u32::try_from(datum.to::<i64>()?).map_err(|_| datum.is_not("a size"))?;
        Ok(size as usize)
    }
}

impl<T: FromDatum> FromDatum for Option<T> {
    fn from_datum(datum: &Datum) -> Result<Self> {
        if matches!(datum, Datum::None) { Ok(None) } else { datum.to().map(Some) }
    }
}

impl<T: FromDatum> FromDatum for Vec<T> {
    /// A single value stands for a list of one.
    fn from_datum(datum: &Datum) -> Result<Self> {
        match datum {
            Datum::Items(items) => items.values.borrow().iter().map(Datum::to).collect(),
            _ => Ok(vec![datum.to()?]),
        }
    }
}
