//! Gather and scatter.

pub(super) mod tiles;

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tiles::{IndexedDim, TileLoop, combining, gathering, run_on_owned};

use super::movement::Walk;
use crate::backend::{Combiner, Lookup, OutOfRange};
use crate::dtype::DType;
use crate::formula::simd::vectorised;
use crate::geometry::{Geometry, dims_from_fn};
use crate::parallel;
use crate::strided::{LoopNest, Snapshot};

/// One element reached through an index, in additions.
const COST: usize = 4;
/// Single elements are picked from a strip of the table at a time, which stays in the second-level cache.
const STRIP_BYTES: usize = 256 << 10;
const LEAST_STRIP_WIDTH: usize = 32;
const STRIP_HEIGHT: usize = 8192;
/// Threads that split rows of these lengths would each fetch all of the memory, so they share out whole ones.
const SHORT_ROWS: Range<usize> = 32..256;
/// Waiting for the memory of a vector this long costs more than that every thread reads all the indices.
const SHARED_VECTOR_BYTES: usize = 2 << 20;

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
    /// indices were in range. That may be the looked-up dimension only in a scatter, of a vector or of whole rows.
    fn run(self, part: Option<(usize, Range<usize>)>, work: usize) -> bool {
        let Pairing { run, values, table, lookup } = self;
        let size = table.sizes[lookup.dim];
        let mut along = IndexedDim {
            size,
            stride: table.strides[lookup.dim].wrapping_mul(table.dtype().size() as isize),
            wrap: if lookup.allow_negative || lookup.is_trusted { size as i64 } else { 0 },
            owned: [0, size],
        };
        let (mut sizes, mut held, mut first) = (values.sizes.clone(), Geometry::clone(table), None);
        held.sizes[lookup.dim] = 1;
        match part {
            Some((dim, range)) if dim == lookup.dim => along.owned = [range.start, range.len()],
            Some((dim, range)) => (sizes[dim], first) = (range.len(), Some((dim, range.start))),
            None => {}
        }
        let width = values.dtype().size();
        let plan = LoopNest::new(&sizes, &[(values, width), (lookup.index, size_of::<i64>()), (&held, width)]);
        let (walk, are_valid) = (self.tiles(&plan), AtomicBool::new(true));
        let grid = |i: usize, operand: &Snapshot| {
            let moved = first.filter(|&(dim, _)| operand.sizes[dim] != 1);
            let skipped = moved.map_or(0, |(dim, start)| start as isize * operand.strides[dim]);
            walk.grid(i, operand.ptr(), operand.dtype()).shifted(skipped * operand.dtype().size() as isize)
        };
        let grids = [grid(0, values), grid(1, lookup.index), grid(2, table)];
        let sifts = along.owned[1] < size && grids[1].step != 0;
        assert!(!sifts || values.ndim() == 1);
        parallel::for_ranges(walk.count(), work, &|tiles| {
            walk.for_each(tiles, &mut |at, width, height| {
                let tile = [grids[0].shifted(at[0]), grids[1].shifted(at[1]), grids[2].shifted(at[2])];
                // SAFETY: the walk was planned from the snapshots, with the table held at the start of `dim`.
                unsafe {
                    if sifts {
                        run_on_owned(run, tile, along, width);
                    } else if !run(&tile, along, width, height) {
                        are_valid.store(false, Relaxed);
                    }
                }
            })
        });
        are_valid.into_inner()
    }
}

/// Finds an index that is out of range for a dimension of `size`.
fn check(Lookup { index, allow_negative, is_trusted, .. }: Lookup, size: usize) -> Result<(), OutOfRange> {
    if index.numel() == 0 || is_trusted && size > 0 {
        return Ok(());
    }
    let (first, last) = (if allow_negative { -(size as i64) } else { 0 }, size as i64 - 1);
    let sizes = dims_from_fn(index.ndim(), |dim| if index.strides[dim] == 0 { 1 } else { index.sizes[dim] });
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
                    bad.get_or_init(|| OutOfRange(index));
                }
            }
        })
    });
    bad.into_inner().map_or(Ok(()), Err)
}

/// The result is fresh, so the indices are checked as they are used.
pub fn gather(out: &Snapshot, table: &Snapshot, lookup: Lookup) -> Result<(), OutOfRange> {
    assert!(lookup.index.dtype() == DType::I64);
    let size = table.sizes[lookup.dim];
    let pairing = Pairing { run: gathering(out.dtype()), values: out, table, lookup };
    if out.numel() > 0 && size > 0 && pairing.run(None, out.numel().saturating_mul(COST)) {
        return Ok(());
    }
    check(lookup, size)
}

pub fn scatter(table: &Snapshot, lookup: Lookup, values: &Snapshot, combiner: Combiner) -> Result<(), OutOfRange> {
    assert!(lookup.index.dtype() == DType::I64);
    let is_empty = values.numel() == 0 || table.numel() == 0;
    // The threads that share a vector do not report on its indices.
    if is_empty || !lookup.is_copy || values.ndim() == 1 {
        check(lookup, table.sizes[lookup.dim])?;
    }
    if is_empty {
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
        [_] => (table.numel() * table.dtype().size() >= SHARED_VECTOR_BYTES).then_some((0, table.numel())),
        [_, len] if len < SHORT_ROWS.end && moves_rows() => SHORT_ROWS.contains(&len).then_some((0, table.sizes[0])),
        _ => {
            let others = values.sizes().iter().copied().enumerate().filter(|&(dim, _)| dim != lookup.dim);
            others.max_by_key(|&(dim, size)| size / grain(dim))
        }
    };
    let are_valid = AtomicBool::new(true);
    let run = |part| _ = are_valid.fetch_and(pairing.run(part, 0), Relaxed);
    match split {
        Some((dim, size)) => {
            let step = size.div_ceil(parallel::num_threads()).next_multiple_of(grain(dim));
            parallel::run(size.div_ceil(step), work, &|i| run(Some((dim, i * step..size.min((i + 1) * step)))));
        }
        None => parallel::run(1, work, &|_| run(None)),
    }
    if are_valid.into_inner() { Ok(()) } else { check(lookup, table.sizes[lookup.dim]) }
}
