//! The CUDA backend. It lays operands out for the kernels in `rtensor-cuda`, and for NVIDIA's libraries.

pub(super) mod chain;
mod convolve;
mod distance;
mod factor;
mod fft;
mod gemm;
mod generate;
mod grouped;
mod indexed;
mod launch;
mod map;
mod matrices;
mod nonzero;
mod pool;
mod reduce;
mod scan;
mod softmax;
mod sort;
mod sparse;
mod teams;

use rtensor_cuda::Gpu;

use super::{
    Backend, BadIndex, Combiner, Factor, Fourier, Lookup, Map, ReduceOp, Scan, Sequence, Softmax, SortOp, Source,
};
use super::{Call, Convolution, Primitive, Role, SparseRows, Window};
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::strided::Snapshot;

impl Backend for Gpu {
    fn supports(&self, call: &Call) -> bool {
        matches!(call.op, Primitive::Grouped(op, packing) if grouped::supports(op, packing, call))
    }

    fn optional(&self, call: &Call) -> Result<()> {
        match call.op {
            Primitive::Grouped(op, packing) => grouped::run(self, op, packing, call),
            _ => bail!(
                Runtime,
                "expected a device that has this kernel, got one that does not; did a tensor move during the call?"
            ),
        }
    }

    fn copy(&self, out: &Snapshot, source: Source, conjugate: bool) -> Result<()> {
        map::copy(self, out, source, conjugate)
    }

    fn map(&self, map: &Map, compute: DType, out: &Snapshot, inputs: &[Source]) -> Result<()> {
        let typed = (map.cpu)(compute).expect(super::CHECKED_DTYPE);
        map::map(self, map.cuda, [typed.output, typed.inputs[0], compute], out, inputs)
    }

    fn generate(&self, out: &Snapshot, sequence: Sequence) -> Result<()> {
        generate::generate(self, out, sequence)
    }

    fn reduce(
        &self,
        fold: &ReduceOp,
        compute: DType,
        out: &Snapshot,
        input: &Snapshot,
        centre: Option<&Snapshot>,
    ) -> Result<()> {
        reduce::reduce(self, fold.cuda, compute, out, input, centre)
    }

    fn scan(&self, scan: Scan, out: &Snapshot, input: &Snapshot, dim: usize) -> Result<()> {
        scan::scan(self, scan, out, input, dim)
    }

    fn sort(&self, rank: SortOp, positions: &Snapshot, input: &Snapshot, dim: usize) -> Result<()> {
        sort::sort(self, rank, positions, input, dim)
    }

    fn softmax(&self, form: Softmax, out: &Snapshot, input: &Snapshot, dim: usize) -> Result<()> {
        softmax::softmax(self, form, out, input, dim)
    }

    fn distances(
        &self,
        p: f64,
        _may_multiply: bool,
        out: &Snapshot,
        rows: &Snapshot,
        columns: &Snapshot,
    ) -> Result<()> {
        distance::distances(self, p, out, rows, columns)
    }

    fn fft(
        &self,
        form: Fourier,
        scale: f64,
        taper: Option<&Snapshot>,
        out: &Snapshot,
        input: &Snapshot,
        dim: usize,
    ) -> Result<()> {
        fft::fft(self, form, scale, taper, out, input, dim)
    }

    fn gather(&self, out: &Snapshot, table: &Snapshot, lookup: Lookup) -> Result<Option<BadIndex>> {
        indexed::gather(self, out, table, lookup)
    }

    fn scatter(
        &self,
        table: &Snapshot,
        lookup: Lookup,
        values: &Snapshot,
        combiner: Combiner,
    ) -> Result<Option<BadIndex>> {
        indexed::scatter(self, table, lookup, values, combiner)
    }

    fn convolve(
        &self,
        convolution: &Convolution,
        unknown: Role,
        operands: [&Snapshot; 3],
        bias: Option<&Snapshot>,
    ) -> Result<()> {
        convolve::convolve(self, convolution, unknown, operands, bias)
    }

    fn max_pool(&self, window: &Window, values: &Snapshot, indices: Option<&Snapshot>, input: &Snapshot) -> Result<()> {
        pool::max_pool(self, window, values, indices, input)
    }

    fn search(&self, out: &Snapshot, sorted: &Snapshot, values: &Snapshot, right: bool) -> Result<()> {
        sparse::search(self, out, sorted, values, right)
    }

    fn spmm(&self, out: &Snapshot, rows: SparseRows, table: &Snapshot) -> Result<()> {
        sparse::spmm(self, out, rows, table)
    }

    fn nonzero(&self, mask: &Snapshot) -> Result<Snapshot> {
        nonzero::nonzero(self, mask)
    }

    fn factor(&self, factor: Factor, operands: &[&Snapshot]) -> Result<()> {
        factor::factor(self, factor, operands)
    }

    fn gemm(
        &self,
        out: &Snapshot,
        a: &Snapshot,
        b: &Snapshot,
        bias: Option<&Snapshot>,
        alpha: Scalar,
        accumulate: bool,
    ) -> Result<()> {
        bias.into_iter().try_for_each(|bias| out.assign(bias))?;
        gemm::gemm(self, out, a, b, alpha, accumulate || bias.is_some())
    }
}
