//! The maxima of lists of rows, and the products of their rows with another.

use std::hint::select_unpredictable;
use std::slice;

use super::lists::{Lists, matrix};
use crate::backend::cpu::fused::stage::{Stage, write_back};
use crate::backend::cpu::fused::{check_operand, update};
use crate::backend::cpu::gemm::{Matrix, Vector, blocks, lane_total};
use crate::backend::cpu::{CHECKED_DTYPE, elements};
use crate::backend::{Call, Source};
use crate::dtype::{DType, Element, Scalar, with_element};
use crate::error::Result;
use crate::formula::simd::vectorised;
use crate::formula::vmath::Real;
use crate::parallel;

/// The columns that are staged, or summed in their own precision, at a time.
const COLUMNS: usize = 1024;

pub fn maxima(skipped: Option<i64>, call: &Call) -> Result<()> {
    with_element!(call.writes[0].dtype().computed(), T: Float => maxima_in::<T>(skipped, call)).expect(CHECKED_DTYPE)
}

fn maxima_in<T: Real + Element>(skipped: Option<i64>, call: &Call) -> Result<()> {
    let ((out, [count, width]), (table, [rows, _])) = (matrix(call.writes[0])?, matrix(call.read(2))?);
    check_operand(call.read(2), &[rows, width], table.dtype)?;
    let (lists, chosen) = (Lists::new([call.read(0), call.read(1)], count, rows, skipped)?, call.writes.get(1));
    chosen.map_or(Ok(()), |chosen| check_operand(chosen, &[count, width], DType::I64))?;
    let (across, work) = (width.div_ceil(COLUMNS), (lists.len + count).saturating_mul(width + 8));
    parallel::for_ranges(count * across, work, &|tasks| {
        let [mut staged, mut unrounded] = [(); 2].map(|()| Stage::<T>::new(COLUMNS));
        for (list, left) in tasks.map(|task| (task / across, task % across * COLUMNS)) {
            let (len, out) = (COLUMNS.min(width - left), out.at(left, list));
            let tile = unrounded.rows_for(out, len);
            vectorised(
                #[inline(always)]
                // SAFETY: these parts of the fresh results are this task's, and the table has the rows that the lists give.
                |_| unsafe {
                    let (tops, mut is_first) = (slice::from_raw_parts_mut(tile.ptr, len), true);
                    let mut chosen = chosen.map(|chosen| {
                        slice::from_raw_parts_mut(chosen.ptr().cast::<i64>().add(list * width + left), len)
                    });
                    tops.fill(T::zero());
                    chosen.iter_mut().for_each(|chosen| chosen.fill(-1));
                    for position in lists.positions(list) {
                        lists.fetch_ahead(position, table.at(left, 0), len);
                        let Some(row) = lists.row(position) else { continue };
                        let line = slice::from_raw_parts(staged.read_rows(table.at(left, row), 1, len).ptr, len);
                        let wins = |x: T, top: T| is_first | (x > top) | (x.is_nan() & !top.is_nan());
                        if let Some(chosen) = &mut chosen {
                            update(&mut chosen[..len], |own, at| {
                                select_unpredictable(wins(line[at], tops[at]), row as i64, own)
                            });
                        }
                        update(tops, |top, at| select_unpredictable(wins(line[at], top), line[at], top));
                        is_first = false;
                    }
                    write_back(tile, out, 1, len);
                },
            );
        }
    });
    lists.finish()
}

pub fn maxima_backward(call: &Call) -> Result<()> {
    let (out, chosen, grad) = (call.writes[0], call.read(0), call.read(1));
    let ((_, [rows, width]), (_, [count, _])) = (matrix(out)?, matrix(grad)?);
    check_operand(grad, &[count, width], out.dtype())?;
    check_operand(chosen, &[count, width], DType::I64)?;
    out.assign(Source::Number(Scalar::Int(0)))?;
    // Each task has whole cache lines of columns to itself, and adds in the order of the lists.
    with_element!(out.dtype(), T: Float => parallel::for_ranges(width.div_ceil(16), 8 * grad.numel(), &|lines| {
        let (sums, columns) = (Matrix::<T>::of(out), 16 * lines.start..width.min(16 * lines.end));
        for (chosen, grad) in elements::<i64>(chosen).chunks(width).zip(elements::<T>(grad).chunks(width)) {
            for column in columns.clone().filter(|&column| (chosen[column] as usize) < rows) {
                // SAFETY: the row is in range, and the column is this task's.
                unsafe { *sums.at((chosen[column] as usize).min(rows - 1), column) += grad[column] };
            }
        }
    }))
    .expect(CHECKED_DTYPE);
    Ok(())
}

pub fn dots(skipped: Option<i64>, call: &Call) -> Result<()> {
    with_element!(call.writes[0].dtype(), T: Float => with_vector!(T, dots_in[T](skipped, call))).expect(CHECKED_DTYPE)
}

fn dots_in<V: Vector<Element = T>, T: Real + Element>(skipped: Option<i64>, call: &Call) -> Result<()> {
    let ((table, [rows, width]), (factors, [count, _])) = (matrix(call.read(2))?, matrix(call.read(3))?);
    check_operand(call.read(3), &[count, width], factors.dtype)?;
    let (lists, out) = (Lists::new([call.read(0), call.read(1)], count, rows, skipped)?, call.writes[0]);
    check_operand(out, &[lists.len], T::DTYPE)?;
    out.assign(Source::Number(Scalar::Int(0)))?;
    let is_far = lists.are_far(table);
    parallel::for_ranges(count, lists.len.saturating_mul(width / 2 + 16), &|own| {
        let ([mut ours, mut theirs], out) = ([(); 2].map(|()| Stage::<T>::new(COLUMNS)), out.ptr().cast::<T>());
        // SAFETY: the vector is one that the processor has, a list's results are this task's, and the matrices have
        // these rows and columns.
        unsafe {
            V::compiled(
                #[inline(always)]
                || {
                    for list in own {
                        for (left, len) in blocks(width, COLUMNS) {
                            let factor = ours.read_rows(factors.at(left, list), 1, len).ptr;
                            for position in lists.positions(list) {
                                if is_far {
                                    lists.fetch_ahead(position, table.at(left, 0), len);
                                }
                                let Some(row) = lists.row(position) else { continue };
                                let line = theirs.read_rows(table.at(left, row), 1, len).ptr;
                                *out.add(position) = *out.add(position) + dot::<V, T>(factor, line, len);
                            }
                        }
                    }
                },
            )
        }
    });
    lists.finish()
}

/// # Safety
/// Both have `len` elements, and the processor has `V`'s instruction set.
#[inline(always)]
unsafe fn dot<V: Vector<Element = T>, T: Real>(x: *const T, y: *const T, len: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe {
        let (mut even, mut odd, mut at) = (V::splat(T::zero()), V::splat(T::zero()), 0);
        while at + 2 * V::LANES <= len {
            even = V::load(x.add(at)).times_plus(V::load(y.add(at)), even);
            odd = V::load(x.add(at + V::LANES)).times_plus(V::load(y.add(at + V::LANES)), odd);
            at += 2 * V::LANES;
        }
        while at < len {
            let count = V::LANES.min(len - at);
            even = V::load_first(x.add(at), count).times_plus(V::load_first(y.add(at), count), even);
            at += count;
        }
        lane_total(even.plus(odd))
    }
}
