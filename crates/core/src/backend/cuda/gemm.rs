//! Matrix products: cuBLAS, and a kernel for integers.

use rtensor_cuda::{Arguments, Gpu, Kernel, Matrices, Product, int};

use super::launch::{WithLoops, address, depth, opaque, step, stored};
use super::map::copy;
use super::matrices::{along, batch, in_place, packed, precision, rearranged, shape, with_shape};
use crate::backend::Source;
use crate::dtype::{C128, DType, Element, Scalar};
use crate::error::Result;
use crate::strided::Snapshot;

/// The side of a block's square of `IntegerProduct`.
const SIDE: usize = 64;
/// Where a batch would take several calls, the factors are copied so that one does: up to this many bytes for each call
/// saved, which take about as long as it, and up to `MOST_COPIED` in all.
const COPIED_PER_CALL: usize = 2 << 20;
const MOST_COPIED: usize = 256 << 20;

pub fn gemm(gpu: &Gpu, out: &Snapshot, a: &Snapshot, b: &Snapshot, alpha: Scalar, accumulate: bool) -> Result<()> {
    let layouts = [in_place(gpu, out)?, in_place(gpu, a)?, in_place(gpu, b)?];
    let ([rows, columns], inner) = (shape(out), shape(a)[1]);
    if out.numel() == 0 || inner == 0 {
        return if accumulate { Ok(()) } else { copy(gpu, out, Source::Number(0.into()), false) };
    } else if !out.dtype().is_inexact() {
        return of_integers(gpu, [out, a, b], i64::from_scalar(alpha), accumulate);
    }
    int(rows.max(columns).max(inner))?;
    let again = |out: &Snapshot, a: &Snapshot, b: &Snapshot| gemm(gpu, out, a, b, alpha, accumulate);
    if out.dtype() == DType::C32 || out.dtype().is_float8() {
        // cuBLAS has no such products.
        let [result, a, b] = [out, a, b].map(|operand| operand.duplicate(out.dtype().computed(), false));
        let result = result?;
        return again(&result, &a?, &b?).and_then(|()| copy(gpu, out, Source::Tensor(&result), false));
    }
    let matrices = match layouts {
        [Some(out), Some(a), Some(b)] => [out, a, b],
        [_, None, _] => return again(out, &rearranged(gpu, a)?, b),
        [_, _, None] => return again(out, a, &rearranged(gpu, b)?),
        [None, ..] => {
            let result = packed(gpu, out, out.sizes())?;
            return again(&result, a, b).and_then(|()| copy(gpu, out, Source::Tensor(&result), false));
        }
    };
    let plan = batch([out, a, b]);
    if plan.axes.len() > 1 {
        let bytes = [plan.steps(0), rows + columns, inner].into_iter().fold(out.dtype().size(), usize::saturating_mul);
        if out.is_contiguous() && bytes <= MOST_COPIED.min(COPIED_PER_CALL.saturating_mul(plan.steps(1) - 1)) {
            let aligned = |factor: &Snapshot| match batch([out, factor]).axes.len() {
                1 => Ok(factor.clone()),
                _ => packed(gpu, factor, &with_shape(out, shape(factor))),
            };
            return again(out, &aligned(a)?, &aligned(b)?);
        }
    }
    let (alpha, count, precision) = (C128::from_scalar(alpha), plan.axis(0).size, precision(out.dtype()));
    let product = Product { precision, rows, columns, inner, count, alpha: [alpha.re, alpha.im], accumulate };
    (0..plan.steps(1)).try_for_each(|position| multiply(gpu, product, along(matrices, &plan, position)))
}

#[inline]
fn multiply(gpu: &Gpu, mut product: Product, mut operands: [Matrices; 3]) -> Result<()> {
    // A row-major result is the column-major product of the transposes, in the other order.
    if operands[0].transposed {
        operands.iter_mut().for_each(|matrices| matrices.transposed ^= true);
        operands.swap(1, 2);
        (product.rows, product.columns) = (product.columns, product.rows);
    }
    // SAFETY: these are matrices of snapshots, and operators keep the output apart.
    Ok(unsafe { gpu.multiply(&product, operands) }?)
}

fn of_integers(gpu: &Gpu, operands @ [out, a, _]: [&Snapshot; 3], alpha: i64, accumulate: bool) -> Result<()> {
    let (plan, [rows, columns], mut arguments) = (batch(operands), shape(out), Arguments::default());
    let ([across, down], depth) = ([columns, rows].map(|size| size.div_ceil(SIDE)), depth(plan.axes.len())?);
    for operand in operands {
        arguments.words([address(gpu, operand)?]).strides([2, 1].map(|back| step(operand, operand.ndim() - back)));
    }
    arguments.sizes([rows, columns, shape(a)[1]]).words([alpha as u64, accumulate.into()]);
    arguments.divisor(across).divisor(down).loops(&plan, depth, 0..3);
    let kernel = Kernel::new("product.cuh", "IntegerProduct").numbers([depth]).types([stored(opaque(out.dtype()))]);
    // SAFETY: the shapes, steps and loops are those of these snapshots.
    Ok(unsafe { gpu.launch(&kernel, across * down * plan.steps(0), &arguments) }?)
}
