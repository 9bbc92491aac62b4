//! Weighted sums of a table's rows: bags of embeddings, their gradients, and a sparse matrix by a dense one.

use std::ops::Range;
use std::slice;

use super::lists::{Items, Lists, matrix};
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

/// The rows that are added while some columns' sums stay in registers.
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
        let is_far = lists.are_far(table);
        let (across, work) = (width.div_ceil(columns), (lists.len + count).saturating_mul(width / 2 + 8));
        parallel::for_ranges(count * across, work, &|tasks| {
            let [mut staged, mut unrounded] = [BATCH, 1].map(|rows| Stage::<T>::new(rows * columns));
            let (mut wide, mut batch) = (
                Stage::<T::Wide>::new(columns),
                [Line { start: std::ptr::null(), later: std::ptr::null(), weight: T::default() }; BATCH],
            );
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
                    let (sums, mut terms) = (unrounded.rows_for(out, len), 0);
                    let totals = (positions.len() > RUN).then(|| wide.room(len).ptr);
                    for (done, batch_len) in blocks(positions.len(), BATCH) {
                        let mut filled = 0;
                        for position in positions.start + done..positions.start + done + batch_len {
                            let Some(row) = lists.row(position) else { continue };
                            let mut line = table.at(left, row);
                            if is_staged {
                                let room = Grid::packed(staged.room(columns).at(filled, 0).cast(), T::DTYPE, len);
                                room.copy_from(line, len, 1);
                                line = room;
                            }
                            let weight = weights.map_or(1u8.cast(), |weights| weights[position]);
                            let later = if is_far { lists.row_ahead(position, table.at(left, 0)) } else { line.ptr };
                            batch[filled] = Line { start: line.ptr.cast(), later: later.cast(), weight };
                            filled += 1;
                        }
                        add_lines(sums.ptr, len, &batch[..filled], done % RUN == 0, is_far);
                        terms += filled;
                        let ends_run = (done + BATCH) % RUN == 0 || done + batch_len == positions.len();
                        if let Some(totals) = totals.filter(|_| ends_run) {
                            for (total, sum) in (0..len).map(|at| (totals.add(at), sums.ptr.add(at))) {
                                total.write(if done < RUN { (*sum).cast() } else { (*total).plus((*sum).cast()) });
                                sum.write((*total).cast());
                            }
                        }
                    }
                    if self.is_mean && terms > 1 {
                        slice::from_raw_parts_mut(sums.ptr, len).iter_mut().for_each(|sum| *sum = sum.over(terms));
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

#[derive(Clone, Copy)]
struct Line<T> {
    start: *const T,
    /// A line that is soon wanted.
    later: *const T,
    weight: T,
}

/// Adds each line times its weight to the sums, which are first zeroed if `is_fresh`. If it `fetches` the later lines,
/// it does so among its own loads, since a burst of fetches would stall.
///
/// # Safety
/// The sums and the lines have `len` elements.
#[inline(never)]
unsafe fn add_lines<T: Term>(sums: *mut T, len: usize, lines: &[Line<T>], is_fresh: bool, fetches: bool) {
    /// Does as many whole groups of `N` columns as follow `left`, and gives the first column after them.
    #[inline(always)]
    unsafe fn in_groups<T: Term, const N: usize>(
        isa: Isa,
        (sums, len, lines, is_fresh, fetches): (*mut T, usize, &[Line<T>], bool, bool),
        mut left: usize,
    ) -> usize {
        // Eight registers hold the widest group.
        while N * size_of::<T>() <= 256 && left + N <= len {
            // SAFETY: the caller's promise.
            unsafe {
                let slot = sums.add(left).cast::<[T; N]>();
                let mut group = if is_fresh { [T::default(); N] } else { slot.read() };
                for &Line { start: line, later, weight } in lines {
                    for at in 0..if fetches { (N * size_of::<T>()).div_ceil(64) } else { 0 } {
                        prefetch(later.wrapping_add(left).wrapping_byte_add(64 * at));
                    }
                    update(
                        &mut group,
                        #[inline(always)]
                        |sum, at| sum.plus_product(isa, weight, *line.add(left + at)),
                    );
                }
                slot.write(group);
            }
            left += N;
        }
        left
    }
    tuned_for::<T, _>(
        #[inline(always)]
        // SAFETY: the caller's promise.
        |isa| unsafe {
            let work = (sums, len, lines, is_fresh, fetches);
            let left = in_groups::<T, 32>(isa, work, in_groups::<T, 64>(isa, work, 0));
            let left = in_groups::<T, 8>(isa, work, in_groups::<T, 16>(isa, work, left));
            in_groups::<T, 1>(isa, work, in_groups::<T, 4>(isa, work, left));
        },
    )
}
