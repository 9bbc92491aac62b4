//! Histograms. Each tile of points first finds its cells, and then adds to a table. How many tables there are depends on
//! the sizes alone.

use std::ops::{AddAssign, Range};
use std::slice;

use crate::backend::cpu::elements;
use crate::backend::cpu::grid::Grid;
use crate::backend::cpu::scratch::Scratch;
use crate::backend::cpu::search::count_preceding;
use crate::backend::cpu::sort::Keyed;
use crate::backend::cpu::tiles::{Stage, TILE, Vector, in_groups, tiles};
use crate::backend::{Binning, Call};
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::formula::simd::vectorised;
use crate::formula::vmath::Real;
use crate::parallel;
use crate::strided::Snapshot;

/// The fewest points for a table of their own, and the most tables.
const PART: usize = 1 << 15;
const MOST_PARTS: usize = 16;
/// A few cells each have this many totals, so that points in one cell do not wait for each other.
const WAYS: usize = 4;
const FEW_CELLS: usize = 512;

/// Gives some points their cells. A point that has none gets any number from that of the cells up.
type Locate<'a> = &'a (dyn Fn(Range<usize>, &mut [u64]) + Sync);

#[derive(Clone, Copy)]
enum Cells<'a> {
    /// The points are the numbers of their cells, and are read where they lie.
    Given(Vector<'a>),
    Located(Locate<'a>),
}

pub fn shapes_agree(binning: Binning, call: &Call) -> bool {
    let (totals, points) = (call.writes[0], call.read(0));
    let has_edges = |(axis, &bins): (usize, &usize)| {
        let fits = |edges| super::is_packed(edges, &[bins + 1], points.dtype().computed());
        bins > 0 && call.optional(2 + axis).is_some_and(fits)
    };
    let fits = match binning {
        Binning::Direct | Binning::Even { .. } => points.ndim() == 1,
        Binning::Edges => {
            points.dtype().is_float()
                && points.sizes().get(1..) == Some(&[totals.ndim()])
                && totals.sizes().iter().enumerate().all(has_edges)
        }
    };
    fits && totals.is_contiguous() && call.optional(1).is_none_or(|weights| weights.sizes() == &points.sizes[..1])
}

pub fn histogram(binning: Binning, call: &Call) -> Result<()> {
    let (totals, points) = (call.writes[0], call.read(0));
    let add_up = |cells: Cells| match call.optional(1) {
        Some(weights) => accumulate::<f64>(totals, points.sizes[0], Some(Vector::new(weights)), cells),
        None => accumulate::<i64>(totals, points.sizes[0], None, cells),
    };
    let count = |locate: Locate| add_up(Cells::Located(locate));
    let (bins, is_single) = (totals.numel(), points.dtype().computed() == DType::F32);
    let edges: Vec<_> = (0..totals.ndim()).filter_map(|axis| call.optional(2 + axis)).collect();
    match binning {
        _ if bins == 0 => {}
        Binning::Direct => add_up(Cells::Given(Vector::new(points))),
        Binning::Even { low, high } if is_single => {
            count(&|tile, cells| even::<f32>(points, tile, [low, high], bins, cells))
        }
        Binning::Even { low, high } => count(&|tile, cells| even::<f64>(points, tile, [low, high], bins, cells)),
        Binning::Edges if is_single => count(&|tile, cells| between_edges::<f32>(points, &edges, tile, cells)),
        Binning::Edges => count(&|tile, cells| between_edges::<f64>(points, &edges, tile, cells)),
    }
    Ok(())
}

fn even<T: Element + Real>(points: &Snapshot, tile: Range<usize>, range: [f64; 2], bins: usize, cells: &mut [u64]) {
    let mut stage = Stage::<T>::new();
    let values = Vector::new(points).read(tile, &mut stage);
    let [low, high, width, count] = [range[0], range[1], range[1] - range[0], bins as f64].map(T::nearest);
    vectorised(
        #[inline(always)]
        move |_| {
            // Adding 2^52 leaves a whole number in the low bits, which unlike a conversion vectorises.
            const WHOLE: f64 = (1u64 << 52) as f64;
            let last = (bins - 1) as f64;
            for (cell, &x) in cells.iter_mut().zip(values) {
                let place = ((x - low) * count / width).as_f64();
                let place = if place > 0.0 { place } else { 0.0 };
                let place = (if place < last { place } else { last }).floor() + WHOLE;
                *cell = if (x >= low) & (x <= high) { place.to_bits() - WHOLE.to_bits() } else { u64::MAX };
            }
        },
    )
}

fn between_edges<T: Keyed>(points: &Snapshot, edges: &[&Snapshot], tile: Range<usize>, cells: &mut [u64]) {
    let (mut stage, mut found) = (Stage::<T>::new(), [0; TILE]);
    cells.fill(0);
    for (axis, edges) in edges.iter().enumerate() {
        let (bins, edges) = (edges.numel() - 1, elements::<T>(edges));
        let values = Vector::column(points, axis).read(tile.clone(), &mut stage);
        count_preceding(&edges[1..bins], values, true, &mut found[..values.len()]);
        let (low, high, cells, found) = (edges[0], edges[bins], &mut *cells, &found);
        vectorised(
            #[inline(always)]
            move |_| {
                for ((cell, &x), &bin) in cells.iter_mut().zip(values).zip(found) {
                    let is_inside = (x >= low) & (x <= high) & (*cell != u64::MAX);
                    *cell = if is_inside { cell.wrapping_mul(bins as u64).wrapping_add(bin as u64) } else { u64::MAX };
                }
            },
        )
    }
}

fn accumulate<A: Element + AddAssign>(totals: &Snapshot, len: usize, weights: Option<Vector>, places: Cells) {
    let cells = totals.numel();
    let ways = if cells <= FEW_CELLS && len >= WAYS * cells { WAYS } else { 1 };
    let parts = 1 << (len / PART.max(cells.saturating_mul(4))).clamp(1, MOST_PARTS).ilog2();
    // A spare cell takes the points that have none. The tables share no cache line.
    let pitch = ((cells + 1) * ways).next_multiple_of(16);
    let mut scratch = Scratch::new((parts * pitch).saturating_mul(size_of::<A>()));
    let tables = &Grid::packed(scratch.ptr(), A::DTYPE, pitch);
    parallel::run(parts, len.saturating_mul(8), &|part| {
        // SAFETY: this table is this task's.
        let table = unsafe { slice::from_raw_parts_mut(tables.at(0, part).ptr.cast::<A>(), pitch) };
        table.fill(0i64.cast());
        let (mut found, mut stage, share) = ([0; TILE], Stage::<A>::new(), len.div_ceil(parts));
        let (mut given, shift) = (Stage::<i64>::new(), ways.ilog2());
        for tile in tiles(part * share..len.min((part + 1) * share)) {
            let found: &[u64] = match places {
                Cells::Given(points) => {
                    let numbers = points.read(tile.clone(), &mut given);
                    // SAFETY: the two types have one size and alignment, and any bits are valid in both.
                    unsafe { slice::from_raw_parts(numbers.as_ptr().cast(), numbers.len()) }
                }
                Cells::Located(locate) => {
                    locate(tile.clone(), &mut found[..tile.len()]);
                    &found[..tile.len()]
                }
            };
            let place = move |i: usize| ((found[i].min(cells as u64) as usize) << shift) + (i & (ways - 1));
            match weights.map(|weights| weights.read(tile, &mut stage)) {
                Some(weights) => in_groups(found.len(), |i| (place(i), weights[i]), |(at, weight)| table[at] += weight),
                None => in_groups(found.len(), place, |at| table[at] += 1i64.cast()),
            }
        }
    });
    // SAFETY: the tasks are over, and have filled the tables.
    let (first, others) =
        unsafe { slice::from_raw_parts_mut(tables.ptr.cast::<A>(), parts * pitch) }.split_at_mut(pitch);
    for other in others.chunks(pitch) {
        first.iter_mut().zip(other).for_each(|(total, &more)| *total += more);
    }
    for cell in (0..cells).take_while(|_| ways > 1) {
        let mut total = first[cell * ways];
        first[cell * ways + 1..(cell + 1) * ways].iter().for_each(|&more| total += more);
        first[cell] = total;
    }
    // SAFETY: both hold this many contiguous elements.
    unsafe { Grid::flat(totals).copy_from(*tables, cells, 1) }
}
