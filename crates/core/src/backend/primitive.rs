//! The few kernels that every operator is built from, and their parameters.

use std::cell::Cell;

use super::{Convolution, Distance, Generator, Grouped, Layer, Loss, Movement, Packing, Role, Spatial, Tally, Window};
use crate::dtype::{DType, Scalar};
use crate::error::{BadIndex, Error, ErrorKind};
use crate::formula::{Kernel, ReduceKernel};
use crate::strided::Snapshot;

/// What a [`Call`](super::Call) does. Each comment starts with its `writes <- reads`; those in brackets are optional.
///
/// Operators check shapes and dtypes, allocate outputs and resolve overlap. Operands of another dtype than a primitive
/// computes in are converted on the way in and out.
#[derive(Clone, Copy)]
pub enum Primitive<'a> {
    /// `out <- source`: broadcasts a tensor or a number, converting its dtype.
    Copy {
        conjugate: bool,
    },
    /// `out <- source`: dense bytes of one layout and dtype, between two devices. If it may `overlap` with the host's
    /// work, a copy to or from page-locked memory is only queued.
    Transfer {
        overlap: bool,
    },
    /// `out <- inputs...`, which are tensors or numbers.
    Map {
        map: &'static Map,
        compute: DType,
    },
    /// `out <-`: fills a fresh, dense tensor in memory order.
    Generate(Sequence<'a>),
    /// `values <-`: replaces each parameter in a fresh `float64` tensor by a draw, one after another. Optional.
    Sample(&'a Generator, Family),
    /// `out <- input, [centre]`: reduces the dimensions that have size 1 in the fresh `out`. `centre` is a `float64`
    /// parameter for each result.
    Reduce {
        op: &'static ReduceOp,
        compute: DType,
    },
    /// `out <- input`
    Scan {
        scan: Scan,
        dim: usize,
    },
    /// `positions <- input`
    Sort {
        op: SortOp,
        dim: usize,
    },
    /// `out <- input`
    Softmax {
        form: Softmax,
        dim: usize,
    },
    /// `out <- rows, columns`: the `p`-norm distances between contiguous batches of matrices, with some elements, in
    /// `float32` or `float64`. If `may_multiply`, Euclidean ones may come from dot products where [`TRUSTED_SHARE`]
    /// allows; all others come from subtracting.
    Distances {
        p: f64,
        may_multiply: bool,
    },
    /// `out <- input, [taper]`: `scale` times the unnormalised transform of each lane, none of which is empty. Real
    /// lanes are first multiplied by `taper`, a contiguous vector in the dtype of `out`'s parts.
    Fft {
        form: Fourier,
        scale: f64,
        dim: usize,
    },
    /// `out <- table, index`: `out[.., j, ..] = table[.., index[.., j, ..], ..]`. The index is `int64`, and broadcasts
    /// to `out`. Off the indexed dimension, the table is at least as large as `out`.
    Gather(IndexedDim),
    /// `table <- index, values`: the reverse of `Gather`, in the order of `j`. Combining needs a dtype of kernels.
    Scatter(IndexedDim, Combiner),
    /// `unknown <- first, second, [bias]`: one operand from the other two, which are in the order of [`Role`], plus
    /// `bias` on its channels. All are real and not empty.
    Convolve {
        convolution: &'a Convolution,
        unknown: Role,
    },
    /// `values, [indices] <- input`: the maximum of each window, and its flat index in its plane. The operands are not
    /// empty, and are all contiguous or all channels-last.
    MaxPool(&'a Window),
    /// `out <- sorted, values`: how many of a row of `sorted` are less than each value in that row of `values`, or no
    /// greater if `right`. Both are contiguous matrices of a dtype that `Sort` computes in.
    Search {
        right: bool,
    },
    /// `out <- starts, columns, weights, table`: a sparse matrix by a dense one, in `int64` or an inexact dtype of
    /// kernels. Row `i` has the entries from `starts[i]` up to `starts[i + 1]`; the caller has checked them. All are
    /// contiguous, and the matrices have elements.
    Spmm,
    /// `<- mask`: the coordinates of a contiguous mask's true elements, one to a row. Their number depends on the
    /// values, so the device allocates them and leaves them here.
    Nonzero(&'a Cell<Option<Snapshot>>),
    /// Each operand is a batch of column-major matrices that broadcasts to that of the first; a vector is one column.
    Factor(Factor),
    /// `out <- a, b`: cross products along `dim`, of operands of one rank and dtype that broadcast in the others. Optional.
    Cross {
        dim: usize,
    },
    /// `out <- a, b, [bias]`: `alpha * a @ b`, plus `bias` or else, if `accumulate`, the old `out`. The bias and the
    /// batch dimensions broadcast to `out`.
    Gemm {
        alpha: Scalar,
        accumulate: bool,
    },
    /// `out, statistics <- queries, keys, values, [mask], [seed]`: batches of matrices. Each batch size of the keys and values
    /// divides that of the others, whose consecutive heads then share one of theirs. The mask is `bool`, true for a
    /// key that is seen, or is added to the scores. The statistics are in the dtype of kernels. Optional.
    Attention(Scores),
    /// The gradients of `queries, keys, values <- grad, out, statistics, queries, keys, values, [mask], [seed]`. The last
    /// two have the same batch sizes, and sum over the heads that share one of theirs.
    AttentionBackward(Scores),
    /// `out, statistics <- values, weight, bias`: normalises the rows of a matrix of any strides. A parameter is a matrix
    /// of one row in the dtype of kernels, or on a GPU of both parameters, or a number to leave it out. The statistics are each row's `float64` mean and
    /// inverse deviation. Optional.
    RowNorm {
        eps: f64,
        is_centred: bool,
    },
    /// The gradients of `values, [weight, bias] <- grad, values, statistics, weight`. Those of the parameters have a
    /// row for every [`SUMMED_ROWS`], to be added up.
    RowNormBackward {
        is_centred: bool,
    },
    // Families of optional primitives, whose members list their operands.
    Distance(&'a Distance),
    Movement(&'a Movement),
    Tally(&'a Tally),
    Spatial(&'a Spatial),
    Loss(&'a Loss),
    Layer(&'a Layer),
    Grouped(Grouped, Packing),
}

pub const SUMMED_ROWS: usize = 64;

/// How attention scores a key against a query.
#[derive(Clone, Copy)]
pub struct Scores {
    pub scale: f64,
    /// Whether query `i` sees only the keys up to `i`.
    pub is_causal: bool,
    /// The share of weights that the seed drops. See `chance` in `attention_tiles.cuh`; only GPUs take any.
    pub dropout: f64,
}

/// The dimension that an index runs along, and how its values are treated.
#[derive(Clone, Copy)]
pub struct IndexedDim {
    pub dim: usize,
    pub allow_negative: bool,
    /// The engine made or has checked the positions, so they need no check.
    pub is_trusted: bool,
    /// The table is a fresh copy that an error discards, so the positions may be checked as they are used.
    pub is_copy: bool,
    /// PyTorch's class for an index out of range, which varies by operator. Nothing is written then.
    pub error: ErrorKind,
}

impl IndexedDim {
    pub(super) fn refusal(self, index: i64, table: &Snapshot) -> Error {
        BadIndex::of(self.error).error(index, self.dim, table.sizes[self.dim])
    }
}

/// From this rate on, a Poisson count is drawn by rejection.
pub const POISSON_REJECTION: f64 = 10.0;

/// A distribution with one parameter for each element.
#[derive(Clone, Copy)]
pub enum Family {
    /// Of a finite rate that is not negative.
    Poisson,
    /// A standard gamma deviate of some concentration.
    Gamma,
    /// The logarithm of that.
    LogGamma,
    /// Of pairs along the last dimension: a finite count, which the draw replaces, and a probability.
    Binomial,
    /// The slope of `rrelu` at an input.
    Slope { low: f64, high: f64 },
}

/// A pointwise function.
pub struct Map {
    pub name: &'static str,
    /// The time for one element, in additions; it decides when threads pay.
    pub cost: usize,
    /// It also decides which dtypes the function takes and gives.
    pub cpu: fn(DType) -> Option<Kernel>,
    /// An expression for `map.cuh`.
    pub cuda: &'static str,
}

/// A reduction whose partial results `combine` merges in any grouping.
pub struct ReduceOp {
    pub cpu: fn(DType) -> Option<ReduceKernel>,
    /// A template in `folds.cuh`.
    pub cuda: &'static str,
    pub combine: &'static ReduceOp,
}

/// Values that depend on no input.
#[derive(Clone, Copy)]
pub enum Sequence<'a> {
    /// `start + step * (first + i)`: exact if both are integers, else in `f64`.
    Ramp {
        start: Scalar,
        step: Scalar,
        first: i64,
    },
    Uniform {
        generator: &'a Generator,
        low: f64,
        high: f64,
    },
    /// `blockwise` selects the stream that PyTorch uses for contiguous tensors of 16 or more elements.
    Normal {
        generator: &'a Generator,
        mean: f64,
        std: f64,
        blockwise: bool,
    },
    /// `count` equally likely integers from `low` on. `wide` asks for 64-bit draws, which a `count` beyond 32 bits needs.
    Integers {
        generator: &'a Generator,
        low: i64,
        count: u64,
        wide: bool,
    },
    Permutation {
        generator: &'a Generator,
    },
}

/// A running result along a dimension.
#[derive(Clone, Copy)]
pub enum Scan {
    Sum,
    Product,
    LogSumExp,
    /// The position of the latest extreme so far.
    ArgExtreme {
        largest: bool,
    },
}

/// Positions chosen by the order of a lane's values. NaN is the greatest, and ties keep their order.
#[derive(Clone, Copy)]
pub enum SortOp {
    /// The first extreme; here NaN beats every number in either direction.
    Extreme { largest: bool },
    /// As many as the output holds, in order.
    Leading { descending: bool },
    /// The lower middle value, or the first NaN unless those are skipped.
    Median { skip_nan: bool },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Softmax {
    Plain,
    Log,
    /// Only the logarithm of the normaliser: one value per lane.
    LogSumExp,
}

/// `|x|² + |y|² - 2 x·y` has lost too many digits below this share of `|x|²`. A much longer `y` cannot be close to `x`.
pub const TRUSTED_SHARE: f64 = 1.0 / 16.0;
/// Up to this many features, the CPU's `Distances` takes such products itself.
pub const MOST_MULTIPLIED_FEATURES: usize = 1024;

/// A discrete Fourier transform. One side of a real signal's spectrum has `len / 2 + 1` frequencies.
#[derive(Clone, Copy)]
pub enum Fourier {
    Complex {
        inverse: bool,
    },
    /// Forward, to one side of the spectrum. On the CPU, the input may leave out zeros at its end.
    FromReal {
        len: usize,
    },
    /// Inverse, from one side. Imaginary parts that a real signal cannot have are ignored.
    ToReal {
        len: usize,
    },
}

/// How a scattered value meets the one already in its place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Combiner {
    Replace,
    Add,
    Multiply,
    /// NaN wins.
    Extreme {
        largest: bool,
    },
}

/// The part of a matrix that a triangular solve reads. A `unit` diagonal counts as ones.
#[derive(Clone, Copy)]
pub struct Triangle {
    pub upper: bool,
    pub unit: bool,
}

impl Triangle {
    pub const UPPER: Triangle = Triangle { upper: true, unit: false };
    pub const LOWER: Triangle = Triangle { upper: false, unit: false };
    pub const UNIT_LOWER: Triangle = Triangle { upper: false, unit: true };
}

/// A dense factorisation, and its operands. The first is overwritten, and a factor with no columns is not wanted.
///
/// `pivots` are LAPACK's 1-based `int32` row swaps. `info` is an `int32` that is 0 on success. The last three, which
/// iterate, take double precision only.
#[derive(Clone, Copy)]
pub enum Factor {
    /// `a, pivots, info <-`; `info` is the position of the first zero pivot.
    Lu,
    /// `x, info <- a, b`, with `info` as for `Lu`. Here `a` and `b` may have any strides.
    Solve,
    /// `b <- pivots`
    SwapRows,
    /// `b <- a`: `b` becomes the solution. Here `a` may have any strides.
    Triangular(Triangle),
    /// `a, info <-`: `a` becomes the lower factor; `info` is the order of the first minor that is not positive definite.
    Cholesky,
    /// `a, q <-`: the first `steps` columns of `a` become R, and the rest are multiplied by the adjoint of Q.
    Qr { steps: usize },
    /// `a, taus <-`: `a` becomes R, with the reflectors of Q below it.
    Reflectors,
    /// `a, pivots, info <-`, from the lower triangle, as LAPACK's `sytrf` or `hetrf` leaves them.
    Ldl { hermitian: bool },
    /// `b <- a, pivots`, from the results of `Ldl`. Here `a` may have any strides.
    LdlSolve { hermitian: bool },
    /// `x, info <- a`: the inverse, as from `Solve`. It and the next five are optional.
    Invert,
    /// `x <- a`: the inverse of the lower triangle of `a`, which may have any strides.
    InvertLower,
    /// `b <- a, pivots`, from the results of `Lu`, for the matrix or its adjoint. Here `a` may have any strides.
    LuSolve { adjoint: bool },
    /// `x <- a`: the inverse of the matrix whose lower Cholesky factor is `a`, which may have any strides.
    CholeskyInverse,
    /// `c, a, taus <-`: `c` is multiplied by the Q, or its adjoint, whose reflectors `a` and `taus` hold.
    Reflect { adjoint: bool },
    /// `q, a, taus <-`: the leading columns of that Q.
    ReflectorProduct,
    /// `a, values, vectors, info <-`, from the lower triangle.
    Eigh,
    /// `a, u, values, v, info <-`, for an `a` that is at least as tall as wide.
    Svd,
    /// `a, values, vectors, info <-`; the results are complex.
    Eig,
}
