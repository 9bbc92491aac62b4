//! Combining slices of a narrow dtype. Those for one place are taken together, so that no wide table is needed.

use super::check;
use crate::backend::cpu::grid::Grid;
use crate::backend::cpu::indexed::tiles::{self, combining};
use crate::backend::cpu::scratch::{Scratch, list_of};
use crate::backend::{Combiner, IndexedDim};
use crate::dtype::{DType, bf16};
use crate::error::Result;
use crate::formula::simd::vectorised;
use crate::formula::{round_to_bf16, widen_bf16};
use crate::geometry::Geometry;
use crate::parallel;
use crate::strided::Snapshot;

/// Shorter rows do not repay sorting the index.
const LEAST_ROW: usize = 32;
/// Elements of a row that are widened at a time.
const WIDENED: usize = 2048;
/// This many rows can be read side by side.
const FEW_ROWS: usize = 8;

/// Adds a few rows of `bfloat16` to one in registers, in whole blocks, and tells how many columns those cover.
///
/// # Safety
/// `place`, and each row of `from` that `group` names, is `width` contiguous elements.
unsafe fn add_in_registers(place: Grid, from: Grid, group: &[(i64, usize)], width: usize) -> usize {
    const BLOCK: usize = 32;
    // SAFETY: the caller's promise.
    vectorised(
        #[inline(always)]
        move |_| unsafe {
            for block in 0..width / BLOCK {
                let (place, mut sums) = (place.ptr.cast::<bf16>().add(block * BLOCK), [0f32; BLOCK]);
                for (i, sum) in sums.iter_mut().enumerate() {
                    *sum = widen_bf16(place.add(i).read());
                }
                for &(_, j) in group {
                    let row = from.at(0, j).ptr.cast::<bf16>().add(block * BLOCK);
                    for (i, sum) in sums.iter_mut().enumerate() {
                        *sum += widen_bf16(row.add(i).read());
                    }
                }
                for (i, &sum) in sums.iter().enumerate() {
                    place.add(i).write(round_to_bf16(sum));
                }
            }
        },
    );
    width / BLOCK * BLOCK
}

/// The dimensions before `dim` as one, `dim`, and those after it as one, if the strides allow that.
fn around(operand: &Snapshot, dim: usize) -> Option<Geometry> {
    let (outer, [len, inner @ ..]) = operand.sizes().split_at_checked(dim)? else { return None };
    operand.reshaped(&[outer.iter().product(), *len, inner.iter().product()])
}

pub fn fit(table: &Snapshot, index: &Snapshot, values: &Snapshot, dim: usize) -> bool {
    let is_slice = |at: usize| match at == dim {
        true => index.sizes[at] == values.sizes[at],
        false => table.sizes[at] == values.sizes[at] && (index.sizes[at] == 1 || index.strides[at] == 0),
    };
    [table.ndim(), index.ndim()] == [values.ndim(); 2]
        && (table.dtype(), index.dtype()) == (values.dtype(), DType::I64)
        && (0..values.ndim()).all(is_slice)
        && values.numel() > 0
        && index.numel() > 0
        && around(values, dim).is_some_and(|layout| layout.sizes[2] >= LEAST_ROW)
        && around(table, dim).is_some()
        && !table.may_overlap_itself()
}

pub fn combine(table: &Snapshot, index: &Snapshot, values: &Snapshot, along: IndexedDim, how: Combiner) -> Result<()> {
    check(fit(table, index, values, along.dim))?;
    let layouts = [table, values].map(|operand| around(operand, along.dim).expect("they fit"));
    let (size, count, len) = (layouts[0].sizes[1] as i64, layouts[1].sizes[1], layouts[1].sizes[2]);
    // SAFETY: the index has `count` elements along its dimension.
    let read = |j: usize| unsafe { index.ptr().cast::<i64>().offset(j as isize * index.strides[along.dim]).read() };
    let mut order = list_of((0..count).map(|j| (read(j), j)));
    for (place, _) in &mut order {
        if *place >= size || *place < if along.allow_negative { -size } else { 0 } {
            return Err(along.refusal(*place, table));
        }
        *place += *place >> 63 & size;
    }
    order.sort_unstable();
    let groups = list_of(order.chunk_by(|a, b| a.0 == b.0));

    let (dtype, wide) = (table.dtype(), table.dtype().computed());
    let bytes = |operand: usize, dim: usize| layouts[operand].strides[dim].wrapping_mul(dtype.size() as isize);
    let grid = |i: usize, operand: &Snapshot| Grid { ptr: operand.ptr(), step: bytes(i, 2), pitch: bytes(i, 1), dtype };
    let (to, from, run) = (grid(0, table), grid(1, values), combining(how, wide));
    let (pieces, only_place) =
        (len.div_ceil(WIDENED), tiles::IndexedDim { size: 1, stride: 0, wrap: 0, owned: [0, 1] });
    let fits_registers = (dtype, to.step, from.step) == (DType::BF16, 2, 2) && how == Combiner::Add;
    parallel::for_ranges(layouts[0].sizes[0] * groups.len() * pieces, values.numel().saturating_mul(4), &|tasks| {
        let (mut scratch, mut zero) = (Scratch::new(2 * WIDENED * wide.size()), 0i64);
        let total = Grid::packed(scratch.ptr(), wide, WIDENED);
        let index = Grid { ptr: (&raw mut zero).cast(), step: 0, pitch: 0, dtype: DType::I64 };
        for task in tasks {
            let (column, group, outer) =
                (task % pieces * WIDENED, groups[task / pieces % groups.len()], task / pieces / groups.len());
            let (width, addend) = (WIDENED.min(len - column), total.at(0, 1));
            let place = to.shifted(outer as isize * bytes(0, 0)).at(column, group[0].0 as usize);
            let from = from.shifted(outer as isize * bytes(1, 0)).at(column, 0);
            // SAFETY: the place was checked, each part of a row belongs to one task, and the scratch holds two.
            unsafe {
                let done = if fits_registers && group.len() <= FEW_ROWS {
                    add_in_registers(place, from, group, width)
                } else {
                    0
                };
                let (place, width) = (place.at(done, 0), width - done);
                if width > 0 {
                    total.copy_from(place, width, 1);
                    for &(_, j) in group {
                        addend.copy_from(from.at(done, j), width, 1);
                        run(&[addend, index, total], only_place, width, 1);
                    }
                    place.copy_from(total, width, 1);
                }
            }
        }
    });
    Ok(())
}
