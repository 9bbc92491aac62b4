//! The loops that pair up values with their places in a table.

use std::mem::MaybeUninit;

use crate::backend::cpu::gemm::prefetch;
use crate::backend::cpu::grid::{Grid, with_size};
use crate::backend::{CHECKED_DTYPE, Combiner};
use crate::dtype::{Bool, DType, greater, lesser, with_element};
use crate::formula::simd::vectorised;

const ROWS_AHEAD: usize = 4;
/// The rows of a table of this size need no fetching ahead.
const CACHED_BYTES: usize = 256 << 10;
/// Values whose owner is found at a time.
const SIFTED: usize = 512;

/// The looked-up dimension of the table.
#[derive(Clone, Copy)]
pub struct IndexedDim {
    pub size: usize,
    pub stride: isize,
    /// What a negative index is counted from.
    pub wrap: i64,
    /// The first position that this thread may write to, and how many it may.
    pub owned: [usize; 2],
}

impl IndexedDim {
    /// An index out of range is noted and clamped, since another thread may have changed it after any check.
    #[inline(always)]
    fn position(self, index: i64, are_valid: &mut bool) -> usize {
        #[cold]
        #[inline(always)]
        fn rarely() {}
        let position = index.wrapping_add(index >> 63 & self.wrap) as usize;
        if position < self.size {
            return position;
        }
        rarely();
        *are_valid = false;
        self.size - 1
    }

    #[inline(always)]
    fn owns(self, position: usize) -> bool {
        position.wrapping_sub(self.owned[0]) < self.owned[1]
    }
}

/// Pairs up the values of a tile with their places in the table, and tells whether all its indices were in range.
pub type TileLoop = unsafe fn(&[Grid; 3], IndexedDim, width: usize, height: usize) -> bool;

/// The loop for a tile with one index for each row.
///
/// # Safety
/// The grids hold a tile of values, of indices, and of table positions from which `along` is valid.
#[inline(always)]
unsafe fn pair_rows<E: Copy>(
    [values, index, table]: [Grid; 3],
    along: IndexedDim,
    width: usize,
    height: usize,
    visit: impl Fn(*mut E, *mut E),
) -> bool {
    let (size, mut are_valid) = (size_of::<E>() as isize, true);
    let is_cached = along.size.saturating_mul(along.stride.unsigned_abs()) <= CACHED_BYTES;
    for row in 0..height {
        let mut place = |row: usize| {
            // SAFETY: the caller's promise.
            let position = along.position(unsafe { index.at(0, row).ptr.cast::<i64>().read() }, &mut are_valid);
            along.owns(position).then_some(table.at(0, row).shifted(position as isize * along.stride))
        };
        if !is_cached && let Some(ahead) = place((row + ROWS_AHEAD).min(height - 1)) {
            for line in 0..(width * size_of::<E>()).div_ceil(64).min(4) {
                prefetch(ahead.ptr.wrapping_add(64 * line));
            }
        }
        let (values, Some(places)) = (values.at(0, row), place(row)) else { continue };
        let (first_value, first_place) = (values.ptr.cast::<E>(), places.ptr.cast::<E>());
        if values.step == size && places.step == size {
            for column in 0..width {
                visit(first_value.wrapping_add(column), first_place.wrapping_add(column));
            }
        } else if values.step == 0 && places.step == size && width > 1 {
            // SAFETY: the caller's promise. Values that repeat are not a result, so a copy serves.
            let mut value = unsafe { first_value.read_unaligned() };
            for column in 0..width {
                visit(&raw mut value, first_place.wrapping_add(column));
            }
        } else {
            for column in 0..width {
                visit(values.at(column, 0).ptr.cast(), places.at(column, 0).ptr.cast());
            }
        }
    }
    are_valid
}

/// The loop for a tile with an index for each element, all of whose places this thread owns.
///
/// # Safety
/// As for [`pair_rows`].
#[inline(always)]
unsafe fn pair_elements<E>(
    [values, index, table]: [Grid; 3],
    along: IndexedDim,
    width: usize,
    height: usize,
    visit: impl Fn(*mut E, *mut E),
) -> bool {
    let (size, mut are_valid) = (size_of::<E>() as isize, true);
    for row in 0..height {
        let (values, index, table) = (values.at(0, row), index.at(0, row), table.at(0, row));
        // SAFETY: the caller's promise.
        let mut position = |index: *mut i64| along.position(unsafe { index.read() }, &mut are_valid);
        if index.step == 8 && values.step == size && table.step == 0 && along.stride == size {
            for column in 0..width {
                let position = position(index.ptr.cast::<i64>().wrapping_add(column));
                visit(values.ptr.cast::<E>().wrapping_add(column), table.ptr.cast::<E>().wrapping_add(position));
            }
            continue;
        }
        // The processor does not foresee the jumps between the rows of a strip.
        for line in 0..width.div_ceil(8).min(8) {
            prefetch(index.at(8 * line, ROWS_AHEAD).ptr);
            prefetch(values.at(8 * line, ROWS_AHEAD).ptr);
        }
        for column in 0..width {
            let offset = position(index.at(column, 0).ptr.cast()) as isize * along.stride;
            visit(values.at(column, 0).ptr.cast(), table.at(column, 0).shifted(offset).ptr.cast());
        }
    }
    are_valid
}

/// A [`TileLoop`] over elements of type `$E`.
macro_rules! tile_loop {
    ($E:ty, |$value:ident, $place:ident| $body:expr) => {{
        // SAFETY: a tile loop's caller passes valid grids of this element type, so both pointers are valid.
        let run: TileLoop = |&grids, along, width, height| unsafe {
            let visit = |$value: *mut $E, $place: *mut $E| $body;
            if grids[1].step != 0 {
                return pair_elements::<$E>(grids, along, width, height, visit);
            }
            vectorised(
                #[inline(always)]
                move |_| pair_rows::<$E>(grids, along, width, height, visit),
            )
        };
        run
    }};
}

pub fn gathering(dtype: DType) -> TileLoop {
    with_size!(dtype.size(), E => tile_loop!(E, |value, place| value.write_unaligned(place.read_unaligned())))
}

pub fn combining(combiner: Combiner, dtype: DType) -> TileLoop {
    match combiner {
        Combiner::Replace => {
            with_size!(dtype.size(), E => tile_loop!(E, |value, place| place.write_unaligned(value.read_unaligned())))
        }
        Combiner::Add => with_element!(dtype, T: Inexact => tile_loop!(T, |value, place| *place += *value))
            .or(with_element!(dtype, T: Integer =>
                tile_loop!(T, |value, place| *place = (*place).wrapping_add(*value))))
            .or(with_element!(dtype, T: Bool =>
                tile_loop!(T, |value, place| *place = Bool::new((*place).get() | (*value).get()))))
            .expect(CHECKED_DTYPE),
        Combiner::Multiply => with_element!(dtype, T: Inexact => tile_loop!(T, |value, place| *place *= *value))
            .or(with_element!(dtype, T: Integer =>
                tile_loop!(T, |value, place| *place = (*place).wrapping_mul(*value))))
            .or(with_element!(dtype, T: Bool => tile_loop!(T, |value, place| *place = lesser(*place, *value))))
            .expect(CHECKED_DTYPE),
        Combiner::Extreme { largest } => with_element!(dtype, T: Ordered => match largest {
            true => tile_loop!(T, |value, place| *place = greater(*place, *value)),
            false => tile_loop!(T, |value, place| *place = lesser(*place, *value)),
        })
        .expect(CHECKED_DTYPE),
    }
}

/// Scatters those of a vector's values whose places this thread owns. They are packed first, with no branch.
///
/// # Safety
/// As for `run`, with one row, along which the table stands still.
pub unsafe fn run_on_owned(run: TileLoop, [values, index, table]: [Grid; 3], along: IndexedDim, len: usize) {
    let (mut kept, mut positions) = (MaybeUninit::<[u128; SIFTED]>::uninit(), MaybeUninit::<[i64; SIFTED]>::uninit());
    let kept = Grid::packed(kept.as_mut_ptr().cast(), values.dtype, 0);
    let positions = Grid::packed(positions.as_mut_ptr().cast(), DType::I64, 0);
    for start in (0..len).step_by(SIFTED) {
        let mut count = 0;
        // SAFETY: the caller's promise, and no more are kept than were read.
        unsafe {
            with_size!(values.dtype.size(), E => for column in start..len.min(start + SIFTED) {
                let position = along.position(index.at(column, 0).ptr.cast::<i64>().read(), &mut true);
                positions.ptr.cast::<i64>().add(count).write(position as i64);
                kept.ptr.cast::<E>().add(count).write(values.at(column, 0).ptr.cast::<E>().read_unaligned());
                count += usize::from(along.owns(position));
            });
            run(&[kept, positions, table], along, count, 1);
        }
    }
}
