//! The operators, most of them methods of [`Tensor`](crate::Tensor). Each gradient sits beside its operator and is
//! written in operators itself, so that higher derivatives follow.

#[macro_use]
pub(crate) mod host;
#[macro_use]
pub(crate) mod pointwise;

mod assemble;
mod batch_norm;
mod contract;
mod convolution;
mod copy;
mod differences;
mod distance;
mod einsum;
mod factory;
mod fourier;
mod indexed;
mod join;
mod layers;
mod linalg;
mod loss;
mod matmul;
mod matrix_function;
mod order;
mod pad;
mod pool;
mod random;
mod rearrange;
mod recurrent;
mod reduce;
mod scan;
mod search;
mod segment;
mod sets;
mod softmax;
mod spectrum;
mod split;
mod statistics;
mod stft;
mod subscript;
mod view;
mod window;

pub(crate) use assemble::{cartesian_prod, meshgrid, triangle_indices};
pub use batch_norm::{Affine, Replicas, Running, Update};
pub use convolution::{Padding, Sliding};
pub use distance::ComputeMode;
pub use einsum::einsum;
pub use factory::Options;
pub use indexed::Reducer;
pub use join::{broadcast_tensors, cat, stack};
pub(crate) use layers::*;
pub use linalg::{Driver, MatrixOrder, QrMode, Tolerance, block_diag, multi_dot};
pub use loss::{Classes, Reduction};
pub use pointwise::result_type;
pub use pool::Pooling;
pub use recurrent::{Cell, Directions, Recurrent, Sequences};
pub use segment::{flatten_dense_tensors, pad_sequence, unflatten_dense_tensors};
pub(crate) use spectrum::{Signal, Transform, frequencies};
pub use stft::{Alignment, Frames};
pub use subscript::Index;
