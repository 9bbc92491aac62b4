//! Gather and scatter.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::CHECKED_DTYPE;
use super::gemm::prefetch;
use super::grid::{Grid, with_size};
use super::movement::Walk;
use crate::backend::{BadIndex, Combiner, Lookup};
use crate::dtype::{Bool, DType, greater, lesser, with_element};
use crate::formula::simd::vectorised;
use crate::geometry::{Dims, Geometry};
use crate::parallel;
use crate::strided::{LoopNest, Snapshot};

/// One element reached through an index, in additions.
const COST: usize = 4;
const ROWS_AHEAD: usize = 4;
/// Single elements are picked from a strip of the table at a time, which stays in the second-level cache.
const STRIP_BYTES: usize = 256 << 10;
const LEAST_STRIP_WIDTH: usize = 32;
const STRIP_HEIGHT: usize = 8192;
/// Threads that split rows of these lengths would each fetch all of the memory, so they share out whole ones.
const SHORT_ROWS: Range<usize> = 32..256;

/// The looked-up dimension of the table.
#[derive(Clone, Copy)]
struct IndexedDim {
    size: usize,
    stride: isize,
    /// What a negative index is counted from.
    wrap: i64,
    /// The first position that this thread may write whole rows to, and how many it may.
    owned: [usize; 2],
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
}

/// Pairs up the values of a tile with their places in the table, and tells whether all its indices were in range.
type TileLoop = unsafe fn(&[Grid; 3], IndexedDim, width: usize, height: usize) -> bool;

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
    for row in 0..height {
        let mut place = |row: usize| {
            // SAFETY: the caller's promise.
            let position = along.position(unsafe { index.at(0, row).ptr.cast::<i64>().read() }, &mut are_valid);
            let is_owned = position.wrapping_sub(along.owned[0]) < along.owned[1];
            is_owned.then_some(table.at(0, row).shifted(position as isize * along.stride))
        };
        if let Some(ahead) = place((row + ROWS_AHEAD).min(height - 1)) {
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

/// The loop for a tile with an index for each element.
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

/// The operands of a gather or a scatter, which has elements, and the loop that moves them.
#[derive(Clone, Copy)]
struct Pairing<'a> {
    run: TileLoop,
    values: &'a Snapshot,
    table: &'a Snapshot,
    lookup: Lookup<'a>,
}

impl Pairing<'_> {
    /// Cuts loops over the values, the index and the table into tiles.
    fn tiles(self, plan: &LoopNest) -> Walk {
        let (size, places, row) = (self.table.dtype().size(), self.table.sizes[self.lookup.dim], plan.axis(0));
        let moves_rows = row.strides[1] == 0 && row.strides[2].unsigned_abs() < 64;
        let width = STRIP_BYTES / places.saturating_mul(size);
        match plan.axes.iter().position(|axis| axis.strides[2] == 0) {
            Some(down @ 1..) if !moves_rows && width > 2 && row.size >= 2 * width.max(LEAST_STRIP_WIDTH) => {
                Walk::with_sides(plan, down, width.next_multiple_of(LEAST_STRIP_WIDTH), STRIP_HEIGHT)
            }
            _ => Walk::new(plan).along_longer_side(),
        }
    }

    /// Runs the loop over the part of the table that `part` selects along one dimension, and tells whether all the
    /// indices were in range. That may be the looked-up dimension only if whole rows move, which are not very short.
    fn run(self, part: Option<(usize, Range<usize>)>, work: usize) -> bool {
        let Pairing { run, values, table, lookup } = self;
        let size = table.sizes[lookup.dim];
        let mut along = IndexedDim {
            size,
            stride: table.strides[lookup.dim].wrapping_mul(table.dtype().size() as isize),
            wrap: if lookup.allow_negative || lookup.is_trusted { size as i64 } else { 0 },
            owned: [0, size],
        };
        let operands = [values, lookup.index, table];
        let mut layouts: [Geometry; 3] = operands.map(|operand| Geometry { offset: 0, ..Geometry::clone(operand) });
        layouts[2].sizes[lookup.dim] = 1;
        match part {
            Some((dim, range)) if dim == lookup.dim => along.owned = [range.start, range.len()],
            Some((dim, range)) => layouts
                .iter_mut()
                .filter(|layout| layout.sizes[dim] != 1)
                .for_each(|layout| layout.narrow(dim, range.start, range.len())),
            None => {}
        }
        let plan = LoopNest::new(layouts[0].sizes(), &[0, 1, 2].map(|i| (&layouts[i], operands[i].dtype().size())));
        let (walk, are_valid) = (self.tiles(&plan), AtomicBool::new(true));
        let grids = [0, 1, 2].map(|i| {
            let (ptr, dtype) = (operands[i].ptr(), operands[i].dtype());
            walk.grid(i, ptr.wrapping_add(layouts[i].offset * dtype.size()), dtype)
        });
        assert!(along.owned[1] == size || grids[1].step == 0);
        parallel::for_ranges(walk.count(), work, &|tiles| {
            walk.for_each(tiles, &mut |at, width, height| {
                let tile = [grids[0].shifted(at[0]), grids[1].shifted(at[1]), grids[2].shifted(at[2])];
                // SAFETY: the walk was planned from the snapshots, with the table held at the start of `dim`.
                if !unsafe { run(&tile, along, width, height) } {
                    are_valid.store(false, Relaxed);
                }
            })
        });
        are_valid.into_inner()
    }
}

/// Finds an index that is out of range for a dimension of `size`.
fn check(Lookup { index, allow_negative, is_trusted, .. }: Lookup, size: usize) -> Result<(), BadIndex> {
    if index.numel() == 0 || is_trusted && size > 0 {
        return Ok(());
    }
    let (first, last) = (if allow_negative { -(size as i64) } else { 0 }, size as i64 - 1);
    let sizes: Dims =
        index.sizes.iter().zip(&index.strides).map(|(&n, &stride)| if stride == 0 { 1 } else { n }).collect();
    let walk = Walk::new(&LoopNest::new(&sizes, &[(index, size_of::<i64>())])).along_longer_side();
    let (grid, bad) = (walk.grid(0, index.ptr(), DType::I64), OnceLock::new());
    parallel::for_ranges(walk.count(), sizes.iter().product(), &|tiles| {
        walk.for_each(tiles, &mut |at, width, height| {
            for row in (0..height).map(|row| grid.shifted(at[0]).at(0, row)) {
                let are_valid = row.step == 8
                    && vectorised(
                        #[inline(always)]
                        move |_| {
                            // An index's distance from one of the two ends is negative just if it is out of range.
                            let mut signs = 0;
                            for column in 0..width {
                                // SAFETY: the walk was planned from the snapshot of the index.
                                let index = unsafe { row.ptr.cast::<i64>().add(column).read() };
                                signs |= index.wrapping_sub(first) | last.wrapping_sub(index);
                            }
                            signs >= 0
                        },
                    );
                // SAFETY: as above.
                let read = |column: usize| unsafe { row.at(column, 0).ptr.cast::<i64>().read() };
                if !are_valid && let Some(index) = (0..width).map(read).find(|index| !(first..=last).contains(index)) {
                    bad.get_or_init(|| BadIndex(index));
                }
            }
        })
    });
    bad.into_inner().map_or(Ok(()), Err)
}

/// The result is fresh, so the indices are checked as they are used.
pub fn gather(out: &Snapshot, table: &Snapshot, lookup: Lookup) -> Result<(), BadIndex> {
    assert!(lookup.index.dtype() == DType::I64);
    let size = table.sizes[lookup.dim];
    let run = with_size!(out.dtype().size(), E =>
        tile_loop!(E, |value, place| value.write_unaligned(place.read_unaligned())));
    let pairing = Pairing { run, values: out, table, lookup };
    if out.numel() > 0 && size > 0 && pairing.run(None, out.numel().saturating_mul(COST)) {
        return Ok(());
    }
    check(lookup, size)
}

fn combining(combiner: Combiner, dtype: DType) -> TileLoop {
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

pub fn scatter(table: &Snapshot, lookup: Lookup, values: &Snapshot, combiner: Combiner) -> Result<(), BadIndex> {
    assert!(lookup.index.dtype() == DType::I64);
    check(lookup, table.sizes[lookup.dim])?;
    if values.numel() == 0 || table.numel() == 0 {
        return Ok(());
    }
    let pairing = Pairing { run: combining(combiner, table.dtype()), values, table, lookup };
    let work = values.numel().saturating_mul(COST);
    // Threads keep to their own parts of the table, so that each place sees its values in order. They stay whole
    // cache lines apart along a contiguous dimension.
    let grain = |dim: usize| if table.strides[dim] == 1 { 128 / table.dtype().size() } else { 1 };
    let moves_rows = || {
        let has_one_index = lookup.index.sizes[1] == 1 || lookup.index.strides[1] == 0;
        lookup.dim == 0 && has_one_index && values.is_contiguous() && table.is_contiguous()
    };
    let split = match *values.sizes() {
        _ if work < parallel::PARALLEL_WORK || table.may_overlap_itself() => None,
        [_, len] if len < SHORT_ROWS.end && moves_rows() => SHORT_ROWS.contains(&len).then_some((0, table.sizes[0])),
        _ => {
            let others = values.sizes().iter().copied().enumerate().filter(|&(dim, _)| dim != lookup.dim);
            others.max_by_key(|&(dim, size)| size / grain(dim))
        }
    };
    match split {
        Some((dim, size)) => {
            let step = size.div_ceil(parallel::num_threads()).next_multiple_of(grain(dim));
            parallel::run(size.div_ceil(step), work, &|i| {
                pairing.run(Some((dim, i * step..size.min((i + 1) * step))), 0);
            });
        }
        None => parallel::run(1, work, &|_| {
            pairing.run(None, 0);
        }),
    }
    Ok(())
}
