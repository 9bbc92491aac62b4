//! The CUDA backend. It lays operands out for the kernels in `rtensor-cuda`, and for NVIDIA's libraries.

mod attention;
pub(super) mod chain;
mod convolve;
mod cross_entropy;
mod cudnn;
mod distance;
mod factor;
mod fft;
mod gathering;
mod gemm;
mod generate;
mod grouped;
mod indexed;
mod launch;
mod map;
mod matrices;
mod nonzero;
mod norm;
mod pool;
mod reduce;
mod scan;
mod softmax;
mod sort;
mod sparse;
mod teams;
mod uploaded;

pub(super) use gathering::touching;
use rtensor_cuda::{Gpu, Switch};
pub(super) use uploaded::{note_bounds, set_bounds};

use super::{
    Backend, Combiner, Factor, Fourier, Lookup, Map, OutOfRange, ReduceOp, Scan, Sequence, Softmax, SortOp, Source,
};
use super::{Call, Convolution, Loss, Movement, Primitive, Role, RowLoss, SparseRows, Tally, Window};
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::strided::Snapshot;

impl Backend for Gpu {
    fn supports(&self, call: &Call) -> bool {
        match call.op {
            Primitive::Attention(_) => attention::supports(self, call),
            Primitive::RowNorm { .. } => norm::supports(call.read(0)),
            Primitive::Loss(op) => cross_entropy::supports(op, call.read(0)),
            Primitive::Tally(Tally::SoftmaxBackward { dim, .. }) => softmax::supports_backward(call.read(0), *dim),
            Primitive::Movement(op) => matches!(op, Movement::Assemble | Movement::Check { .. }),
            Primitive::Grouped(op, packing) => grouped::supports(op, packing, call),
            _ => false,
        }
    }

    fn optional(&self, call: &Call) -> Result<()> {
        match call.op {
            Primitive::Attention(scores) => attention::forward(self, scores, call),
            Primitive::AttentionBackward(scores) => attention::backward(self, scores, call),
            Primitive::RowNorm { eps, is_centred } => norm::forward(self, eps, is_centred, call),
            Primitive::RowNormBackward { is_centred } => norm::backward(self, is_centred, call),
            Primitive::Loss(&Loss::Rows(RowLoss::CrossEntropy { ignored, .. }, reduction)) => {
                cross_entropy::forward(self, ignored, reduction, call)
            }
            Primitive::Loss(&Loss::RowsBackward(RowLoss::CrossEntropy { ignored, .. }, reduction)) => {
                cross_entropy::backward(self, ignored, reduction, call)
            }
            Primitive::Tally(&Tally::SoftmaxBackward { is_log, dim }) => {
                softmax::backward(self, is_log, [call.read(0), call.read(1), call.writes[0]], dim)
            }
            Primitive::Movement(Movement::Assemble) => map::assemble(self, call.writes, call.reads),
            Primitive::Movement(&Movement::Check { dim, size }) => {
                indexed::check_subscript(self, call.read(0), dim, size)
            }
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

    fn gather(&self, out: &Snapshot, table: &Snapshot, lookup: Lookup) -> Result<Option<OutOfRange>> {
        indexed::gather(self, out, table, lookup).map(|()| None)
    }

    fn scatter(
        &self,
        table: &Snapshot,
        lookup: Lookup,
        values: &Snapshot,
        combiner: Combiner,
    ) -> Result<Option<OutOfRange>> {
        indexed::scatter(self, table, lookup, values, combiner).map(|()| None)
    }

    fn convolve(
        &self,
        convolution: &Convolution,
        unknown: Role,
        operands: [&Snapshot; 3],
        bias: Option<&Snapshot>,
    ) -> Result<()> {
        match cudnn::try_convolve(self, convolution, unknown, operands, bias)? {
            true => Ok(()),
            false => convolve::convolve(self, convolution, unknown, operands, bias),
        }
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
        let terms = gemm::Terms { alpha, accumulate, switch: Some(Switch::Tf32Products) };
        match bias {
            Some(bias) => gemm::gemm_with_bias(self, [out, a, b], bias, terms),
            None => gemm::gemm(self, [out, a, b], terms),
        }
    }
}
