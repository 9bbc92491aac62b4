//! The CPU backend.

/// Calls a generic function with the best vector of an element type.
macro_rules! with_vector {
    ($element:ty, $($function:ident)::+ $([$other:ty])? ($($argument:expr),*)) => {{
        use $crate::backend::cpu::gemm::GemmElement;
        use $crate::formula::simd::Level;
        match Level::current() {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => $($function)::+::<<$element as GemmElement>::Avx512 $(, $other)?>($($argument),*),
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => $($function)::+::<<$element as GemmElement>::Avx2 $(, $other)?>($($argument),*),
            _ => $($function)::+::<<$element as GemmElement>::Baseline $(, $other)?>($($argument),*),
        }
    }};
}

/// Defines methods whose bodies are unsafe under the contract of a trait for vectors.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! methods {
    ($(fn $name:ident $arguments:tt $(-> $result:ty)? = $body:expr;)*) => {$(
        #[inline(always)]
        unsafe fn $name $arguments $(-> $result)? {
            // SAFETY: the caller has the instruction set and valid memory. Masked lanes are not accessed.
            unsafe { $body }
        }
    )*};
}

pub(super) mod cast;
pub(super) mod chain;
mod conv;
mod distance;
mod fft;
mod fused;
mod gemm;
mod generate;
mod grid;
mod grouped;
mod indexed;
mod lanes;
mod layer;
mod linalg;
pub(super) mod line;
mod loss;
pub(super) mod map;
mod movement;
mod narrow_product;
mod nonzero;
mod packed;
mod product;
pub(super) mod reduce;
mod sample;
mod scan;
mod scratch;
mod search;
mod softmax;
mod sort;
mod spatial;
#[cfg(target_arch = "x86_64")]
mod streaming;
mod tally;
mod tiles;
mod transfer;

use super::{
    Backend, Combiner, Factor, Fourier, Lookup, Map, OutOfRange, ReduceOp, Scan, Sequence, Softmax, SortOp, Source,
};
use super::{CHECKED_DTYPE, Call, Convolution, Primitive, Role, SparseRows, Window};
use crate::dtype::{DType, Element, Scalar};
use crate::error::Result;
use crate::formula::{Kernel, kernels};
use crate::geometry::MemoryFormat;
use crate::strided::Snapshot;
pub use conv::channels_last_gain;
use fused::rows::Normalisation;

/// The elements of a contiguous operand.
fn elements<T: Element>(operand: &Snapshot) -> &[T] {
    assert!(operand.dtype() == T::DTYPE && operand.is_contiguous());
    if operand.numel() == 0 {
        return &[];
    }
    // SAFETY: the snapshot is this many contiguous elements.
    unsafe { std::slice::from_raw_parts(operand.ptr().cast(), operand.numel()) }
}

fn is_bf16(source: &Source) -> bool {
    match *source {
        Source::Tensor(tensor) => tensor.dtype() == DType::BF16,
        Source::Number(number) => number.cast(DType::BF16).equals(number.real()),
    }
}

/// The cheapest operators also have kernels that convert `bfloat16` in registers.
fn kernel_of(map: &Map, compute: DType, is_all_bf16: bool) -> Kernel {
    let fused = (is_all_bf16 && compute == DType::F32).then(|| (map.cpu)(DType::BF16)).flatten();
    fused.or_else(|| (map.cpu)(compute)).expect(CHECKED_DTYPE)
}

pub struct Cpu;

impl Backend for Cpu {
    fn copy(&self, out: &Snapshot, source: Source, conjugate: bool) -> Result<()> {
        if !conjugate && movement::try_copy(out, source, None) {
            return Ok(());
        }
        let from = source.tensor().unwrap_or(out).dtype();
        let conjugation = conjugate.then(|| kernels!((z): Complex => z.conj())(from.computed())).flatten();
        map::map(conjugation.unwrap_or_else(|| cast::kernel(from, out.dtype())), 1, out, &[source]);
        Ok(())
    }

    fn map(&self, map: &Map, compute: DType, out: &Snapshot, inputs: &[Source]) -> Result<()> {
        // An input that is read many times over is packed once, unless it is dense already.
        let numel = out.numel();
        let is_reread = |input: &&Snapshot| numel >= 64 * map::TILE && input.numel() <= numel / 16 && !input.is_dense();
        if let Some((at, input)) = (0..).zip(inputs).find_map(|(at, x)| Some((at, x.tensor().filter(is_reread)?))) {
            let packed = Snapshot::allocate(input.packed_as(MemoryFormat::Preserve)?, input.dtype(), input.device())?;
            self.copy(&packed, input.into(), false)?;
            let mut inputs = inputs.to_vec();
            inputs[at] = (&packed).into();
            return self.map(map, compute, out, &inputs);
        }
        let kernel = kernel_of(map, compute, out.dtype() == DType::BF16 && inputs.iter().all(is_bf16));
        map::map(kernel, map.cost, out, inputs);
        Ok(())
    }

    fn generate(&self, out: &Snapshot, sequence: Sequence) -> Result<()> {
        generate::generate(out, sequence)
    }

    fn reduce(
        &self,
        op: &ReduceOp,
        compute: DType,
        out: &Snapshot,
        input: &Snapshot,
        centre: Option<&Snapshot>,
    ) -> Result<()> {
        reduce::reduce(op, compute, out, input, centre)
    }

    fn scan(&self, scan: Scan, out: &Snapshot, input: &Snapshot, dim: usize) -> Result<()> {
        scan::scan(scan, out, input, dim)
    }

    fn sort(&self, op: SortOp, positions: &Snapshot, input: &Snapshot, dim: usize) -> Result<()> {
        sort::choose(super::Choice::Sorted(op), (positions, None), input, dim)
    }

    fn softmax(&self, form: Softmax, out: &Snapshot, input: &Snapshot, dim: usize) -> Result<()> {
        softmax::softmax(form, out, input, dim)
    }

    fn distances(&self, p: f64, may_multiply: bool, out: &Snapshot, rows: &Snapshot, columns: &Snapshot) -> Result<()> {
        distance::distances(p, may_multiply, out, rows, columns)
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
        fft::fft(form, scale, taper, out, input, dim)
    }

    fn gather(&self, out: &Snapshot, table: &Snapshot, lookup: Lookup) -> Result<Option<OutOfRange>> {
        Ok(indexed::gather(out, table, lookup).err())
    }

    fn scatter(
        &self,
        table: &Snapshot,
        lookup: Lookup,
        values: &Snapshot,
        combiner: Combiner,
    ) -> Result<Option<OutOfRange>> {
        Ok(indexed::scatter(table, lookup, values, combiner).err())
    }

    fn convolve(
        &self,
        convolution: &Convolution,
        unknown: Role,
        operands: [&Snapshot; 3],
        bias: Option<&Snapshot>,
    ) -> Result<()> {
        conv::convolve(convolution, unknown, operands, bias, None)
    }

    fn max_pool(&self, window: &Window, values: &Snapshot, indices: Option<&Snapshot>, input: &Snapshot) -> Result<()> {
        conv::max_pool(window, values, indices, input)
    }

    fn search(&self, out: &Snapshot, sorted: &Snapshot, values: &Snapshot, right: bool) -> Result<()> {
        search::search(out, sorted, values, right);
        Ok(())
    }

    fn spmm(&self, out: &Snapshot, rows: SparseRows, table: &Snapshot) -> Result<()> {
        layer::spmm(out, rows, table)
    }

    fn nonzero(&self, mask: &Snapshot) -> Result<Snapshot> {
        nonzero::nonzero(mask)
    }

    fn factor(&self, factor: Factor, operands: &[&Snapshot]) -> Result<()> {
        linalg::factor(factor, operands)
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
        match accumulate && bias.is_none() {
            true => product::product(out, a, b, alpha, true),
            false => product::product_then([out, a, b], bias, alpha, None),
        }
    }

    fn supports(&self, call: &Call) -> bool {
        match call.op {
            Primitive::Cross { .. } => linalg::cross::loop_for(call.read(0).dtype()).is_some(),
            Primitive::Attention(scores) => scores.dropout == 0.0 && fused::attention::supports(call),
            Primitive::RowNorm { .. } => call.read(0).dtype().is_float() && call.read(0).numel() > 0,
            Primitive::Movement(op) => movement::supports(op, call),
            Primitive::Tally(op) => tally::supports(op, call),
            Primitive::Spatial(op) => spatial::supports(op, call),
            Primitive::Loss(op) => loss::supports(op, call),
            Primitive::Layer(op) => layer::supports(op, call),
            _ => true,
        }
    }

    fn optional(&self, call: &Call) -> Result<()> {
        match call.op {
            Primitive::Cross { dim } => {
                linalg::cross::cross([call.writes[0], call.read(0), call.read(1)], dim);
                Ok(())
            }
            Primitive::Sample(generator, family) => {
                sample::sample(call.writes[0], generator, family);
                Ok(())
            }
            Primitive::Distance(op) => distance::run(op, call),
            Primitive::Attention(scores) => fused::attention::run_forward(scores, call),
            Primitive::AttentionBackward(scores) => fused::attention::run_backward(scores, call),
            Primitive::RowNorm { eps, is_centred } => {
                let (weight, statistics) = (call.optional(1), call.writes[1]);
                Normalisation { values: call.read(0), weight, statistics, is_centred }.forward(
                    call.writes[0],
                    call.optional(2),
                    eps,
                )
            }
            Primitive::RowNormBackward { is_centred } => {
                let (weight, sums) = (call.optional(3), call.writes[1..].try_into().ok());
                Normalisation { values: call.read(1), weight, statistics: call.read(2), is_centred }.backward(
                    call.writes[0],
                    call.read(0),
                    sums,
                )
            }
            Primitive::Movement(op) => movement::run(op, call),
            Primitive::Tally(op) => tally::run(op, call),
            Primitive::Spatial(op) => spatial::run(op, call),
            Primitive::Loss(op) => loss::run(op, call),
            Primitive::Layer(op) => layer::run(op, call),
            Primitive::Grouped(op, packing) => {
                grouped::run(op, packing, call);
                Ok(())
            }
            _ => unreachable!("every device has this primitive"),
        }
    }
}
