//! Products that read half precision as it lies, in pairs of values which are neighbours in the sum.

use super::{FEW_ROWS, Stage};
use crate::backend::Source;
use crate::backend::cpu::gemm::{Matrix, Shape, gemm_of_pairs, has_paired_products};
use crate::backend::cpu::map::map;
use crate::dtype::DType;
use crate::error::Result;
use crate::formula::Kernel;
use crate::formula::simd::Level;
use crate::geometry::Geometry;
use crate::strided::Snapshot;

pub fn suits(rows: usize, b: &Snapshot) -> bool {
    match b.dtype() {
        DType::BF16 if has_paired_products() => rows > FEW_ROWS || is_paired(b, 0),
        _ => (cfg!(target_arch = "aarch64") || Level::current() > Level::Baseline) && rows <= 4 && is_paired(b, 0),
    }
}

/// The bytes that an element takes in a stage, for a factor that is summed along `dim`.
pub fn staged_size(factor: &Snapshot, dim: usize) -> usize {
    if is_paired(factor, dim) { 0 } else { factor.dtype().size() }
}

/// Fills the `float32` matrix `out` as `gemm` does, from blocks of factors that [`suits`] accepted.
pub fn multiply(out: &Snapshot, factors: [(&Snapshot, &mut Stage); 2], alpha: f32, accumulate: bool) -> Result<()> {
    let [(a, of_a), (b, of_b)] = factors;
    let is_bf16 = a.dtype() == DType::BF16;
    let (a, b) = (in_pairs(a, 1, of_a)?, in_pairs(b, 0, of_b)?);
    let shape = Shape { m: a.sizes[0], n: b.sizes[1], k: a.sizes[1] };
    // SAFETY: both factors are that many pairs deep, and the processor has the instructions.
    unsafe { gemm_of_pairs(shape, is_bf16, alpha, accumulate, [out, &a, &b].map(Matrix::of)) };
    Ok(())
}

fn is_paired(matrix: &Snapshot, dim: usize) -> bool {
    let is_aligned = matrix.offset.is_multiple_of(2) && matrix.address().is_multiple_of(4);
    let has_whole_lines = matrix.sizes[1 - dim] == 1 || matrix.strides[1 - dim] % 2 == 0;
    matrix.strides[dim] == 1 && has_whole_lines && matrix.sizes[dim].is_multiple_of(2) && is_aligned
}

/// A matrix of words, each two neighbours along `dim`: the same memory if that has them side by side. A last
/// element with no neighbour gets a zero.
fn in_pairs(matrix: &Snapshot, dim: usize, stage: &mut Stage) -> Result<Snapshot> {
    let half = |first: i64| matrix.view_as(DType::U16, |layout| layout.slice(dim, Some(first), None, 2));
    let (even, odd) = (half(0)?, half(1)?);
    if is_paired(matrix, dim) {
        return even.view_as(DType::U32, |layout| {
            layout.strides.iter_mut().for_each(|stride| *stride /= 2);
            layout.offset /= 2;
            Ok(())
        });
    }
    let words = stage.room(Geometry::contiguous(even.sizes())?, DType::U32)?;
    let join = Kernel::new::<f32, _, _, _>(|_, (low, high): (u16, u16)| u32::from(low) | u32::from(high) << 16);
    let whole = Some(odd.sizes[dim] as i64);
    let cut = |x: &Snapshot, start, end| x.view_as(x.dtype(), |layout| layout.slice(dim, start, end, 1));
    map(join, 1, &cut(&words, None, whole)?, &[&cut(&even, None, whole)?, &odd].map(Source::Tensor));
    if odd.sizes[dim] < even.sizes[dim] {
        cut(&words, whole, None)?.assign(&cut(&even, whole, None)?)?;
    }
    Ok(words)
}
