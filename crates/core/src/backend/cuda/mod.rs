//! The CUDA backend. It lays operands out for the kernels in `rtensor-cuda`, and for NVIDIA's libraries.

mod convolve;
mod distance;
mod factor;
mod fft;
mod gemm;
mod generate;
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

use super::{Backend, BadIndex, Combiner, Factor, Fold, Fourier, Lookup, Map, Rank, Scan, Sequence, Softmax, Source};
use super::{Convolution, Role, SparseRows, Window};
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::plan::Pinned;

impl Backend for Gpu {
    fn copy(&self, out: &Pinned, source: Source, conjugate: bool) -> Result<()> {
        map::copy(self, out, source, conjugate)
    }

    fn map(&self, map: &Map, compute: DType, out: &Pinned, inputs: &[Source]) -> Result<()> {
        let typed = (map.cpu)(compute).expect(super::CHECKED_DTYPE);
        map::map(self, map.cuda, [typed.output, typed.inputs[0], compute], out, inputs)
    }

    fn generate(&self, out: &Pinned, sequence: Sequence) -> Result<()> {
        generate::generate(self, out, sequence)
    }

    fn reduce(&self, fold: &Fold, compute: DType, out: &Pinned, input: &Pinned, centre: Option<&Pinned>) -> Result<()> {
        reduce::reduce(self, fold.cuda, compute, out, input, centre)
    }

    fn scan(&self, scan: Scan, out: &Pinned, input: &Pinned, dim: usize) -> Result<()> {
        scan::scan(self, scan, out, input, dim)
    }

    fn rank(&self, rank: Rank, positions: &Pinned, input: &Pinned, dim: usize) -> Result<()> {
        sort::rank(self, rank, positions, input, dim)
    }

    fn softmax(&self, form: Softmax, out: &Pinned, input: &Pinned, dim: usize) -> Result<()> {
        softmax::softmax(self, form, out, input, dim)
    }

    fn distances(&self, p: f64, _may_multiply: bool, out: &Pinned, rows: &Pinned, columns: &Pinned) -> Result<()> {
        distance::distances(self, p, out, rows, columns)
    }

    fn fft(
        &self,
        form: Fourier,
        scale: f64,
        taper: Option<&Pinned>,
        out: &Pinned,
        input: &Pinned,
        dim: usize,
    ) -> Result<()> {
        fft::fft(self, form, scale, taper, out, input, dim)
    }

    fn gather(&self, out: &Pinned, table: &Pinned, lookup: Lookup) -> Result<Option<BadIndex>> {
        indexed::gather(self, out, table, lookup)
    }

    fn scatter(&self, table: &Pinned, lookup: Lookup, values: &Pinned, combiner: Combiner) -> Result<Option<BadIndex>> {
        indexed::scatter(self, table, lookup, values, combiner)
    }

    fn convolve(
        &self,
        convolution: &Convolution,
        unknown: Role,
        operands: [&Pinned; 3],
        bias: Option<&Pinned>,
    ) -> Result<()> {
        convolve::convolve(self, convolution, unknown, operands, bias)
    }

    fn max_pool(&self, window: &Window, values: &Pinned, indices: Option<&Pinned>, input: &Pinned) -> Result<()> {
        pool::max_pool(self, window, values, indices, input)
    }

    fn search(&self, out: &Pinned, sorted: &Pinned, values: &Pinned, right: bool) -> Result<()> {
        sparse::search(self, out, sorted, values, right)
    }

    fn combine_rows(&self, out: &Pinned, rows: SparseRows, table: &Pinned) -> Result<()> {
        sparse::combine_rows(self, out, rows, table)
    }

    fn nonzero(&self, mask: &Pinned) -> Result<Pinned> {
        nonzero::nonzero(self, mask)
    }

    fn factor(&self, factor: Factor, operands: &[&Pinned]) -> Result<()> {
        factor::factor(self, factor, operands)
    }

    fn gemm(&self, out: &Pinned, a: &Pinned, b: &Pinned, alpha: Scalar, accumulate: bool) -> Result<()> {
        gemm::gemm(self, out, a, b, alpha, accumulate)
    }
}
