//! Weighted sums of a table's rows: bags of embeddings, their gradients, and a sparse matrix by a dense one.

use std::ops::Range;
use std::slice;

use super::lists::{AHEAD, Items, Lists, matrix};
use crate::backend::Source;
use crate::backend::cpu::fused::stage::{Stage, write_back};
use crate::backend::cpu::fused::{check_operand, update};
use crate::backend::cpu::gemm::{blocks, prefetch};
use crate::backend::cpu::grid::Grid;
use crate::backend::cpu::{CHECKED_DTYPE, elements};
use crate::dtype::{C64, C128, DType, Element, Scalar};
use crate::error::Result;
use crate::formula::kernel::tuned_for;
use crate::formula::simd::Isa;
use crate::formula::vmath::madd;
use crate::parallel;
use crate::strided::Snapshot;

/// The rows that are added together if they have to be picked or staged first.
const BATCH: usize = 32;
/// Terms are added in their own precision this many at a time, and those sums in the widest.
const RUN: usize = 128;
/// The columns of one task: fewer if a batch of rows is staged, so that it fits the first-level cache.
const COLUMNS: usize = 1024;
const STAGED_COLUMNS: usize = 256;

trait Term: Element + Default {
    type Wide: Term;

    fn plus_product(self, isa: Isa, x: Self, y: Self) -> Self;
    fn plus(self, other: Self) -> Self;
    fn over(self, count: usize) -> Self;
}

macro_rules! terms {
    ($($T:ty, $Wide:ty, $Part:ty: |$isa:pat_param, $sum:ident, $x:ident, $y:ident| $step:expr, $plus:expr;)+) => {$(
        impl Term for $T {
            type Wide = $Wide;

            #[inline(always)]
            fn plus_product(self, $isa: Isa, $x: Self, $y: Self) -> Self {
                let $sum = self;
                $step
            }

            #[inline(always)]
            fn plus(self, $x: Self) -> Self {
                let $sum = self;
                $plus
            }

            #[inline(always)]
            fn over(self, count: usize) -> Self {
                self / count as $Part
            }
        }
    )+};
}
terms! {
    f32, f64, f32: |isa, sum, x, y| madd(isa, x, y, sum), sum + x;
    f64, f64, f64: |isa, sum, x, y| madd(isa, x, y, sum), sum + x;
    C64, C128, f32: |_, sum, x, y| sum + x * y, sum + x;
    C128, C128, f64: |_, sum, x, y| sum + x * y, sum + x;
    i64, i64, i64: |_, sum, x, y| sum.wrapping_add(x.wrapping_mul(y)), sum.wrapping_add(x);
}

pub fn run(
    out: &Snapshot,
    [starts, items, table]: [&Snapshot; 3],
    weights: Option<&Snapshot>,
    skipped: Option<i64>,
    is_mean: bool,
) -> Result<()> {
    let ((target, [count, width]), (source, [rows, _])) = (matrix(out)?, matrix(table)?);
    check_operand(table, &[rows, width], table.dtype())?;
    let compute = out.dtype().computed();
    weights.map_or(Ok(()), |weights| check_operand(weights, items.sizes(), compute))?;
    let lists = Lists::new([starts, items], count, rows, skipped)?;
    let is_by_vector = width == 1 && skipped.is_none() && !is_mean && table.dtype() == compute && table.is_contiguous();
    // Where most lists are empty, one long fill is quicker than many short ones.
    let is_zeroed = lists.len < count / 4;
    if is_zeroed {
        out.assign(Source::Number(Scalar::Int(0)))?;
    }
    let sums = Sums { lists: &lists, out: target, table: source, count, width, is_mean, is_zeroed };
    macro_rules! run_in {
        ($T:ty) => {
            match weights.map(elements::<$T>) {
                Some(weights) if is_by_vector && out.dtype() == compute => sums.of_elements(weights, elements(table)),
                weights => sums.of_rows(weights),
            }
        };
    }
    match compute {
        _ if out.numel() == 0 => {}
        DType::F32 => run_in!(f32),
        DType::F64 => run_in!(f64),
        DType::C64 => run_in!(C64),
        DType::C128 => run_in!(C128),
        DType::I64 => run_in!(i64),
        _ => unreachable!("{CHECKED_DTYPE}"),
    }
    lists.finish()
}

struct Sums<'a> {
    lists: &'a Lists<'a>,
    /// Contiguous, with a row for each of `count` lists.
    out: Grid,
    table: Grid,
    count: usize,
    width: usize,
    is_mean: bool,
    is_zeroed: bool,
}

impl Sums<'_> {
    fn of_rows<T: Term>(&self, weights: Option<&[T]>) {
        let Sums { lists, out, table, count, width, .. } = *self;
        let is_staged = table.dtype != T::DTYPE || !table.has_contiguous_rows(width);
        let columns = width.min(if is_staged { STAGED_COLUMNS } else { COLUMNS });
        // Items that are all wanted, of a table that is ready, are added as they lie.
        let ready = lists.all_wide().filter(|_| !is_staged && lists.rows > 0);
        let (is_far, step) = (lists.are_far(table), if ready.is_some() { RUN } else { BATCH });
        let (across, work) = (width.div_ceil(columns), (lists.len + count).saturating_mul(width / 2 + 8));
        parallel::for_ranges(count * across, work, &|tasks| {
            let [mut staged, mut unrounded] = [BATCH, 1].map(|rows| Stage::<T>::new(rows * columns));
            let (mut wide, mut rows, mut factors) =
                (Stage::<T::Wide>::new(columns), [0; BATCH], [1u8.cast::<T>(); RUN]);
            for task in tasks {
                let (list, left) = if across == 1 { (task, 0) } else { (task / across, task % across * columns) };
                let (positions, len, out) = (lists.positions(list), columns.min(width - left), out.at(left, list));
                // SAFETY: this part of the fresh result is this task's, the table has these columns and the rows that
                // the lists give, and the stages have room for what they are asked.
                unsafe {
                    if positions.is_empty() {
                        if !self.is_zeroed {
                            out.ptr.write_bytes(0, len * out.dtype.size());
                        }
                        continue;
                    }
                    let (sums, table, mut terms) = (unrounded.rows_for(out, len), table.at(left, 0), 0);
                    let totals = (positions.len() > RUN).then(|| wide.room(len).ptr);
                    for (done, batch_len) in blocks(positions.len(), step) {
                        let batch = positions.start + done..positions.start + done + batch_len;
                        let lines = if let Some(items) = ready {
                            let weights = weights.map_or(&factors[..batch_len], |weights| &weights[batch.clone()]);
                            Lines { table, last: lists.rows - 1, rows: &items[batch.start..], weights, is_far }
                        } else {
                            let room = is_staged.then(|| Grid::packed(staged.room(len).ptr.cast(), T::DTYPE, len));
                            let mut filled = 0;
                            for position in batch {
                                if is_far {
                                    lists.fetch_ahead(position, table, len);
                                }
                                let Some(row) = lists.row(position) else { continue };
                                if let Some(room) = room {
                                    room.at(0, filled).copy_from(table.at(0, row), len, 1);
                                }
                                rows[filled] = if is_staged { filled } else { row } as i64;
                                factors[filled] = weights.map_or(factors[filled], |weights| weights[position]);
                                filled += 1;
                            }
                            let (table, weights) = (room.unwrap_or(table), &factors[..filled]);
                            Lines { table, last: usize::MAX, rows: &rows, weights, is_far: false }
                        };
                        let greatest = lines.add_to(sums.ptr, len, done % RUN == 0);
                        if greatest > lines.last {
                            lists.refuse(greatest as i64);
                        }
                        terms += lines.weights.len();
                        let ends_run = (done + step) % RUN == 0 || done + batch_len == positions.len();
                        if let Some(totals) = totals.filter(|_| ends_run) {
                            for (total, sum) in (0..len).map(|at| (totals.add(at), sums.ptr.add(at))) {
                                total.write(if done < RUN { (*sum).cast() } else { (*total).plus((*sum).cast()) });
                                sum.write((*total).cast());
                            }
                        }
                    }
                    if self.is_mean && terms > 1 {
                        update(slice::from_raw_parts_mut(sums.ptr, len), |sum, _| sum.over(terms));
                    }
                    write_back(sums, out, 1, len);
                }
            }
        });
    }

    /// For a table of one column.
    fn of_elements<T: Term>(&self, weights: &[T], table: &[T]) {
        let Sums { lists, count, .. } = *self;
        parallel::for_ranges(count, (lists.len + 4 * count).saturating_mul(4), &|own| {
            // SAFETY: these elements of the fresh result are this task's.
            let out = unsafe { slice::from_raw_parts_mut(self.out.ptr.cast::<T>().add(own.start), own.len()) };
            match lists.items {
                Items::Narrow(items) => by_vector(out, own.start, lists, items, weights, table),
                Items::Wide(items) => by_vector(out, own.start, lists, items, weights, table),
            }
        });
    }
}

fn by_vector<T: Term, I: Copy + Into<i64>>(
    out: &mut [T],
    first: usize,
    lists: &Lists,
    items: &[I],
    weights: &[T],
    table: &[T],
) {
    /// Independent sums, so that no addition waits for the one before.
    const CHAINS: usize = 4;
    let element = |item: I| match table.get(item.into() as usize) {
        Some(&element) => element,
        None => {
            lists.refuse(item.into());
            T::default()
        }
    };
    let weights = &weights[..items.len()];
    let term = |sum: T, at: usize| sum.plus_product(Isa::BASELINE, weights[at], element(items[at]));
    update(out, |_, list| {
        let (Range { start: mut at, end }, mut total) = (lists.positions(first + list), T::Wide::default());
        let end = end.min(items.len());
        while at < end {
            let (stop, mut sums) = (end.min(at + CHAINS * RUN), [T::default(); CHAINS]);
            while at + CHAINS <= stop {
                let (items, weights) = (&items[at..at + CHAINS], &weights[at..at + CHAINS]);
                update(&mut sums, |sum, chain| sum.plus_product(Isa::BASELINE, weights[chain], element(items[chain])));
                at += CHAINS;
            }
            while at < stop {
                (sums[0], at) = (term(sums[0], at), at + 1);
            }
            total = total.plus(sums[0].plus(sums[1]).plus(sums[2].plus(sums[3])).cast());
        }
        total.cast()
    });
}

/// Some rows of a table, each with a weight.
#[derive(Clone, Copy)]
struct Lines<'a, T> {
    table: Grid,
    /// It stands in for any greater row.
    last: usize,
    /// Those beyond the weights are wanted next.
    rows: &'a [i64],
    weights: &'a [T],
    is_far: bool,
}

impl<T: Term> Lines<'_, T> {
    /// Adds them to the sums, which are first zeroed if `is_fresh`, and gives the greatest row.
    ///
    /// # Safety
    /// The sums and the table's rows have `len` contiguous elements, and it has these rows, once they are clamped.
    #[inline(never)]
    unsafe fn add_to(&self, sums: *mut T, len: usize, is_fresh: bool) -> usize {
        tuned_for::<T, _>(
            #[inline(always)]
            // SAFETY: the caller's promise.
            |isa| unsafe {
                let (lines, work, mut progress) = (*self, (sums, len, is_fresh), (0, 0));
                lines.add_groups::<64>(isa, work, &mut progress);
                lines.add_groups::<32>(isa, work, &mut progress);
                lines.add_groups::<16>(isa, work, &mut progress);
                lines.add_groups::<8>(isa, work, &mut progress);
                lines.add_groups::<4>(isa, work, &mut progress);
                lines.add_groups::<1>(isa, work, &mut progress);
                progress.1
            },
        )
    }

    /// Does as many whole groups of `N` columns as follow `left`. A group's sums stay in at most eight registers.
    #[inline(always)]
    unsafe fn add_groups<const N: usize>(
        self,
        isa: Isa,
        (sums, len, is_fresh): (*mut T, usize, bool),
        (left, greatest): &mut (usize, usize),
    ) {
        let (rows, mut start) = (&self.rows[..self.weights.len()], self.table.ptr.cast::<T>().wrapping_add(*left));
        while N * size_of::<T>() <= 256 && *left + N <= len {
            let line = |row: usize| start.wrapping_byte_offset((row as isize).wrapping_mul(self.table.pitch));
            // SAFETY: the caller's promise, which is that of `add_to`.
            unsafe {
                let slot = sums.add(*left).cast::<[T; N]>();
                let mut group = if is_fresh { [T::default(); N] } else { slot.read() };
                for (at, &row) in rows.iter().enumerate() {
                    // Among the loads, since a burst of fetches would stall.
                    if let Some(&later) = self.rows.get(at + AHEAD).filter(|_| self.is_far) {
                        for bytes in 0..(N * size_of::<T>()).div_ceil(64) {
                            prefetch(line(later as usize).wrapping_byte_add(64 * bytes));
                        }
                    }
                    *greatest = (row as usize).max(*greatest);
                    let (line, weight) = (line((row as usize).min(self.last)), self.weights[at]);
                    update(
                        &mut group,
                        #[inline(always)]
                        |sum, at| sum.plus_product(isa, weight, *line.add(at)),
                    );
                }
                slot.write(group);
            }
            (*left, start) = (*left + N, start.wrapping_add(N));
        }
    }
}
