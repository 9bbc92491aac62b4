//! Matrix products in half precision that convert no whole copy of their large operand. Sums are in `float32`.

use super::gemm::{Matrix, Shape, gemm};
#[cfg(target_arch = "x86_64")]
use super::gemm::{gemm_of_pairs, has_paired_products};
use super::grid::Grid;
use super::scratch::Scratch;
#[cfg(target_arch = "x86_64")]
use crate::backend::Source;
use crate::dtype::DType;
use crate::error::Result;
use crate::parallel;
use crate::strided::Snapshot;

/// Up to this many rows, a product is bound by reading `b`.
const FEW_ROWS: usize = 32;
/// The elements of `b` that are converted at a time, and the longest sum for which that is a few columns.
const CONVERTED: usize = 6 << 10;
const MOST_DEPTH: usize = 1 << 14;

/// Fills the `float32` matrix `out` as `gemm` does, unless converting both operands whole is as quick.
pub fn try_product(out: &Snapshot, a: &Snapshot, b: &Snapshot, alpha: f32, accumulate: bool) -> Result<bool> {
    let (&[m, k], &[_, n]) = (a.sizes(), b.sizes()) else { return Ok(false) };
    if k < 32 || k * n < CONVERTED || k > MOST_DEPTH {
        return Ok(false);
    }
    #[cfg(target_arch = "x86_64")]
    if has_paired_products() && suits_pairs(m, b) {
        let is_bf16 = a.dtype() == DType::BF16;
        let (a, b) = (in_pairs(a, 1)?, in_pairs(b, 0)?);
        let operands = [out, &a, &b].map(Matrix::of);
        // SAFETY: both factors are that many pairs deep, and the processor has the instructions.
        unsafe { gemm_of_pairs(Shape { m, n, k: k.div_ceil(2) }, is_bf16, alpha, accumulate, operands) };
        return Ok(true);
    }
    if m > FEW_ROWS || !b.strides.contains(&1) {
        return Ok(false);
    }
    let rows = a.duplicate(DType::F32, false)?;
    // Parts follow the memory of `b`: whole columns if those are contiguous, and otherwise some rows of a wide band.
    let is_by_columns = b.strides[0] == 1;
    let width = if is_by_columns { (CONVERTED / k).max(if m > 4 { 64 } else { 4 }) / 4 * 4 } else { 256 };
    let depth = if is_by_columns { k } else { 2 * CONVERTED / width };
    let source = Grid { ptr: b.ptr(), step: 2 * b.strides[1], pitch: 2 * b.strides[0], dtype: b.dtype() };
    parallel::for_ranges(n.div_ceil(width), k * n * m.div_ceil(4), &|parts| {
        let mut scratch = Scratch::new(width * depth * size_of::<f32>());
        for (column, row) in parts.flat_map(|part| (0..k).step_by(depth).map(move |row| (part * width, row))) {
            let (n, k, source) = (width.min(n - column), depth.min(k - row), source.at(column, row));
            let (source, len, count) = if is_by_columns { (source.transposed(), k, n) } else { (source, n, k) };
            let converted = Matrix::row_major(scratch.ptr(), len);
            let part = if is_by_columns { converted.transposed() } else { converted };
            let operands = [Matrix::of(out).starting_at(0, column), Matrix::of(&rows).starting_at(0, row), part];
            // SAFETY: the part lies within `b` and fits the scratch, and these columns of `out` are this task's.
            unsafe {
                Grid::packed(scratch.ptr(), DType::F32, len).copy_from(source, len, count);
                gemm(Shape { m, n, k }, 1, alpha, accumulate || row > 0, &|_| operands);
            }
        }
    });
    Ok(true)
}

#[cfg(target_arch = "x86_64")]
fn suits_pairs(rows: usize, b: &Snapshot) -> bool {
    match b.dtype() {
        DType::BF16 => rows > FEW_ROWS || is_paired(b, 0),
        _ => rows <= 4 && is_paired(b, 0),
    }
}

#[cfg(target_arch = "x86_64")]
fn is_paired(matrix: &Snapshot, dim: usize) -> bool {
    let is_aligned = matrix.offset.is_multiple_of(2) && matrix.address().is_multiple_of(4);
    matrix.strides[dim] == 1 && matrix.strides[1 - dim] % 2 == 0 && matrix.sizes[dim].is_multiple_of(2) && is_aligned
}

/// A matrix of words, each two neighbours along `dim`: the same memory if that has them side by side. A last
/// element with no neighbour gets a zero.
#[cfg(target_arch = "x86_64")]
fn in_pairs(matrix: &Snapshot, dim: usize) -> Result<Snapshot> {
    let half = |first: i64| matrix.view_as(DType::U16, |layout| layout.slice(dim, Some(first), None, 2));
    let (even, odd) = (half(0)?, half(1)?);
    if is_paired(matrix, dim) {
        return even.view_as(DType::U32, |layout| {
            layout.strides.iter_mut().for_each(|stride| *stride /= 2);
            layout.offset /= 2;
            Ok(())
        });
    }
    let words = even.new_empty(even.sizes(), DType::U32)?;
    let join = crate::formula::Kernel::new::<f32, _, _, _>(|_, (low, high): (u16, u16)| {
        u32::from(low) | u32::from(high) << 16
    });
    let whole = Some(odd.sizes[dim] as i64);
    let cut = |x: &Snapshot, start, end| x.view_as(x.dtype(), |layout| layout.slice(dim, start, end, 1));
    super::map::map(join, 1, &cut(&words, None, whole)?, &[&cut(&even, None, whole)?, &odd].map(Source::Tensor));
    if odd.sizes[dim] < even.sizes[dim] {
        cut(&words, whole, None)?.assign(&cut(&even, whole, None)?)?;
    }
    Ok(words)
}
