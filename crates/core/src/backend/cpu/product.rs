//! Brings matrix products of every dtype to the real kernels of `gemm`.

use super::gemm::{GemmElement, Matrix, Shape, gemm, gemm_with_bias};
use crate::dtype::{C128, DType, Element, Scalar, with_element};
use crate::error::Result;
use crate::strided::{LoopNest, Snapshot};

pub fn product(out: &Snapshot, a: &Snapshot, b: &Snapshot, alpha: Scalar, accumulate: bool) -> Result<()> {
    match out.dtype() {
        _ if out.numel() == 0 => {}
        DType::F32 => real::<f32>([out, a, b], [0; 3], alpha.real() as f32, accumulate),
        DType::F64 => real::<f64>([out, a, b], [0; 3], alpha.real(), accumulate),
        DType::I64 | DType::U64 => real([out, a, b], [0; 3], i64::from_scalar(alpha), accumulate),
        DType::C64 => complex::<f32>([out, a, b], C128::from_scalar(alpha), accumulate),
        DType::C128 => complex::<f64>([out, a, b], C128::from_scalar(alpha), accumulate),
        _ => super::narrow_product::product(out, a, b, alpha, accumulate)?,
    }
    Ok(())
}

/// `out = a @ b + bias` in one pass, if those are matrices and a vector that it suits.
pub fn try_product_with_bias(out: &Snapshot, a: &Snapshot, b: &Snapshot, bias: &Snapshot) -> bool {
    let (&[m, k], &[_, n], &[len]) = (a.sizes(), b.sizes(), bias.sizes()) else { return false };
    let suits = len == n && bias.is_contiguous();
    if !suits {
        return false;
    }
    // SAFETY: the operands are snapshots and have these shapes, and operators keep the output apart.
    with_element!(out.dtype(), T: Float => unsafe {
        gemm_with_bias::<T>(Shape { m, n, k }, [out, a, b].map(Matrix::of), bias.ptr().cast())
    })
    .unwrap_or(false)
}

/// Sums real products of the parts, each with the weight that `alpha` and the powers of i give it.
fn complex<T: GemmElement + Element>(operands: [&Snapshot; 3], alpha: C128, accumulate: bool) {
    let mut started = [accumulate; 2];
    for (a_part, b_part) in [(0, 0), (1, 1), (0, 1), (1, 0)] {
        let weight = alpha * [C128::ONE, C128::I, -C128::ONE][a_part + b_part];
        for (out_part, weight) in [weight.re, weight.im].into_iter().enumerate() {
            if weight != 0.0 || alpha == C128::ZERO {
                real::<T>(operands, [out_part, a_part, b_part], weight.cast(), started[out_part]);
                started[out_part] = true;
            }
        }
    }
}

/// `parts` selects the real (0) or imaginary (1) part of each complex operand.
fn real<T: GemmElement + Element>(operands: [&Snapshot; 3], parts: [usize; 3], alpha: T, accumulate: bool) {
    let [out, a, b] = operands;
    let last = |x: &Snapshot, from_end: usize| x.sizes()[x.ndim() - from_end];
    let shape = Shape { m: last(out, 2), n: last(out, 1), k: last(a, 1) };
    assert!([last(a, 2), last(b, 2), last(b, 1)] == [shape.m, shape.k, shape.n]);
    assert!(a.dtype() == out.dtype() && b.dtype() == out.dtype());
    if out.ndim() == 2 && out.dtype() == T::DTYPE {
        let matrices = [Matrix::of(out), Matrix::of(a), Matrix::of(b)];
        // SAFETY: as below.
        return unsafe { gemm(shape, 1, alpha, accumulate, &|_| matrices) };
    }

    let mut batch_sizes = out.sizes.clone();
    batch_sizes[out.ndim() - 2..].fill(1);
    let batches = LoopNest::new(&batch_sizes, &operands.map(|x| (&**x, x.dtype().size())));
    let scale = (out.dtype().size() / size_of::<T>()) as isize;
    let matrices = |batch: usize| {
        let offsets = batches.offsets(0, batch);
        std::array::from_fn(|i| {
            let stride = |from_end: usize| operands[i].strides()[operands[i].ndim() - from_end].wrapping_mul(scale);
            let ptr = operands[i].ptr().wrapping_offset(offsets[i]).cast::<T>().wrapping_add(parts[i]);
            Matrix { ptr, row_stride: stride(2), col_stride: stride(1) }
        })
    };
    // SAFETY: the matrices lie within snapshots of these shapes, and operators keep the output apart.
    unsafe { gemm(shape, batches.steps(0), alpha, accumulate, &matrices) }
}
