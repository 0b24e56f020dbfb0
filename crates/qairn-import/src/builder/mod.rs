//! What every importer shares: a graph builder, and the ops of training frameworks composed from
//! the IR's.
//!
//! An importer calls [`Builder::enter`] for each source node and then methods of [`Value`]. Ops on
//! small constants are evaluated at once, so shape arithmetic is known while importing. The graphs
//! are naive, with a pair of transposes around each convolution: the IR's passes tidy them.

mod activation;
mod attention;
mod branch;
mod einsum;
mod elementwise;
mod frame;
mod indexing;
mod inputs;
mod linear;
mod norm;
mod quantized;
mod recurrent;
mod reduce;
mod resize;
mod sampling;
mod shape;
mod signal;
mod spatial;
mod value;

use std::cell::{RefCell, RefMut};
use std::collections::HashSet;
use std::rc::Rc;

use bytes::Bytes;
use qairn_ir::kinds::{is_elementwise, moves_elements};
use qairn_ir::{Array, ArrayView, Budget, DType, Op, TensorType, check_shape};

use crate::Converted;
use crate::limits::{BYTES_PER_OP, most_ops};

pub use attention::Attention;
pub use elementwise::promote;
use frame::{Claim, Frame, Name};
pub use inputs::{DeclaredInput, check_input_dtypes, fix_input_shapes};
pub use quantized::Grid;
pub use recurrent::{Cell, Recurrence};
pub use resize::{AxisResize, Placement};
pub use sampling::Sampling;

pub use spatial::{Padding, Sliding};
pub use value::{Operand, Value};

/// The error is a reason, to which the importer adds the source node.
pub type Result<T> = std::result::Result<T, String>;

/// Returns the formatted reason unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($reason:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($reason)+));
        }
    };
}
pub(crate) use ensure;

/// The largest result that is folded at once. Larger constants are weights, which the passes fold.
const MAX_FOLDED_ELEMENTS: usize = 1 << 16;
/// A graph under construction. Clones share it.
#[derive(Clone)]
pub struct Builder(Rc<RefCell<State>>);

struct State {
    /// The graph, and above it the branches that are being built.
    frames: Vec<Frame>,
    /// The name of each value, by serial number.
    names: Vec<Name>,
    source_node: String,
    notes: Vec<String>,
    budget: Budget,
    /// The size of the source, which sets the limits.
    file_len: usize,
    ops: usize,
}

impl State {
    /// Names are copied for each op, so a long one counts as several.
    fn count_name(&mut self, name: &str) {
        self.ops = self.ops.saturating_add(name.len() / BYTES_PER_OP);
    }
}

impl Builder {
    /// Starts an empty graph, for a source file of `file_len` bytes.
    pub fn new(file_len: usize) -> Self {
        Self(Rc::new(RefCell::new(State {
            frames: vec![Frame::default()],
            names: Vec::new(),
            source_node: String::new(),
            notes: Vec::new(),
            budget: Budget::of_file(file_len),
            file_len,
            ops: 0,
        })))
    }

    /// Raises the limits for a further file that the source has.
    pub fn add_file(&self, len: usize) {
        let state = &mut *self.0.borrow_mut();
        state.budget.add_file(len);
        state.file_len += len;
    }

    /// Names the nodes and tensors that follow after a source node.
    pub fn enter(&self, source_node: &str) {
        let state = &mut *self.0.borrow_mut();
        state.count_name(source_node);
        source_node.clone_into(&mut state.source_node);
    }

    /// Tells the user, once, of a choice that was made for them.
    pub fn note(&self, note: impl Into<String>) {
        self.0.borrow_mut().notes.push(note.into());
    }

    /// Counts ops against the limit.
    pub fn spend(&self, ops: usize) -> Result<()> {
        let state = &mut *self.0.borrow_mut();
        state.ops = state.ops.saturating_add(ops);
        let most = most_ops(state.file_len);
        ensure!(
            state.ops <= most,
            "the model expands past {most} ops, the limit for a file of its size"
        );
        Ok(())
    }

    /// Whether [`Self::spend`] fails, so that nothing more can be converted.
    pub fn is_exhausted(&self) -> bool {
        self.spend(0).is_err()
    }

    /// Counts bytes of data that are about to be read or made against the limit.
    pub fn charge(&self, bytes: usize) -> Result<()> {
        self.0.borrow().budget.spend(bytes)
    }

    /// Adds an input after the existing ones.
    pub fn input(&self, name: &str, ty: TensorType) -> Result<Value> {
        check_shape(&ty.shape)?;
        let name = Name { text: name.into(), claim: Claim::Source, origin: None };
        let value = self.value(name, ty, None);
        self.frame().add_input(&value);
        Ok(value)
    }

    /// A constant, which joins the graph only if a node reads it.
    pub fn constant(&self, array: Array) -> Value {
        self.value(self.generated_name("constant"), array.ty, Some(array.bytes))
    }

    /// A real scalar.
    pub fn real(&self, value: f32) -> Value {
        self.constant(Array::new([], vec![value]))
    }

    /// An integer scalar, stored as `dtype`.
    pub fn integer(&self, dtype: DType, value: i64) -> Value {
        self.constant(Array::from_integers(TensorType::new(dtype, []), [value]))
    }

    /// A tensor of zeros.
    pub fn zeros(&self, dtype: DType, shape: &[usize]) -> Result<Value> {
        self.integer(dtype, 0).expand(shape)
    }

    /// A float32 constant, computed from each element's row-major position.
    pub fn real_table(&self, shape: &[usize], at: impl FnMut(usize) -> f32) -> Result<Value> {
        let ty = TensorType::new(DType::F32, shape);
        self.reserve(&ty)?;
        Ok(self.constant(Array::new(shape, (0..ty.elements()).map(at).collect())))
    }

    /// An integer or boolean constant, computed from each element's row-major position.
    pub fn table(
        &self,
        dtype: DType,
        shape: &[usize],
        at: impl FnMut(usize) -> i64,
    ) -> Result<Value> {
        let ty = TensorType::new(dtype, shape);
        self.reserve(&ty)?;
        Ok(self.constant(Array::from_integers(ty, (0..count(shape)).map(at))))
    }

    /// The integers below `len`.
    pub fn iota(&self, dtype: DType, len: usize) -> Result<Value> {
        self.table(dtype, &[len], |index| index as i64)
    }

    /// Counts a constant that is about to be computed against the limit.
    pub fn reserve(&self, ty: &TensorType) -> Result<()> {
        check_shape(&ty.shape)?;
        self.charge(ty.byte_len()).map_err(|reason| format!("with a constant of {ty}, {reason}"))
    }

    /// Applies an op with any number of results.
    pub fn apply_many(&self, op: Op, inputs: &[&Value]) -> Result<Vec<Value>> {
        let types = infer(&op, inputs)?;
        self.fold_or_add(op, inputs, types)
    }

    /// Applies an op with one result.
    pub fn apply(&self, op: Op, inputs: &[&Value]) -> Result<Value> {
        Ok(self.apply_many(op, inputs)?.remove(0))
    }

    /// Applies an op whose one result has the elements of `like`, where the op leaves that open.
    pub fn apply_as(&self, op: Op, inputs: &[&Value], like: &TensorType) -> Result<Value> {
        let ty = like.with_shape(infer(&op, inputs)?.remove(0).shape);
        Ok(self.fold_or_add(op, inputs, vec![ty])?.remove(0))
    }

    /// The graph that computes `outputs`.
    pub fn finish(&self, name: &str, outputs: &[(&str, Value)]) -> Converted {
        let state = &mut *self.0.borrow_mut();
        let frame = state.frames.pop().unwrap_or_default();
        let graph = frame.finish(name, outputs, &state.names);
        for (&id, &(wanted, _)) in graph.outputs.iter().zip(outputs) {
            if graph[id].name != wanted {
                let given = &graph[id].name;
                state.notes.push(format!("the name '{wanted}' is taken: the output is '{given}'"));
            }
        }
        let mut seen = HashSet::new();
        let notes = state.notes.iter().filter(|&note| seen.insert(note)).cloned().collect();
        Converted { graph, notes, budget: state.budget.clone() }
    }

    fn fold_or_add(&self, op: Op, inputs: &[&Value], types: Vec<TensorType>) -> Result<Vec<Value>> {
        self.spend(types.len() + inputs.len() / 8)?;
        let folded = self.fold(&op, inputs, &types)?;
        let name = self.result_name(&op, inputs[0]);
        // Weights stay quantized: their real values are known, but a node still computes them.
        let dequantizes = op == Op::Convert && inputs[0].ty().quant.is_some();
        let data = match folded {
            Some(data) if !dequantizes => {
                let constant = |(ty, data)| self.value(name.clone(), ty, Some(data));
                return Ok(types.into_iter().zip(data).map(constant).collect());
            }
            data => data.unwrap_or_default(),
        };
        let outputs: Vec<_> = (types.into_iter().enumerate())
            .map(|(i, ty)| Value::computed(self, self.register(name.clone()), ty, data.get(i)))
            .collect();
        let source_node = self.0.borrow().source_node.clone();
        self.frame().add_node(source_node, op, inputs, &outputs);
        Ok(outputs)
    }

    /// The results' bytes, if they are cheap to know now.
    fn fold(&self, op: &Op, inputs: &[&Value], types: &[TensorType]) -> Result<Option<Vec<Bytes>>> {
        if types.iter().all(|ty| ty.elements() == 0) {
            return Ok(Some(vec![Bytes::new(); types.len()]));
        }
        let Some(views) = inputs.iter().map(|x| x.constant()).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        if matches!(op, Op::Reshape { .. } | Op::Reinterpret) && types[0].dtype == inputs[0].dtype()
        {
            return Ok(inputs[0].bytes().map(|bytes| vec![bytes.clone()]));
        }
        let cost = cost(op, &views, types);
        if cost > MAX_FOLDED_ELEMENTS {
            return Ok(None);
        }
        self.charge(cost * size_of::<i64>())?;
        let types: Vec<_> = types.iter().collect();
        let results = qairn_ir::interpreter::evaluate(op, &views, &types)?;
        Ok(Some(results.into_iter().map(|array| array.bytes).collect()))
    }

    fn value(&self, name: Name, ty: TensorType, data: Option<Bytes>) -> Value {
        let serial = self.register(name);
        match data {
            Some(data) => Value::stored(self, serial, ty, data),
            None => Value::computed(self, serial, ty, None),
        }
    }

    fn register(&self, name: Name) -> usize {
        let state = &mut *self.0.borrow_mut();
        state.count_name(&name.text);
        state.names.push(name);
        state.names.len() - 1
    }

    fn generated_name(&self, what: &str) -> Name {
        let text = format!("{}/{what}", self.0.borrow().source_node);
        Name { text, claim: Claim::Generated, origin: None }
    }

    /// A tensor keeps its name through changes of layout, as encodings files refer to it.
    fn result_name(&self, op: &Op, first_input: &Value) -> Name {
        let generated = self.generated_name(&op.name());
        if !matches!(op, Op::Transpose { .. } | Op::Reshape { .. } | Op::Reinterpret) {
            return generated;
        }
        let origin = Some(first_input.serial());
        match &self.0.borrow().names[first_input.serial()] {
            Name { claim: Claim::Generated, .. } => Name { origin, ..generated },
            Name { text, .. } => Name { text: text.clone(), claim: Claim::StandIn, origin },
        }
    }

    fn frame(&self) -> RefMut<'_, Frame> {
        RefMut::map(self.0.borrow_mut(), |state| {
            state.frames.last_mut().expect("nothing is built after `finish`")
        })
    }
}

/// The product of `dims`, saturating so that a hostile shape fails a limit instead of wrapping.
pub fn count(dims: &[usize]) -> usize {
    dims.iter().fold(1, |count, &dim| count.saturating_mul(dim))
}

fn infer(op: &Op, inputs: &[&Value]) -> Result<Vec<TensorType>> {
    op.infer(&inputs.iter().map(|input| input.ty()).collect::<Vec<_>>())
}

/// A bound on the elements that evaluating an op touches.
fn cost(op: &Op, inputs: &[ArrayView], outputs: &[TensorType]) -> usize {
    let written = outputs.iter().map(TensorType::elements).sum::<usize>();
    let read = inputs.iter().map(|input| input.ty.elements()).max().unwrap_or(0);
    match op {
        // With a grid for each channel, all of the input is decoded first.
        Op::Gather { .. } | Op::Slice { .. } if !inputs[0].ty.is_per_axis() => written,
        Op::MatMul { .. } => written.saturating_mul(read),
        Op::Reduce { .. }
        | Op::Arg { .. }
        | Op::TopK { .. }
        | Op::CumulativeSum { .. }
        | Op::Concat { .. }
        | Op::Pad { .. }
        | Op::ScatterElements { .. }
        | Op::ScatterNd { .. } => written.max(read),
        _ if is_elementwise(op) || moves_elements(op) => written.max(read),
        _ => usize::MAX,
    }
}
