//! What a device implements.

use super::{
    Call, Combiner, Convolution, Factor, Fourier, Map, ReduceOp, Role, Scan, Sequence, Softmax, SortOp, Source, Window,
};
use crate::dtype::{DType, Scalar};
use crate::error::{ErrorKind, Result};
use crate::strided::Snapshot;

/// An index, and the fields of its [`IndexedDim`](super::IndexedDim).
#[derive(Clone, Copy)]
pub struct Lookup<'a> {
    pub dim: usize,
    pub index: &'a Snapshot,
    pub allow_negative: bool,
    pub is_trusted: bool,
    pub is_copy: bool,
    pub error: ErrorKind,
}

/// The sparse matrix of [`Spmm`](super::Primitive::Spmm).
#[derive(Clone, Copy)]
pub struct SparseRows<'a> {
    pub starts: &'a Snapshot,
    pub columns: &'a Snapshot,
    pub weights: &'a Snapshot,
}

/// An index that is out of range. Nothing was written. A GPU reports one later instead.
pub struct OutOfRange(pub i64);

/// A device's kernels. Each is that of a [`Primitive`](super::Primitive), whose operands are all on the device.
pub trait Backend: Sync {
    /// Whether it has an optional primitive for these operands. It is not given one that it lacks.
    fn supports(&self, call: &Call) -> bool;

    fn copy(&self, out: &Snapshot, source: Source, conjugate: bool) -> Result<()>;
    fn map(&self, map: &Map, compute: DType, out: &Snapshot, inputs: &[Source]) -> Result<()>;
    fn generate(&self, out: &Snapshot, sequence: Sequence) -> Result<()>;
    fn reduce(
        &self,
        op: &ReduceOp,
        compute: DType,
        out: &Snapshot,
        input: &Snapshot,
        centre: Option<&Snapshot>,
    ) -> Result<()>;
    fn scan(&self, scan: Scan, out: &Snapshot, input: &Snapshot, dim: usize) -> Result<()>;
    fn sort(&self, op: SortOp, positions: &Snapshot, input: &Snapshot, dim: usize) -> Result<()>;
    fn softmax(&self, form: Softmax, out: &Snapshot, input: &Snapshot, dim: usize) -> Result<()>;
    fn distances(&self, p: f64, may_multiply: bool, out: &Snapshot, rows: &Snapshot, columns: &Snapshot) -> Result<()>;
    fn fft(
        &self,
        form: Fourier,
        scale: f64,
        taper: Option<&Snapshot>,
        out: &Snapshot,
        input: &Snapshot,
        dim: usize,
    ) -> Result<()>;
    fn gather(&self, out: &Snapshot, table: &Snapshot, lookup: Lookup) -> Result<Option<OutOfRange>>;
    fn scatter(
        &self,
        table: &Snapshot,
        lookup: Lookup,
        values: &Snapshot,
        combiner: Combiner,
    ) -> Result<Option<OutOfRange>>;
    fn convolve(
        &self,
        convolution: &Convolution,
        unknown: Role,
        operands: [&Snapshot; 3],
        bias: Option<&Snapshot>,
    ) -> Result<()>;
    fn max_pool(&self, window: &Window, values: &Snapshot, indices: Option<&Snapshot>, input: &Snapshot) -> Result<()>;
    fn search(&self, out: &Snapshot, sorted: &Snapshot, values: &Snapshot, right: bool) -> Result<()>;
    fn spmm(&self, out: &Snapshot, rows: SparseRows, table: &Snapshot) -> Result<()>;
    fn nonzero(&self, mask: &Snapshot) -> Result<Snapshot>;
    fn factor(&self, factor: Factor, operands: &[&Snapshot]) -> Result<()>;
    fn gemm(
        &self,
        out: &Snapshot,
        a: &Snapshot,
        b: &Snapshot,
        bias: Option<&Snapshot>,
        alpha: Scalar,
        accumulate: bool,
    ) -> Result<()>;

    /// Runs a call that it [`supports`](Backend::supports).
    fn optional(&self, call: &Call) -> Result<()>;
}
