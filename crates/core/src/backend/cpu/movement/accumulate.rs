//! Adding to elements that may share addresses, as those of overlapping windows do.

use std::ops::AddAssign;

use super::{Walk, check};
use crate::backend::CHECKED_DTYPE;
use crate::backend::cpu::grid::Grid;
use crate::dtype::{DType, with_element};
use crate::error::Result;
use crate::formula::simd::vectorised;
use crate::parallel::{self, PARALLEL_WORK};
use crate::strided::{LoopNest, Snapshot};

/// The most parts for threads. The order of each sum depends on how the work is cut, so the thread count must not.
const PARTS: usize = 32;

pub fn takes(dtype: DType) -> bool {
    dtype.is_inexact() && dtype == dtype.computed()
}

/// # Safety
/// Both grids hold `height` rows of `width` elements of `T`.
unsafe fn add_rectangle<T: Copy + AddAssign>(to: Grid, from: Grid, width: usize, height: usize) {
    if to.has_contiguous_rows(width) && from.has_contiguous_rows(width) {
        // SAFETY: every address is that of an element of the rectangle.
        return vectorised(
            #[inline(always)]
            move |_| unsafe {
                for row in 0..height {
                    let (to, from) = (to.at(0, row).ptr.cast::<T>(), from.at(0, row).ptr.cast::<T>());
                    for column in 0..width {
                        *to.add(column) += *from.add(column);
                    }
                }
            },
        );
    }
    for row in 0..height {
        for column in 0..width {
            // SAFETY: as above.
            unsafe { *to.at(column, row).ptr.cast::<T>() += *from.at(column, row).ptr.cast::<T>() }
        }
    }
}

/// A dimension whose slices share no address, since each step passes all that the others reach.
fn separating_dim(total: &Snapshot) -> Option<usize> {
    let stride = |dim: usize| total.strides[dim].unsigned_abs();
    let dims = (0..total.ndim()).filter(|&dim| total.sizes[dim] > 1);
    let outermost = dims.clone().max_by_key(|&dim| stride(dim))?;
    let reach: usize = dims.filter(|&dim| dim != outermost).map(|dim| stride(dim) * (total.sizes[dim] - 1)).sum();
    (stride(outermost) > reach).then_some(outermost)
}

pub fn accumulate(total: &Snapshot, values: &Snapshot) -> Result<()> {
    let (dtype, numel) = (total.dtype(), total.numel());
    check(total.sizes() == values.sizes() && dtype == values.dtype())?;
    if numel == 0 {
        return Ok(());
    }
    let add: unsafe fn(Grid, Grid, usize, usize) =
        with_element!(dtype, T: Inexact => add_rectangle::<T> as _).expect(CHECKED_DTYPE);
    let add_part = |total: &Snapshot, values: &Snapshot| {
        let plan = LoopNest::new(total.sizes(), &[(values, dtype.size()), (total, dtype.size())]);
        let walk = Walk::new(&plan).along_longer_side();
        let (from, to) = (walk.grid(0, values.ptr(), dtype), walk.grid(1, total.ptr(), dtype));
        // SAFETY: the walk was planned from the operands.
        walk.for_each(0..walk.count(), &mut |at, width, height| unsafe {
            add(to.shifted(at[1]), from.shifted(at[0]), width, height)
        })
    };
    match (numel >= PARALLEL_WORK).then(|| separating_dim(total)).flatten() {
        Some(dim) => {
            let size = total.sizes[dim];
            let step = size.div_ceil(PARTS.min(2 * numel / PARALLEL_WORK));
            parallel::run(size.div_ceil(step), numel, &|i| {
                let part = |operand: &Snapshot| {
                    operand.narrowed(dim, i * step..size.min((i + 1) * step)).expect("a part lies within its operand")
                };
                add_part(&part(total), &part(values))
            });
        }
        None => parallel::run(1, numel, &|_| add_part(total, values)),
    }
    Ok(())
}
