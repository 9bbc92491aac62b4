//! The CPU backend.

/// Calls a generic function with the best vector of an element type.
macro_rules! with_vector {
    ($element:ty, $($function:ident)::+ $([$other:ty])? ($($argument:expr),*)) => {{
        use $crate::backend::cpu::gemm::GemmElement;
        use $crate::backend::cpu::simd::Level;
        match Level::current() {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => $($function)::+::<<$element as GemmElement>::Avx512 $(, $other)?>($($argument),*),
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => $($function)::+::<<$element as GemmElement>::Avx2 $(, $other)?>($($argument),*),
            _ => $($function)::+::<<$element as GemmElement>::Baseline $(, $other)?>($($argument),*),
        }
    }};
}

mod cast;
mod dense;
mod distance;
mod extreme;
mod fft;
mod fold;
pub mod fused;
mod gemm;
mod generate;
mod grid;
mod halves;
mod indexed;
mod kernel;
mod lanes;
mod map;
mod nonzero;
mod product;
mod rank;
mod reduce;
mod sample;
mod scan;
mod scratch;
pub mod simd;
mod softmax;
mod sparse;
#[cfg(target_arch = "x86_64")]
mod streaming;
pub mod vmath;
mod window;

pub use cast::{round_to_bf16, widen_bf16};
pub use fold::FoldKernel;
pub use grid::{read_scalars, repeat, write_scalars};
pub use kernel::Kernel;
pub(crate) use kernel::kernels;
pub use product::try_product_with_bias;
pub use reduce::{SMALL, reduce_small};
pub use sample::{Family, POISSON_REJECTION, sample};

use super::{Backend, BadIndex, Combiner, Factor, Fold, Fourier, Lookup, Map, Rank, Scan, Sequence, Softmax, Source};
use super::{CHECKED_DTYPE, Convolution, Role, SparseRows, Window};
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::plan::Pinned;
use crate::storage::Device;

#[inline]
fn check_on_host<'a>(operands: impl IntoIterator<Item = &'a Pinned>) -> Result<()> {
    operands.into_iter().try_for_each(|operand| Device::Cpu.check_same(operand.device()))
}

pub struct Cpu;

impl Backend for Cpu {
    fn copy(&self, out: &Pinned, source: Source, conjugate: bool) -> Result<()> {
        check_on_host(source.tensor())?;
        let from = source.tensor().unwrap_or(out).dtype();
        let conjugation = conjugate.then(|| kernels!((z): Complex => z.conj())(from.computed())).flatten();
        map::map(conjugation.unwrap_or_else(|| cast::kernel(from, out.dtype())), 1, out, &[source]);
        Ok(())
    }

    fn map(&self, map: &Map, compute: DType, out: &Pinned, inputs: &[Source]) -> Result<()> {
        // The cheapest operators also have kernels that convert `bfloat16` in registers.
        let is_bf16 = |source: &Source| source.tensor().is_some_and(|tensor| tensor.dtype() == DType::BF16);
        let fused =
            (out.dtype() == DType::BF16 && inputs.iter().all(is_bf16)).then(|| (map.cpu)(DType::BF16)).flatten();
        map::map(fused.or_else(|| (map.cpu)(compute)).expect(CHECKED_DTYPE), map.cost, out, inputs);
        Ok(())
    }

    fn generate(&self, out: &Pinned, sequence: Sequence) -> Result<()> {
        generate::generate(out, sequence)
    }

    fn reduce(&self, fold: &Fold, compute: DType, out: &Pinned, input: &Pinned, centre: Option<&Pinned>) -> Result<()> {
        reduce::reduce(fold, compute, out, input, centre)
    }

    fn scan(&self, scan: Scan, out: &Pinned, input: &Pinned, dim: usize) -> Result<()> {
        scan::scan(scan, out, input, dim)
    }

    fn rank(&self, rank: Rank, positions: &Pinned, input: &Pinned, dim: usize) -> Result<()> {
        rank::rank(rank, positions, input, dim)
    }

    fn softmax(&self, form: Softmax, out: &Pinned, input: &Pinned, dim: usize) -> Result<()> {
        softmax::softmax(form, out, input, dim)
    }

    fn distances(&self, p: f64, may_multiply: bool, out: &Pinned, rows: &Pinned, columns: &Pinned) -> Result<()> {
        check_on_host([rows, columns])?;
        distance::distances(p, may_multiply, out, rows, columns)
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
        check_on_host(taper)?;
        fft::fft(form, scale, taper, out, input, dim)
    }

    fn gather(&self, out: &Pinned, table: &Pinned, lookup: Lookup) -> Result<Option<BadIndex>> {
        check_on_host([lookup.index])?;
        Ok(indexed::gather(out, table, lookup).err())
    }

    fn scatter(&self, table: &Pinned, lookup: Lookup, values: &Pinned, combiner: Combiner) -> Result<Option<BadIndex>> {
        check_on_host([lookup.index, values])?;
        Ok(indexed::scatter(table, lookup, values, combiner).err())
    }

    fn convolve(
        &self,
        convolution: &Convolution,
        unknown: Role,
        operands: [&Pinned; 3],
        bias: Option<&Pinned>,
    ) -> Result<()> {
        check_on_host(operands.into_iter().chain(bias))?;
        window::convolve(convolution, unknown, operands, bias)
    }

    fn max_pool(&self, window: &Window, values: &Pinned, indices: Option<&Pinned>, input: &Pinned) -> Result<()> {
        window::max_pool(window, values, indices, input)
    }

    fn search(&self, out: &Pinned, sorted: &Pinned, values: &Pinned, right: bool) -> Result<()> {
        check_on_host([sorted]).map(|()| sparse::search(out, sorted, values, right))
    }

    fn combine_rows(&self, out: &Pinned, rows: SparseRows, table: &Pinned) -> Result<()> {
        check_on_host([rows.starts, rows.columns, rows.weights]).map(|()| sparse::combine_rows(out, rows, table))
    }

    fn nonzero(&self, mask: &Pinned) -> Result<Pinned> {
        nonzero::nonzero(mask)
    }

    fn factor(&self, factor: Factor, operands: &[&Pinned]) -> Result<()> {
        check_on_host(operands.iter().copied())?;
        dense::factor(factor, operands)
    }

    fn gemm(&self, out: &Pinned, a: &Pinned, b: &Pinned, alpha: Scalar, accumulate: bool) -> Result<()> {
        check_on_host([a, b])?;
        product::product(out, a, b, alpha, accumulate)
    }
}
