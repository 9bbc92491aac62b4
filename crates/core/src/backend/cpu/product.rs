//! Brings matrix products of every dtype to the kernels of `gemm`.

use num_complex::Complex;

use super::chain::Epilogue;
use super::gemm::{GemmElement, Matrix, Shape, TILE_ROWS, complex, gemm_then, gemm_with_bias, tiny, try_gemm_kept};
use crate::backend::queue;
use crate::dtype::{DType, Element, Scalar, with_element};
use crate::error::Result;
use crate::parallel;
use crate::strided::{Axis, LoopNest, Snapshot};

/// Up to this many results and terms for each of many rows are quickest one row at a time.
const THIN: usize = 4;

pub fn product(out: &Snapshot, a: &Snapshot, b: &Snapshot, alpha: Scalar, accumulate: bool) -> Result<()> {
    of_any([out, a, b], alpha, accumulate, None)
}

fn of_any(
    operands @ [out, a, b]: [&Snapshot; 3],
    alpha: Scalar,
    accumulate: bool,
    epilogue: Option<&Epilogue>,
) -> Result<()> {
    if out.ndim() == 2 && a.sizes[a.ndim() - 2] <= THIN && b.numel() >= parallel::PARALLEL_WORK && b.is_dense() {
        parallel::note_weight(b.ptr(), 1, b.numel() * b.dtype().size());
    }
    match out.dtype() {
        _ if out.numel() == 0 => {}
        DType::F32 => of_reals::<f32>(operands, alpha, accumulate, epilogue),
        DType::F64 => of_reals::<f64>(operands, alpha, accumulate, epilogue),
        DType::I32 | DType::U32 => of_reals::<i32>(operands, alpha, accumulate, epilogue),
        DType::I64 | DType::U64 => of_reals::<i64>(operands, alpha, accumulate, epilogue),
        DType::C64 => of_complex::<f32>(operands, alpha, accumulate),
        DType::C128 => of_complex::<f64>(operands, alpha, accumulate),
        _ => super::narrow_product::product(out, a, b, alpha, accumulate)?,
    }
    Ok(())
}

/// `out = alpha * a @ b + bias`, in one pass where the shapes suit that. Some shapes take the epilogue too.
pub fn product_then(
    operands @ [out, a, b]: [&Snapshot; 3],
    bias: Option<&Snapshot>,
    alpha: Scalar,
    epilogue: Option<&Epilogue>,
) -> Result<()> {
    // A few rows take neither kernel, and are spared the questions.
    let has_rows = out.sizes()[out.ndim() - 2] > TILE_ROWS;
    if has_rows && queue::keeps_weights() && alpha.equals(1.0) && try_kept(operands, bias, epilogue) {
        return Ok(());
    }
    let Some(bias) = bias else { return of_any(operands, alpha, false, epilogue) };
    if has_rows && alpha.equals(1.0) && bias.dtype() == out.dtype() && out.numel() > 0 {
        let bias = bias.view(|layout| layout.expand(out.sizes()))?;
        let is_done = with_element!(out.dtype(), T: Float => {
            let batch = Batch::<T, 4>::new([out, a, b, &bias]);
            let (operands, bias) = (|at| [0, 1, 2].map(|operand| batch.matrix(operand, at)), |at| batch.matrix(3, at));
            // SAFETY: the matrices lie within snapshots of this shape, and operators keep the output apart.
            unsafe { gemm_with_bias(batch.shape, batch.count, &operands, &bias, epilogue) }
        });
        if is_done == Some(true) {
            return Ok(());
        }
    }
    out.assign(bias).and_then(|()| of_any(operands, alpha, true, epilogue))
}

/// The same for a single product, if `b` is a weight that is kept packed.
fn try_kept(operands @ [out, _, b]: [&Snapshot; 3], bias: Option<&Snapshot>, epilogue: Option<&Epilogue>) -> bool {
    let is_row = |bias: &Snapshot| bias.sizes() == &out.sizes()[out.ndim() - 1..] && bias.dtype() == DType::F32;
    if out.dtype() != DType::F32 || !bias.is_none_or(is_row) {
        return false;
    }
    let batch = Batch::<f32, 3>::new(operands);
    let bias = bias.map(|bias| Matrix { ptr: bias.ptr().cast(), row_stride: 0, col_stride: bias.strides[0] });
    // SAFETY: the matrices lie within snapshots of this shape, and operators keep the output apart.
    batch.count == 1 && unsafe { with_vector!(f32, try_gemm_kept(batch.shape, batch.first, b, bias, epilogue)) }
}

/// The matrices of `out`, `a`, `b` and perhaps a bias.
struct Batch<T, const N: usize> {
    shape: Shape,
    first: [Matrix<T>; N],
    loops: LoopNest,
    count: usize,
}

impl<T: Copy, const N: usize> Batch<T, N> {
    #[inline]
    fn new(operands: [&Snapshot; N]) -> Self {
        let (out, a, b) = (operands[0], operands[1], operands[2]);
        let last = |x: &Snapshot, from_end: usize| x.sizes()[x.ndim() - from_end];
        let shape = Shape { m: last(out, 2), n: last(out, 1), k: last(a, 1) };
        assert!([last(a, 2), last(b, 2), last(b, 1)] == [shape.m, shape.k, shape.n]);
        assert!(operands.iter().all(|x| x.dtype() == out.dtype()) && out.dtype().size() == size_of::<T>());
        let first = operands.map(|x| {
            let &[row_stride, col_stride] = x.strides().last_chunk().expect("it has matrices");
            Matrix { ptr: x.ptr().cast(), row_stride, col_stride }
        });
        if out.ndim() == 2 {
            return Batch { shape, first, loops: LoopNest { axes: Default::default() }, count: 1 };
        }
        let mut sizes = out.sizes.clone();
        sizes[out.ndim() - 2..].fill(1);
        let loops = LoopNest::new(&sizes, &operands.map(|x| (&**x, size_of::<T>())));
        Batch { shape, first, count: loops.steps(0), loops }
    }

    #[inline]
    fn matrix(&self, operand: usize, at: usize) -> Matrix<T> {
        self.first[operand].shifted(match &self.loops.axes[..] {
            [] => 0,
            [only] => only.strides[operand] * at as isize,
            _ => self.loops.offsets(0, at)[operand],
        })
    }
}

impl<T: tiny::Term + Element> Batch<T, 3> {
    #[inline]
    fn matrices(&self, at: usize) -> [Matrix<T>; 3] {
        [self.matrix(0, at), self.matrix(1, at), self.matrix(2, at)]
    }

    /// Makes each row of `out` (`side` 1) or each column (2) a product of its own, with that of the factor at `side`.
    fn split(&mut self, side: usize) {
        let len = if side == 1 { &mut self.shape.m } else { &mut self.shape.n };
        let mut axis = Axis { size: std::mem::replace(len, 1), strides: Default::default() };
        for operand in [0, side] {
            let Matrix { row_stride, col_stride, .. } = self.first[operand];
            axis.strides[operand] = if side == 1 { row_stride } else { col_stride } * size_of::<T>() as isize;
        }
        self.loops.axes.insert(0, axis);
        self.count *= axis.size;
    }

    /// Multiplies by plain loops, if vectors would stay mostly empty.
    fn try_plainly(&mut self, alpha: Scalar, accumulate: bool) -> bool {
        let (Shape { m, n, k }, [c, a, b], is_complex) = (self.shape, self.first, T::DTYPE.is_complex());
        // An empty sum is zero even when `alpha` is not finite.
        let alpha = (k > 0 && !alpha.equals(1.0)).then(|| T::from_scalar(alpha));
        let is_tiny = tiny::suits(self.shape);
        if !is_tiny && [self.count, m, n] == [1; 3] && (is_complex || [a.col_stride, b.row_stride] != [1; 2]) {
            // SAFETY: the vectors lie within snapshots of this shape.
            unsafe {
                let sum = tiny::dot(a, b, k);
                let scaled = alpha.map_or(sum, |alpha| sum.product(alpha));
                c.ptr.write(if accumulate { scaled.sum(*c.ptr) } else { scaled });
            }
            return true;
        }
        match () {
            _ if is_tiny => {}
            _ if n.max(k) <= THIN && m > n && c.col_stride <= c.row_stride && (is_complex || n > 1) => self.split(1),
            _ if m * k <= THIN && n > m && is_complex => self.split(2),
            _ => return false,
        }
        // A run at a time, since finding each matrix would cost more than multiplying it.
        let inner = self.loops.axis(0);
        let steps = [inner.strides[0], inner.strides[1], inner.strides[2]];
        parallel::for_ranges(self.count, tiny::work(self.shape).saturating_mul(self.count), &|mut rest| {
            while !rest.is_empty() {
                let count = rest.len().min(inner.size - rest.start % inner.size);
                // SAFETY: the matrices lie within snapshots of this shape, and operators keep the output apart.
                unsafe { tiny::multiply(self.shape, (alpha, accumulate), self.matrices(rest.start), (count, steps)) };
                rest.start += count;
            }
        });
        true
    }
}

fn of_reals<T: GemmElement + Element>(
    operands: [&Snapshot; 3],
    alpha: Scalar,
    accumulate: bool,
    epilogue: Option<&Epilogue>,
) {
    let mut batch = Batch::<T, 3>::new(operands);
    if !batch.try_plainly(alpha, accumulate) {
        let alpha = T::from_scalar(alpha);
        // SAFETY: the matrices lie within snapshots of this shape, and operators keep the output apart.
        unsafe { gemm_then(batch.shape, batch.count, alpha, accumulate, &|at| batch.matrices(at), epilogue) }
    }
}

fn of_complex<T: GemmElement + PartialEq>(operands: [&Snapshot; 3], alpha: Scalar, accumulate: bool)
where
    Complex<T>: Element,
{
    let mut batch = Batch::<Complex<T>, 3>::new(operands);
    if !batch.try_plainly(alpha, accumulate) {
        let alpha = Complex::from_scalar(alpha);
        // SAFETY: as for reals.
        unsafe { complex::multiply(batch.shape, batch.count, alpha, accumulate, &|at| batch.matrices(at)) }
    }
}
