//! Row-major positions from coordinates.

use super::check;
use crate::backend::Source;
use crate::backend::cpu::elements;
use crate::backend::cpu::grid::Grid;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::formula::simd::vectorised;
use crate::geometry::wrap_index;
use crate::parallel;
use crate::strided::Snapshot;

/// Positions that stay in the cache from one coordinate to the next.
const CHUNK: usize = 1024;

/// Extends each position by an index into a dimension of `size`, and tells whether those were all in range.
///
/// # Safety
/// `positions` has room for as many as there are indices, and holds them unless this coordinate `is_first`.
unsafe fn extend(positions: *mut i64, indices: &[i64], size: i64, is_first: bool) -> bool {
    // SAFETY: the caller's promise.
    vectorised(
        #[inline(always)]
        move |_| unsafe {
            let mut signs = 0;
            for i in 0..indices.len() {
                let index = *indices.as_ptr().add(i);
                let at = index.wrapping_add(index >> 63 & size);
                signs |= at | (size - 1).wrapping_sub(at);
                let outer = if is_first { 0 } else { positions.add(i).read().wrapping_mul(size) };
                positions.add(i).write(outer.wrapping_add(at));
            }
            signs >= 0
        },
    )
}

pub fn positions(out: &Snapshot, indices: &[Source], dims: &[(usize, usize)]) -> Result<()> {
    let fits =
        |operand: &Snapshot| operand.dtype() == DType::I64 && operand.is_contiguous() && operand.numel() == out.numel();
    check(fits(out) && indices.len() == dims.len() && indices.iter().all(|index| index.tensor().is_some_and(fits)))?;
    let (to, numel, refusal) = (Grid::flat(out), out.numel(), parking_lot::Mutex::new(None::<Error>));
    parallel::for_ranges(numel.div_ceil(CHUNK), numel.saturating_mul(2 * dims.len()), &|chunks| {
        for start in chunks.map(|chunk| chunk * CHUNK) {
            for (at, (index, &(dim, size))) in indices.iter().filter_map(|index| index.tensor()).zip(dims).enumerate() {
                let indices = &elements::<i64>(index)[start..numel.min(start + CHUNK)];
                // SAFETY: this chunk of `out` is as long as that of each index.
                if !unsafe { extend(to.at(start, 0).ptr.cast(), indices, size as i64, at == 0) }
                    && let Some(error) = indices.iter().find_map(|&index| wrap_index(index, size, dim).err())
                {
                    refusal.lock().get_or_insert(error);
                    return;
                }
            }
        }
    });
    refusal.into_inner().map_or(Ok(()), Err)
}
