//! The choices of some elements of a vector.

use super::check;
use crate::backend::cpu::grid::{Grid, with_size};
use crate::backend::cpu::scratch::list_of;
use crate::error::Result;
use crate::parallel;
use crate::strided::Snapshot;

/// # Safety
/// `to` holds `rows` rows of `width` elements, and `from` has `len`, which are enough for one choice.
unsafe fn write_choices<E: Copy>(to: Grid, [rows, width]: [usize; 2], from: Grid, len: usize, gap: usize) {
    let (mut chosen, mut to) = (list_of((0..width).map(|place| place * gap)), to.ptr.cast::<E>());
    for _ in 0..rows {
        for &position in &chosen {
            // SAFETY: the caller's promise, and no position passes the last.
            unsafe {
                to.write_unaligned(from.at(position, 0).ptr.cast::<E>().read_unaligned());
                to = to.add(1);
            }
        }
        // The last place that can move on and leave enough for those after it, which then follow closely.
        let mut place = width - 1;
        while chosen[place] + 1 + (width - 1 - place) * gap >= len {
            if place == 0 {
                return;
            }
            place -= 1;
        }
        chosen[place] += 1;
        for later in place + 1..width {
            chosen[later] = chosen[later - 1] + gap;
        }
    }
}

pub fn combinations(out: &Snapshot, values: &Snapshot, with_replacement: bool) -> Result<()> {
    let (gap, dtype) = (usize::from(!with_replacement), out.dtype());
    let (&[rows, width], &[len]) = (out.sizes(), values.sizes()) else { return check(false) };
    check(out.is_contiguous() && values.dtype() == dtype && width > 0 && (width - 1) * gap < len)?;
    let step = values.strides[0].wrapping_mul(dtype.size() as isize);
    let (to, from) = (Grid::flat(out), Grid { step, ..Grid::flat(values) });
    parallel::run(1, out.numel(), &|_| {
        // SAFETY: the operands have just been checked.
        with_size!(dtype.size(), E => unsafe { write_choices::<E>(to, [rows, width], from, len, gap) })
    });
    Ok(())
}
