//! Reads the pickles of a TorchScript file as plain data. Nothing that they name is imported or called.

use std::collections::HashMap;
use std::rc::Rc;

use qairn_ir::{MAX_RANK, TensorType};

use crate::builder::{Result, ensure};
use crate::torch::datum::{Datum, Items};
use crate::torch::weights::{ScalarType, Stored, Weights};

/// About the most memory that the value of one instruction takes.
const INSTRUCTION_BYTES: usize = 256;

/// The pickle of the inputs that each method was traced with.
pub const EXAMPLES: &str = "traced_inputs";

/// The value in `NAME.pkl`, whose tensors lie in the folder `NAME`.
pub fn load(name: &str, weights: &mut Weights) -> Result<Datum> {
    let bytes = weights.archive.read(&format!("{name}.pkl"))?;
    let (stack, marks, memo) = Default::default();
    let mut reader = Reader { rest: &bytes, folder: name, weights, stack, marks, memo };
    reader.run().map_err(|reason| format!("entry '{name}.pkl': {reason}"))
}

struct Reader<'r, 'a> {
    rest: &'r [u8],
    folder: &'r str,
    weights: &'r mut Weights<'a>,
    stack: Vec<Datum>,
    marks: Vec<usize>,
    memo: HashMap<usize, Datum>,
}

impl<'r> Reader<'r, '_> {
    fn run(&mut self) -> Result<Datum> {
        loop {
            self.weights.builder.charge(INSTRUCTION_BYTES)?;
            match self.unsigned(1)? as u8 {
                b'.' => return self.pop(),
                b'(' => self.marks.push(self.stack.len()),
                // PROTO
                0x80 => _ = self.take(1)?,
                // BINPUT, LONG_BINPUT
                code @ (b'q' | b'r') => {
                    let (slot, top) =
                        (self.unsigned(if code == b'q' { 1 } else { 4 })?, self.pop()?);
                    self.memo.insert(slot, top.clone());
                    self.stack.push(top);
                }
                code => {
                    let datum = self.value(code)?;
                    if let Datum::Items(items) = &datum {
                        items.is_state.set(true);
                    }
                    self.stack.push(datum);
                }
            }
        }
    }

    /// What an instruction leaves on top of the stack.
    fn value(&mut self, code: u8) -> Result<Datum> {
        Ok(match code {
            b'N' => Datum::None,
            // NEWTRUE, NEWFALSE
            0x88 | 0x89 => (code == 0x88).into(),
            // BININT1, BININT2, BININT, LONG1
            b'K' => self.unsigned(1)?.into(),
            b'M' => self.unsigned(2)?.into(),
            b'J' => self.signed(4)?.into(),
            0x8a => self.unsigned(1).and_then(|len| self.signed(len))?.into(),
            // BINFLOAT
            b'G' => f64::from_bits((self.unsigned(8)? as u64).swap_bytes()).into(),
            // BINUNICODE
            b'X' => {
                (&*String::from_utf8_lossy(self.unsigned(4).and_then(|len| self.take(len))?)).into()
            }
            // GLOBAL
            b'c' => Datum::Global(format!("{}.{}", self.line()?, self.line()?).into()),
            // BINGET, LONG_BINGET
            b'h' | b'j' => {
                let slot = self.unsigned(if code == b'h' { 1 } else { 4 })?;
                self.memo.get(&slot).ok_or("it refers to a value that it never stored")?.clone()
            }
            // EMPTY_TUPLE, EMPTY_LIST, EMPTY_DICT
            b')' | b']' | b'}' => Datum::Items(Items::new(None)),
            // TUPLE, TUPLE1 to TUPLE3
            b't' => Datum::list(self.marked()?),
            0x85..=0x87 => Datum::list(self.last(usize::from(code - 0x84))?),
            // APPENDS
            b'e' => {
                let (values, list) = (self.marked()?, self.pop()?);
                list.to::<Rc<Items>>()?.values.borrow_mut().extend(values);
                list
            }
            // SETITEMS
            b'u' => {
                let (pairs, dict) = (self.marked()?, self.pop()?);
                let items: Rc<Items> = dict.to()?;
                pairs.chunks_exact(2).try_for_each(|pair| items.set(&pair[0], pair[1].clone()))?;
                dict
            }
            // BINPERSID: the tuple that describes a storage stands for it.
            b'Q' => self.pop()?,
            // NEWOBJ, REDUCE
            0x81 | b'R' => match (self.pop()?, self.pop()?) {
                (_, Datum::Global(class)) if code == 0x81 => Datum::Items(Items::new(Some(class))),
                (arguments, Datum::Global(function)) => self.reduce(&function, &arguments)?,
                (_, other) => return Err(other.is_not("the name of a class")),
            },
            b'b' => self.build()?,
            _ => {
                return Err(format!(
                    "it has the instruction {code:#04x}, which TorchScript doesn't write"
                ));
            }
        })
    }

    fn reduce(&mut self, function: &str, arguments: &Datum) -> Result<Datum> {
        let arguments: Rc<Items> = arguments.to()?;
        Ok(match (function, &arguments.values.borrow()[..]) {
            ("torch._utils._rebuild_tensor_v2", [storage, offset, shape, strides, ..]) => {
                // A memo can repeat a long list for next to nothing.
                for list in [storage, shape, strides] {
                    let len = list.to::<Rc<Items>>()?.len();
                    ensure!(len <= MAX_RANK, "a tensor is described by a list of {len} items");
                }
                let [_, Datum::Global(class), Datum::Text(key), ..] =
                    &storage.to::<Vec<Datum>>()?[..]
                else {
                    return Err(storage.is_not("a storage"));
                };
                let ty = ScalarType::of_storage(class)
                    .ok_or_else(|| format!("{class} is not a storage"))?;
                if self.folder == EXAMPLES {
                    return Ok(Datum::Example(
                        TensorType::new(ty.nearest()?, shape.to::<Vec<_>>()?).into(),
                    ));
                }
                let (entry, offset) = (format!("{}/{key:.100}", self.folder), offset.to()?);
                self.weights.load(Stored {
                    entry,
                    ty,
                    offset,
                    shape: shape.to()?,
                    strides: strides.to()?,
                })?
            }
            ("collections.OrderedDict", []) => Datum::Items(Items::new(None)),
            // These only tag a value with its type.
            (_, [value, ..])
                if function == "torch.device" || function.starts_with("torch.jit._pickle.") =>
            {
                value.clone()
            }
            _ => {
                Datum::Unusable(format!("a value made by {function:.100} is not supported").into())
            }
        })
    }

    /// Moves a dict of attributes into an object.
    fn build(&mut self) -> Result<Datum> {
        let (state, object) = (self.pop()?, self.pop()?);
        let items: Rc<Items> = object.to()?;
        match state.to::<Rc<Items>>() {
            Ok(state) if state.has_keys() || state.len() == 0 => {
                let values = state.values.take();
                values
                    .into_iter()
                    .zip(state.take_keys())
                    .try_for_each(|(value, key)| items.set(&key, value))?;
                Ok(object)
            }
            _ => {
                let class = items.class.as_deref().unwrap_or("an object");
                Ok(Datum::Unusable(
                    format!("{class:.100} restores itself with code, which is not supported")
                        .into(),
                ))
            }
        }
    }

    fn take(&mut self, len: usize) -> Result<&'r [u8]> {
        self.rest.split_off(..len).ok_or_else(|| "it ends early".into())
    }

    fn unsigned(&mut self, len: usize) -> Result<usize> {
        Ok(self.take(len)?.iter().rfold(0, |value, &byte| value << 8 | usize::from(byte)))
    }

    fn signed(&mut self, len: usize) -> Result<i64> {
        ensure!((1..=8).contains(&len), "it has an integer of {len} bytes");
        let unused = 64 - 8 * len;
        Ok((self.unsigned(len)? as i64) << unused >> unused)
    }

    fn line(&mut self) -> Result<String> {
        let len = self
            .rest
            .iter()
            .take(1024)
            .position(|&byte| byte == b'\n')
            .ok_or("a name has no end")?;
        Ok(String::from_utf8_lossy(&self.take(len + 1)?[..len]).into())
    }

    fn pop(&mut self) -> Result<Datum> {
        Ok(self.last(1)?.remove(0))
    }

    fn last(&mut self, count: usize) -> Result<Vec<Datum>> {
        let start = self.stack.len().checked_sub(count).ok_or("its stack runs empty")?;
        Ok(self.stack.split_off(start))
    }

    fn marked(&mut self) -> Result<Vec<Datum>> {
        let count = self.marks.pop().and_then(|mark| self.stack.len().checked_sub(mark));
        self.last(count.ok_or("it lacks a mark")?)
    }
}
