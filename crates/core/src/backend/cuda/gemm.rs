//! Matrix products: cuBLAS, and a kernel for integers.

use rtensor_cuda::{Arguments, Gpu, Kernel, Matrices, Product, Switch, int};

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

/// How a product enters its result.
#[derive(Clone, Copy)]
pub struct Terms {
    pub alpha: Scalar,
    pub accumulate: bool,
    /// What may allow it TF32.
    pub switch: Option<Switch>,
}

impl Terms {
    fn product(self, [out, a, _]: [&Snapshot; 3], count: usize) -> Product {
        let (Terms { accumulate, switch, .. }, alpha, [rows, columns]) =
            (self, C128::from_scalar(self.alpha), shape(out));
        let (precision, inner) = (precision(out.dtype()), shape(a)[1]);
        Product { precision, rows, columns, inner, count, alpha: [alpha.re, alpha.im], accumulate, switch }
    }
}

/// A contiguous row is added as the product is stored. Any other bias is copied in first.
pub fn gemm_with_bias(gpu: &Gpu, operands @ [out, a, b]: [&Snapshot; 3], bias: &Snapshot, terms: Terms) -> Result<()> {
    let is_real = matches!(out.dtype(), DType::F16 | DType::BF16 | DType::F32) && bias.dtype() == out.dtype();
    let is_row = bias.sizes().last() == Some(&bias.numel()) && bias.numel() == shape(out)[1] && bias.is_contiguous();
    let is_single = out.ndim() == 2 && operands.iter().all(|x| x.numel() > 0 && x.numel() < 1 << 31);
    if is_real
        && is_row
        && is_single
        && let [Some(of_out @ Matrices { transposed: true, .. }), Some(of_a), Some(of_b)] =
            [in_place(gpu, out)?, in_place(gpu, a)?, in_place(gpu, b)?]
    {
        let (product, matrices) = column_major(terms.product(operands, 1), [of_out, of_a, of_b]);
        // SAFETY: these are matrices of snapshots, and operators keep the output apart.
        if unsafe { gpu.multiply_and_add(&product, matrices, address(gpu, bias)?) }? {
            return Ok(());
        }
    }
    out.assign(bias).and_then(|()| gemm(gpu, operands, Terms { accumulate: true, ..terms }))
}

pub fn gemm(gpu: &Gpu, [out, a, b]: [&Snapshot; 3], terms @ Terms { alpha, accumulate, .. }: Terms) -> Result<()> {
    let layouts = [in_place(gpu, out)?, in_place(gpu, a)?, in_place(gpu, b)?];
    let ([rows, columns], inner) = (shape(out), shape(a)[1]);
    if out.numel() == 0 || inner == 0 {
        return if accumulate { Ok(()) } else { copy(gpu, out, Source::Number(0.into()), false) };
    } else if !out.dtype().is_inexact() {
        return of_integers(gpu, [out, a, b], i64::from_scalar(alpha), accumulate);
    }
    int(rows.max(columns).max(inner))?;
    let again = |out: &Snapshot, a: &Snapshot, b: &Snapshot| gemm(gpu, [out, a, b], terms);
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
    (0..plan.steps(1)).try_for_each(|position| {
        let (product, operands) =
            column_major(terms.product([out, a, b], plan.axis(0).size), along(matrices, &plan, position));
        // SAFETY: these are matrices of snapshots, and operators keep the output apart.
        Ok(unsafe { gpu.multiply(&product, operands) }?)
    })
}

#[inline]
fn column_major(mut product: Product, mut operands: [Matrices; 3]) -> (Product, [Matrices; 3]) {
    // A row-major result is the column-major product of the transposes, in the other order.
    if operands[0].transposed {
        operands.iter_mut().for_each(|matrices| matrices.transposed ^= true);
        operands.swap(1, 2);
        (product.rows, product.columns) = (product.columns, product.rows);
    }
    (product, operands)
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
