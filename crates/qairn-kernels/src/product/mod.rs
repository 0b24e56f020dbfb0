//! Sums of products: the register tile, and the kernels that are built on it.

mod attention;
mod conv;
mod dense;
mod dense_tile;
mod depthwise;
mod feed;
mod long_sums;
mod matmul;
mod outlet;
mod pack;
mod packed_right;
mod panels;
mod sink;
mod staging;
mod tile;
mod wide_factors;
mod winograd;

pub use attention::Attention;
pub use conv::{Conv, ConvInput, ConvShape};
pub use depthwise::Depthwise;
pub use feed::{Feed, Symmetry};
pub use matmul::MatMul;
pub use panels::{IntegerWeights, Panels, Weights};
pub use winograd::{LineTiling, LineWinograd, Winograd};
