//! A few rows by a large half-precision matrix, which is read once and widened in each core's cache.

use crate::backend::cpu::gemm::{Matrix, Shape, gemm};
use crate::backend::cpu::grid::Grid;
use crate::backend::cpu::scratch::Scratch;
use crate::dtype::DType;
use crate::parallel;
use crate::strided::Snapshot;

/// The elements of `b` that are converted at a time, where that is a few columns or more.
pub const PART: usize = 6 << 10;

/// Fills `out` as `gemm` does. It and `rows` are `float32` matrices, and no size is 0.
pub fn multiply(out: &Snapshot, rows: &Snapshot, b: &Snapshot, alpha: f32, accumulate: bool) {
    let (m, k, n) = (rows.sizes[0], b.sizes[0], b.sizes[1]);
    assert!(out.sizes() == [m, n] && rows.sizes() == [m, k] && [out.dtype(), rows.dtype()] == [DType::F32; 2]);
    // Parts follow the memory of `b`: long columns if those are contiguous, and otherwise some rows of a wide band.
    let is_by_columns = b.strides[0] == 1;
    let (width, depth) = match is_by_columns {
        true if m > 4 => ((PART / k).max(if k > 2048 { 32 } else { 64 }) / 4 * 4, k.min(4096)),
        true => ((PART / k).max(4) / 4 * 4, k.min(8192)),
        false => (256, 2 * PART / 256),
    };
    let source = Grid { ptr: b.ptr(), step: 2 * b.strides[1], pitch: 2 * b.strides[0], dtype: b.dtype() };
    parallel::for_ranges(n.div_ceil(width), k * n * m.div_ceil(4), &|parts| {
        let mut scratch = Scratch::new(width * depth * size_of::<f32>());
        for (column, row) in parts.flat_map(|part| (0..k).step_by(depth).map(move |row| (part * width, row))) {
            let (n, k, source) = (width.min(n - column), depth.min(k - row), source.at(column, row));
            let (source, len, count) = if is_by_columns { (source.transposed(), k, n) } else { (source, n, k) };
            let converted = Matrix::row_major(scratch.ptr(), len);
            let part = if is_by_columns { converted.transposed() } else { converted };
            let operands = [Matrix::of(out).starting_at(0, column), Matrix::of(rows).starting_at(0, row), part];
            // SAFETY: the part lies within `b` and fits the scratch, and these columns of `out` are this task's.
            unsafe {
                Grid::packed(scratch.ptr(), DType::F32, len).copy_from(source, len, count);
                gemm(Shape { m, n, k }, 1, alpha, accumulate || row > 0, &|_| operands);
            }
        }
    });
}
