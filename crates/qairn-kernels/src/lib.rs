//! Qairn's CPU kernels.
//!
//! A [`Kernel`] is a description of one step. Its drivers are plain Rust; their inner loops are
//! written once against a vector trait, built for every instruction set, and chosen by an [`Isa`]
//! at run time. Kernels neither allocate nor start threads.

#![allow(unsafe_code)]
#![allow(
    clippy::needless_range_loop,
    reason = "a tile is indexed by row and vector, as its formula is"
)]

#[macro_use]
mod macros;

mod arg;
mod bands;
mod chain;
mod copy;
mod elementwise;
mod gather;
mod isa;
mod kernel;
mod layout;
mod math;
mod normalize;
mod pool;
mod product;
mod reduce;
mod resize;
mod simd;
mod split;
mod window;

pub use arg::Arg;
pub use bands::{Bands, Layer};
pub use chain::{Chain, Combine, Function, Operand, Stage};
pub use copy::StridedCopy;
pub use elementwise::Elementwise;
pub use gather::{BadIndex, Gather};
pub use isa::{Isa, UnknownIsa};
pub use kernel::{Buffers, Footprint, Kernel, Tasks};
pub use layout::{Extent, Format, Strides};
pub use normalize::{Norm, Normalize};
pub use pool::{AveragePool, MaxPool, PoolInput};
pub use product::{
    Attention, Conv, ConvInput, ConvShape, Depthwise, Feed, IntegerWeights, LineTiling,
    LineWinograd, MatMul, Panels, Symmetry, Weights, Winograd,
};
pub use reduce::{Fold, Reduce};
pub use resize::{Blend, Resize};
pub use window::{Axis, Window};

/// The alignment of scratch memory, and the best one for every other buffer.
pub const ALIGNMENT: usize = simd::VECTOR;
