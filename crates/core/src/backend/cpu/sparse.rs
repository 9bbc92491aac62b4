//! A sparse matrix by a dense one.

use std::ops::AddAssign;

use super::{CHECKED_DTYPE, elements};
use crate::backend::SparseRows;
use crate::dtype::{C64, C128, DType, Element};
use crate::formula::kernel::tuned_for;
use crate::parallel;
use crate::strided::Snapshot;

/// Columns whose sums stay in registers.
const WIDTH: usize = 64;
/// Terms are added in their own precision this many at a time, and those sums in the widest.
const RUN: usize = 128;

pub fn spmm(out: &Snapshot, rows: SparseRows, table: &Snapshot) {
    match out.dtype() {
        DType::F32 => combine::<f32, f64>(out, rows, table, |total, x, y| *total += x * y),
        DType::F64 => combine::<f64, f64>(out, rows, table, |total, x, y| *total += x * y),
        DType::C64 => combine::<C64, C128>(out, rows, table, |total, x, y| *total += x * y),
        DType::C128 => combine::<C128, C128>(out, rows, table, |total, x, y| *total += x * y),
        DType::I64 => {
            combine::<i64, i64>(out, rows, table, |total, x, y| *total = total.wrapping_add(x.wrapping_mul(y)))
        }
        _ => unreachable!("{CHECKED_DTYPE}"),
    }
}

fn combine<T: Element + Default, Wide: Element + Default + AddAssign>(
    out: &Snapshot,
    SparseRows { starts, columns, weights }: SparseRows,
    table: &Snapshot,
    add_product: impl Fn(&mut T, T, T) + Copy + Sync,
) {
    let (&[height, width], last) = (out.sizes(), table.sizes()[0] - 1) else { unreachable!("a matrix") };
    let (starts, columns, weights, table) =
        (elements::<i64>(starts), elements::<i64>(columns), elements(weights), elements(table));
    let work = (weights.len() + height).saturating_mul(width / 4 + 4);
    parallel::for_ranges(height, work, &|rows| {
        tuned_for::<T, _>(
            #[inline(always)]
            |_| {
                for (row, left) in rows.flat_map(|row| (0..width).step_by(WIDTH).map(move |left| (row, left))) {
                    let end = (starts[row + 1] as usize).min(weights.len());
                    let (start, count) = ((starts[row] as usize).min(end), WIDTH.min(width - left));
                    // Integers wrap, so one run serves however long.
                    let run = if T::DTYPE == DType::I64 { usize::MAX } else { RUN };
                    let line = |column: i64| &table[(column as usize).min(last) * width + left..][..count];
                    let mut sums = [T::default(); WIDTH];
                    let mut totals = (end - start > run).then(|| [Wide::default(); WIDTH]);
                    for (columns, weights) in columns[start..end].chunks(run).zip(weights[start..end].chunks(run)) {
                        sums = weighted_sum(columns, weights, line, add_product);
                        for (total, sum) in totals.iter_mut().flatten().zip(&mut sums) {
                            *total += sum.cast();
                            *sum = total.cast();
                        }
                    }
                    // SAFETY: this part of the fresh, contiguous output is this task's alone.
                    unsafe {
                        out.ptr().cast::<T>().add(row * width + left).copy_from_nonoverlapping(sums.as_ptr(), count)
                    };
                }
            },
        )
    });
}

#[inline(always)]
fn weighted_sum<'a, T: Element + Default>(
    columns: &[i64],
    weights: &[T],
    line: impl Fn(i64) -> &'a [T],
    add_product: impl Fn(&mut T, T, T),
) -> [T; WIDTH] {
    let mut sums = [T::default(); WIDTH];
    // The whole tile has a loop of its own, so that its sums need never be in memory.
    if line(0).len() == WIDTH {
        let mut whole = sums;
        for (&column, &weight) in columns.iter().zip(weights) {
            let line = &line(column)[..WIDTH];
            (0..WIDTH).for_each(|i| add_product(&mut whole[i], weight, line[i]));
        }
        return whole;
    }
    // So has a product with a vector.
    if line(0).len() == 1 {
        let mut sum = T::default();
        for (at, &column) in columns.iter().enumerate() {
            add_product(&mut sum, weights[at], line(column)[0]);
        }
        sums[0] = sum;
        return sums;
    }
    for (&column, &weight) in columns.iter().zip(weights) {
        sums.iter_mut().zip(line(column)).for_each(|(sum, &x)| add_product(sum, weight, x));
    }
    sums
}
