//! Gather and scatter.

use std::ops::Range;
use std::sync::OnceLock;

use super::CHECKED_DTYPE;
use super::gemm::prefetch;
use super::grid::{Grid, with_size};
use super::map::Tiling;
use crate::backend::{BadIndex, Combiner, Lookup};
use crate::dtype::{Bool, DType, greater, lesser, with_element};
use crate::formula::simd::vectorised;
use crate::geometry::{Dims, Geometry};
use crate::parallel;
use crate::strided::{LoopNest, Snapshot};

/// One element reached through an index, in additions.
const COST: usize = 4;
const ROWS_AHEAD: usize = 4;

/// The looked-up dimension of the table.
#[derive(Clone, Copy)]
struct IndexedDim {
    size: usize,
    stride: isize,
}

impl IndexedDim {
    /// Indices are checked beforehand. The clamp keeps one that another thread has changed since inside the table.
    #[inline(always)]
    fn offset(self, index: i64) -> isize {
        (index.wrapping_add(index >> 63 & self.size as i64) as usize).min(self.size - 1) as isize * self.stride
    }
}

/// Pairs up the values of a tile with their places in the table.
type TileLoop = unsafe fn([Grid; 3], IndexedDim, width: usize, height: usize);

/// # Safety
/// The grids hold a tile of values, of indices, and of table positions from which `along` is valid.
#[inline(always)]
unsafe fn pair_up<E>(
    [values, index, table]: [Grid; 3],
    along: IndexedDim,
    width: usize,
    height: usize,
    visit: impl Fn(*mut E, *mut E),
) {
    let size = size_of::<E>() as isize;
    // SAFETY: the caller's promise.
    let place = |column: usize, row: usize| unsafe {
        table.at(column, row).shifted(along.offset(index.at(column, row).ptr.cast::<i64>().read())).ptr.cast::<E>()
    };
    for row in 0..height {
        let (values, index, table) = (values.at(0, row), index.at(0, row), table.at(0, row));
        if index.step == 0 && values.step == size && table.step == size {
            let (values, places, ahead) =
                (values.ptr.cast::<E>(), place(0, row), place(0, (row + ROWS_AHEAD).min(height - 1)));
            for column in (0..width.min(256 / size_of::<E>())).step_by(64 / size_of::<E>()) {
                prefetch(ahead.wrapping_add(column));
            }
            (0..width).for_each(|column| visit(values.wrapping_add(column), places.wrapping_add(column)));
        } else if index.step == 8 && values.step == size && table.step == 0 && along.stride == size {
            let (along, index) = (IndexedDim { stride: 1, ..along }, index.ptr.cast::<i64>());
            for column in 0..width {
                // SAFETY: the caller's promise.
                let offset = along.offset(unsafe { index.add(column).read() });
                visit(values.ptr.cast::<E>().wrapping_add(column), table.ptr.cast::<E>().wrapping_offset(offset));
            }
        } else {
            for column in 0..width {
                visit(values.at(column, 0).ptr.cast(), place(column, row));
            }
        }
    }
}

/// A [`TileLoop`] over elements of type `$E`.
macro_rules! tile_loop {
    ($E:ty, |$value:ident, $place:ident| $body:expr) => {{
        // SAFETY: a tile loop's caller passes valid grids of this element type, so both pointers are valid.
        let run: TileLoop = |grids, along, width, height| unsafe {
            vectorised(
                #[inline(always)]
                |_| pair_up::<$E>(grids, along, width, height, |$value, $place| $body),
            )
        };
        run
    }};
}

/// Runs `run` over the part of the table that `part` selects along one dimension, which is not the looked-up one.
fn walk(
    run: TileLoop,
    values: &Snapshot,
    table: &Snapshot,
    lookup: Lookup,
    part: Option<(usize, Range<usize>)>,
    work: usize,
) {
    let (size, stride) =
        (table.sizes()[lookup.dim], table.strides()[lookup.dim].wrapping_mul(table.dtype().size() as isize));
    let along = IndexedDim { size, stride };
    let operands = [values, lookup.index, table];
    let mut layouts: [Geometry; 3] = operands.map(|operand| Geometry { offset: 0, ..Geometry::clone(operand) });
    layouts[2].sizes[lookup.dim] = 1;
    if let Some((dim, range)) = part {
        layouts
            .iter_mut()
            .filter(|layout| layout.sizes[dim] != 1)
            .for_each(|layout| layout.narrow(dim, range.start, range.len()));
    }
    let tiling =
        Tiling::new(LoopNest::new(layouts[0].sizes(), &[0, 1, 2].map(|i| (&layouts[i], operands[i].dtype().size()))));
    let grids = [0, 1, 2].map(|i| {
        let (ptr, dtype) = (operands[i].ptr(), operands[i].dtype());
        tiling.grid(i, ptr.wrapping_add(layouts[i].offset * dtype.size()), dtype)
    });
    parallel::for_ranges(tiling.count(), work, &|tiles| {
        // SAFETY: the tiling was planned from the snapshots, with the table held at the start of `dim`.
        tiling.for_each(tiles, |at, width, height| unsafe {
            run([0, 1, 2].map(|i| grids[i].shifted(at[i])), along, width, height)
        })
    });
}

fn check(
    values: &Snapshot,
    table: &Snapshot,
    Lookup { dim, index, allow_negative, is_trusted }: Lookup,
) -> Result<(), BadIndex> {
    assert!(index.dtype() == DType::I64 && values.dtype() == table.dtype());
    assert!(index.ndim() == values.ndim() && table.ndim() == values.ndim());
    assert!(
        (0..values.ndim())
            .all(|d| [1, values.sizes[d]].contains(&index.sizes[d]) && (d == dim || table.sizes[d] >= values.sizes[d]))
    );
    if index.numel() == 0 || is_trusted && table.sizes()[dim] > 0 {
        return Ok(());
    }
    let size = table.sizes()[dim] as i64;
    let valid = if allow_negative { -size } else { 0 }..size;
    let sizes: Dims =
        index.sizes.iter().zip(&index.strides).map(|(&n, &stride)| if stride == 0 { 1 } else { n }).collect();
    let tiling = Tiling::new(LoopNest::new(&sizes, &[(index, size_of::<i64>())]));
    let (grid, bad) = (tiling.grid(0, index.ptr(), DType::I64), OnceLock::new());
    parallel::for_ranges(tiling.count(), sizes.iter().product(), &|tiles| {
        tiling.for_each(tiles, |at, width, height| {
            for row in (0..height).map(|row| grid.shifted(at[0]).at(0, row)) {
                // SAFETY: the tiling was planned from the snapshot of the index.
                let read = |column: usize| unsafe { row.at(column, 0).ptr.cast::<i64>().read() };
                // SAFETY: as above, for a row that is contiguous.
                let run = || unsafe { std::slice::from_raw_parts(row.ptr.cast::<i64>(), width) };
                let reach = |index: &i64| index.wrapping_sub(valid.start) as u64;
                let are_valid = row.step == 8
                    && vectorised(
                        #[inline(always)]
                        |_| run().iter().fold(0, |most, index| reach(index).max(most)),
                    ) < reach(&size);
                if !are_valid && let Some(index) = (0..width).map(read).find(|index| !valid.contains(index)) {
                    bad.get_or_init(|| BadIndex(index));
                }
            }
        })
    });
    bad.into_inner().map_or(Ok(()), Err)
}

pub fn gather(out: &Snapshot, table: &Snapshot, lookup: Lookup) -> Result<(), BadIndex> {
    check(out, table, lookup)?;
    if out.numel() > 0 {
        let run = with_size!(out.dtype().size(), E =>
            tile_loop!(E, |value, place| value.write_unaligned(place.read_unaligned())));
        walk(run, out, table, lookup, None, out.numel().saturating_mul(COST));
    }
    Ok(())
}

pub fn scatter(table: &Snapshot, lookup: Lookup, values: &Snapshot, combiner: Combiner) -> Result<(), BadIndex> {
    check(values, table, lookup)?;
    if values.numel() == 0 {
        return Ok(());
    }
    let dtype = table.dtype();
    let run = match combiner {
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
    };
    // Threads split another dimension, so that no two meet in the table and each place sees its values in order.
    // They keep whole cache lines apart along a contiguous one.
    let grain = |dim: usize| if table.strides()[dim] == 1 { 128 / dtype.size() } else { 1 };
    let split = (0..values.ndim()).filter(|&dim| dim != lookup.dim).max_by_key(|&dim| values.sizes()[dim] / grain(dim));
    // Short rows that move whole are bound by memory, and threads that split them would each fetch all of it.
    let moves_short_rows = lookup.dim == 0
        && matches!((values.sizes(), lookup.index.sizes()), ([_, ..256], [_, 1]))
        && values.is_contiguous();
    let work = values.numel().saturating_mul(COST);
    match split.filter(|_| work >= parallel::PARALLEL_WORK && !moves_short_rows && !table.may_overlap_itself()) {
        Some(dim) => {
            let size = values.sizes()[dim];
            let step = size.div_ceil(parallel::num_threads()).next_multiple_of(grain(dim));
            parallel::run(size.div_ceil(step), work, &|i| {
                walk(run, values, table, lookup, Some((dim, i * step..size.min((i + 1) * step))), 0)
            });
        }
        None => parallel::run(1, work, &|_| walk(run, values, table, lookup, None, 0)),
    }
    Ok(())
}
