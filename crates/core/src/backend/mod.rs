//! The few primitives that a device implements. Every operator is built from them.
//!
//! Operators check shapes and dtypes, allocate outputs and resolve overlap; a primitive repeats none of that.
//! Operands of another dtype than a primitive computes in are converted on the way in and out. One that is on
//! another device is refused before anything is written.

pub mod cpu;
mod cuda;
mod generator;
mod transfer;
mod window;

pub use cpu::{FoldKernel, Kernel};
pub use generator::Generator;
pub use window::{Axis, Convolution, Role, Window};

use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::plan::Pinned;
use crate::storage::Device;

const CHECKED_DTYPE: &str = "operators check the dtype before they call a primitive";

/// An input of a pointwise primitive.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Tensor(&'a Pinned),
    Number(Scalar),
}

impl<'a> Source<'a> {
    #[inline]
    pub fn tensor(self) -> Option<&'a Pinned> {
        if let Source::Tensor(tensor) = self { Some(tensor) } else { None }
    }
}

/// A pointwise function.
pub struct Map {
    /// The time for one element, in additions; it decides when threads pay.
    pub cost: usize,
    /// It also decides which dtypes the function takes and gives.
    pub cpu: fn(DType) -> Option<Kernel>,
    /// An expression for `map.cuh`.
    pub cuda: &'static str,
}

/// A reduction whose partial results `combine` merges in any grouping.
pub struct Fold {
    pub cpu: fn(DType) -> Option<FoldKernel>,
    /// A template in `folds.cuh`.
    pub cuda: &'static str,
    pub combine: &'static Fold,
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
pub enum Rank {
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

/// A discrete Fourier transform. One side of a real signal's spectrum has `len / 2 + 1` frequencies.
#[derive(Clone, Copy)]
pub enum Fourier {
    Complex {
        inverse: bool,
    },
    /// Forward, to one side of the spectrum.
    FromReal,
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

/// `int64` positions along `dim` of a table. They broadcast to the shape of the values that move.
#[derive(Clone, Copy)]
pub struct Lookup<'a> {
    pub dim: usize,
    pub index: &'a Pinned,
    pub allow_negative: bool,
    /// The engine made or has checked them, so a GPU need not be waited for to check them.
    pub is_trusted: bool,
}

/// A sparse matrix in contiguous vectors: row `i` has the `columns` and `weights` from `starts[i]` up to `starts[i +
/// 1]`. Operators check the `int64` positions; a primitive only clamps them.
#[derive(Clone, Copy)]
pub struct SparseRows<'a> {
    pub starts: &'a Pinned,
    pub columns: &'a Pinned,
    pub weights: &'a Pinned,
}

/// An index that is out of range. Nothing was written.
pub struct BadIndex(pub i64);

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
    /// `[a, pivots, info]`; `info` is the position of the first zero pivot.
    Lu,
    /// `[x, a, b, info]`, with `info` as for `Lu`. Here `a` and `b` may have any strides.
    Solve,
    /// `[b, pivots]`
    SwapRows,
    /// `[b, a]`: `b` becomes the solution. Here `a` may have any strides.
    Triangular(Triangle),
    /// `[a, info]`: `a` becomes the lower factor; `info` is the order of the first minor that is not positive definite.
    Cholesky,
    /// `[a, q]`: the first `steps` columns of `a` become R, and the rest are multiplied by the adjoint of Q.
    Qr { steps: usize },
    /// `[a, values, vectors, info]`, from the lower triangle.
    Eigh,
    /// `[a, u, values, v, info]`, for an `a` that is at least as tall as wide.
    Svd,
    /// `[a, values, vectors, info]`; the results are complex.
    Eig,
}

pub trait Backend: Sync {
    /// Broadcasts `source` into `out`, converting its dtype.
    fn copy(&self, out: &Pinned, source: Source, conjugate: bool) -> Result<()>;

    fn map(&self, map: &Map, compute: DType, out: &Pinned, inputs: &[Source]) -> Result<()>;

    /// Fills a fresh, dense `out` in memory order.
    fn generate(&self, out: &Pinned, sequence: Sequence) -> Result<()>;

    /// Folds the dimensions that have size 1 in the fresh `out`. `centre` is a `float64` parameter for each result.
    fn reduce(&self, fold: &Fold, compute: DType, out: &Pinned, input: &Pinned, centre: Option<&Pinned>) -> Result<()>;

    fn scan(&self, scan: Scan, out: &Pinned, input: &Pinned, dim: usize) -> Result<()>;

    fn rank(&self, rank: Rank, positions: &Pinned, input: &Pinned, dim: usize) -> Result<()>;

    fn softmax(&self, form: Softmax, out: &Pinned, input: &Pinned, dim: usize) -> Result<()>;

    /// The `p`-norm distance from each of `rows` to each of `columns`. All are contiguous batches of matrices, with
    /// some elements, in `float32` or in `float64`. If `may_multiply`, Euclidean distances may come from dot products
    /// where [`TRUSTED_SHARE`] allows; all others come from subtracting.
    fn distances(&self, p: f64, may_multiply: bool, out: &Pinned, rows: &Pinned, columns: &Pinned) -> Result<()>;

    /// `scale` times the unnormalised transform of each lane, none of which is empty, into a fresh `out`. Real
    /// lanes are first multiplied by `taper`, a contiguous vector in the dtype of `out`'s parts.
    fn fft(
        &self,
        form: Fourier,
        scale: f64,
        taper: Option<&Pinned>,
        out: &Pinned,
        input: &Pinned,
        dim: usize,
    ) -> Result<()>;

    /// `out[.., j, ..] = table[.., index[.., j, ..], ..]`. Off `dim`, the table is at least as large as `out`.
    fn gather(&self, out: &Pinned, table: &Pinned, lookup: Lookup) -> Result<Option<BadIndex>>;

    /// The reverse of `gather`, in the order of `j`. Combining needs a dtype that kernels compute in.
    fn scatter(&self, table: &Pinned, lookup: Lookup, values: &Pinned, combiner: Combiner) -> Result<Option<BadIndex>>;

    /// Fills the fresh `unknown` operand from the other two, and adds `bias` to its channels. The operands are real,
    /// not empty, and in the order of [`Role`].
    fn convolve(
        &self,
        convolution: &Convolution,
        unknown: Role,
        operands: [&Pinned; 3],
        bias: Option<&Pinned>,
    ) -> Result<()>;

    /// The maximum of each window, and its flat index in its plane. The operands are not empty, and are all contiguous
    /// or all channels-last.
    fn max_pool(&self, window: &Window, values: &Pinned, indices: Option<&Pinned>, input: &Pinned) -> Result<()>;

    /// How many of a row of `sorted` are less than each value in that row of `values`, or no greater if `right`. Both
    /// are contiguous matrices of a dtype that `rank` computes in.
    fn search(&self, out: &Pinned, sorted: &Pinned, values: &Pinned, right: bool) -> Result<()>;

    /// `out = rows @ table`, for contiguous matrices with some elements, in `int64` or an inexact dtype of kernels.
    fn combine_rows(&self, out: &Pinned, rows: SparseRows, table: &Pinned) -> Result<()>;

    /// The coordinates of a contiguous mask's true elements, one to a row.
    fn nonzero(&self, mask: &Pinned) -> Result<Pinned>;

    /// Each operand is a batch of column-major matrices that broadcasts to that of the first; a vector is one column.
    fn factor(&self, factor: Factor, operands: &[&Pinned]) -> Result<()>;

    /// `out = alpha * a @ b`, plus the old `out` if `accumulate`. Batch dimensions broadcast to those of `out`.
    fn gemm(&self, out: &Pinned, a: &Pinned, b: &Pinned, alpha: Scalar, accumulate: bool) -> Result<()>;
}

impl Pinned {
    #[inline]
    pub fn backend(&self) -> &'static dyn Backend {
        match self.device() {
            Device::Cpu => &cpu::Cpu,
            gpu => gpu.gpu().expect("a buffer's GPU is open"),
        }
    }

    /// A private copy in `dtype`, with its dimensions in the same order.
    pub fn duplicate(&self, dtype: DType, conjugate: bool) -> Result<Pinned> {
        let copy = Pinned::allocate(self.packed_as(crate::geometry::MemoryFormat::Preserve)?, dtype, self.device())?;
        self.backend().copy(&copy, Source::Tensor(self), conjugate)?;
        Ok(copy)
    }

    /// These values in `dtype`, copied only if that differs.
    pub fn converted(self, dtype: DType) -> Result<Pinned> {
        if self.dtype() == dtype { Ok(self) } else { self.duplicate(dtype, false) }
    }

    /// These values, copied only if writing to `out` could change them.
    pub fn apart_from(self, out: &Pinned) -> Result<Pinned> {
        if self.may_overlap(out) { self.duplicate(self.dtype(), false) } else { Ok(self) }
    }
}
