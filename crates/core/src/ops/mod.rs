//! The operators, most of them methods of [`Tensor`](crate::Tensor). Each gradient sits beside its operator and is
//! written in operators itself, so that higher derivatives follow.

#[macro_use]
pub(crate) mod host;
#[macro_use]
pub(crate) mod pointwise;

mod batch;
pub(crate) mod create;
pub(crate) mod fft;
pub(crate) mod index;
pub(crate) mod linalg;
pub(crate) mod matmul;
pub(crate) mod nn;
pub(crate) mod reduce;
pub(crate) mod shape;
pub(crate) mod sort;

pub use create::factory::Options;
pub(crate) use fft::spectrum::{Signal, Transform, frequencies};
pub use fft::stft::{Alignment, Frames};
pub use index::gather::Reducer;
pub use index::subscript::Index;
pub use linalg::{Driver, MatrixOrder, QrMode, Tolerance, block_diag, multi_dot};
pub use matmul::distance::ComputeMode;
pub use matmul::einsum::einsum;
pub use nn::batch_norm::{Affine, Replicas, Running, Update};
pub use nn::convolution::{Padding, Sliding};
pub use nn::cross_entropy::Classes;
pub use nn::loss::Reduction;
pub use nn::pool::Pooling;
pub use nn::recurrent::{Cell, Directions, Recurrent, Sequences};
pub(crate) use nn::{Attention, Bags, Ctc, Embedding, Patches, Resampling, RoiAlign};
pub use pointwise::result_type;
pub use reduce::segment::{flatten_dense_tensors, pad_sequence, unflatten_dense_tensors};
pub(crate) use shape::assemble::{cartesian_prod, meshgrid};
pub use shape::join::{broadcast_tensors, cat, stack};
pub(crate) use shape::triangle::triangle_indices;
pub use sort::order::NanPolicy;
