//! Attention a tile of scores at a time, so that memory is linear in the sequences' lengths.
//!
//! A tile has a row for each key and a column for each query. The softmax then runs down the columns, a vector of
//! queries at once, and the keys and values are read where they lie.

use std::ops::Range;
use std::slice;

use super::check_operand;
use crate::backend::cpu::CHECKED_DTYPE;
use crate::backend::cpu::gemm::{GemmElement, Matrix, Shape, Vector, blocks, copy_block, multiply_in_place};
use crate::backend::cpu::scratch::Scratch;
use crate::backend::{Call, Scores};
use crate::dtype::{greater, with_element};
use crate::error::Result;
use crate::formula::simd::vectorised;
use crate::formula::vmath::{self, Real};
use crate::parallel;
use crate::strided::Snapshot;

const QUERIES: usize = 64;
const KEYS: usize = 72;
/// Tiles are a multiple of this wide.
const LANES: usize = 16;
/// The widest head, which bounds the working memory.
const MAX_WIDTH: usize = 1024;
/// Vectors run along the queries, so fewer are quicker as plain products.
const LEAST_QUERIES: usize = 4;

pub fn supports(call: &Call) -> bool {
    let fits = |operand: &Snapshot| operand.numel() > 0 && operand.sizes[operand.ndim() - 1] <= MAX_WIDTH;
    (0..3).all(|at| fits(call.read(at))) && call.read(0).sizes[call.read(0).ndim() - 2] >= LEAST_QUERIES
}

pub fn run_forward(scores: Scores, call: &Call) -> Result<()> {
    Heads::new(scores, call, 0, [call.writes[0], call.writes[1]]).forward()
}

pub fn run_backward(scores: Scores, call: &Call) -> Result<()> {
    Heads::new(scores, call, 3, [call.read(1), call.read(2)])
        .backward(call.read(0), [0, 1, 2].map(|at| call.writes[at]))
}

/// Batches of matrices with the same batch dimensions. All but the mask have contiguous rows.
struct Heads<'a> {
    queries: &'a Snapshot,
    keys: &'a Snapshot,
    values: &'a Snapshot,
    /// Added to the scores.
    mask: Option<&'a Snapshot>,
    out: &'a Snapshot,
    /// For each query, its greatest score and the reciprocal of its sum of exponentials.
    statistics: &'a Snapshot,
    scale: f64,
    is_causal: bool,
}

fn head_of<T>(operand: &Snapshot, mut head: usize) -> Matrix<T> {
    let (batch, mut ptr) = (operand.ndim() - 2, operand.ptr().cast::<T>());
    for dim in (0..batch).rev() {
        ptr = ptr.wrapping_offset((head % operand.sizes[dim]) as isize * operand.strides[dim]);
        head /= operand.sizes[dim];
    }
    let col_stride = if operand.sizes[batch + 1] == 1 { 1 } else { operand.strides[batch + 1] };
    Matrix { ptr, row_stride: operand.strides[batch], col_stride }
}

/// Rows of a value for each query of a block, and zeros up to `width`.
#[derive(Clone, Copy)]
struct Tile<T> {
    ptr: *mut T,
    width: usize,
}

impl<T: GemmElement> Tile<T> {
    fn matrix(self) -> Matrix<T> {
        Matrix::row_major(self.ptr, self.width)
    }

    /// # Safety
    /// It has this many rows, and no other slice of it is in use.
    #[inline(always)]
    unsafe fn elements<'a>(self, rows: usize) -> &'a mut [T] {
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts_mut(self.ptr, rows * self.width) }
    }

    /// Calls `visit` with each element and its query's entry in `state`.
    #[inline(always)]
    unsafe fn down_columns(self, rows: usize, state: &mut [T; QUERIES], visit: impl Fn(&mut T, &mut T)) {
        for (chunk, kept) in state.as_chunks_mut::<LANES>().0[..self.width / LANES].iter_mut().enumerate() {
            let mut state = *kept;
            for row in 0..rows {
                // SAFETY: the caller's promise, which is that of `elements`.
                let elements = unsafe { &mut *self.ptr.add(row * self.width + chunk * LANES).cast::<[T; LANES]>() };
                for lane in 0..LANES {
                    visit(&mut elements[lane], &mut state[lane]);
                }
            }
            *kept = state;
        }
    }

    /// Takes the first `count` rows of `source`, each `len` long, as its columns.
    unsafe fn load<V: Vector<Element = T>>(self, source: Matrix<T>, count: usize, len: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            if count < self.width {
                self.ptr.write_bytes(0, len * self.width);
            }
            copy_block::<V>(source.transposed(), self.matrix(), len, count)
        }
    }
}

fn tiles<T, const N: usize>(scratch: &mut Scratch, rows: usize, queries: usize) -> [Tile<T>; N] {
    let (start, width) = (scratch.ptr::<T>(), queries.next_multiple_of(LANES));
    std::array::from_fn(|index| Tile { ptr: start.wrapping_add(index * rows * width), width })
}

impl<'a> Heads<'a> {
    /// The queries, keys, values and mask are the call's reads from `first` on.
    fn new(
        Scores { scale, is_causal }: Scores,
        call: &Call<'a>,
        first: usize,
        [out, statistics]: [&'a Snapshot; 2],
    ) -> Self {
        let [queries, keys, values] = [0, 1, 2].map(|at| call.read(first + at));
        Heads { queries, keys, values, mask: call.optional(first + 3), out, statistics, scale, is_causal }
    }

    /// The numbers of heads, queries and keys, and the widths of a key and of a value.
    fn sizes(&self) -> [usize; 5] {
        let ([batch @ .., queries, depth], [.., keys, width]) = (self.queries.sizes(), self.values.sizes()) else {
            unreachable!("matrices")
        };
        [batch.iter().product(), *queries, *keys, *depth, *width]
    }

    fn work(&self) -> usize {
        let [heads, queries, keys, depth, width] = self.sizes();
        (heads * queries).saturating_mul(keys + 16).saturating_mul((depth + width) / 8 + 4)
    }

    fn tile_rows(&self) -> usize {
        let [.., depth, width] = self.sizes();
        depth.max(width).max(KEYS)
    }

    fn check(&self) -> Result<()> {
        let (batch, [_, queries, keys, depth, width]) = (&self.queries.sizes[..self.queries.ndim() - 2], self.sizes());
        let check = |operand, matrix: [usize; 2]| check_operand(operand, &[batch, &matrix].concat(), self.out.dtype());
        check(self.queries, [queries, depth])?;
        check(self.keys, [keys, depth])?;
        check(self.values, [keys, width])?;
        check(self.out, [queries, width])?;
        self.mask.into_iter().try_for_each(|mask| check(mask, [queries, keys]))
    }

    /// Fills `out` and the statistics.
    fn forward(&self) -> Result<()> {
        self.check()?;
        with_element!(self.out.dtype(), T: Float => with_vector!(T, forward[T](self))).expect(CHECKED_DTYPE);
        Ok(())
    }

    /// Fills the gradients of the queries, keys and values.
    fn backward(&self, grad: &Snapshot, gradients: [&Snapshot; 3]) -> Result<()> {
        self.check()?;
        check_operand(grad, self.out.sizes(), self.out.dtype())?;
        with_element!(grad.dtype(), T: Float => with_vector!(T, backward[T](self, grad, gradients)))
            .expect(CHECKED_DTYPE);
        Ok(())
    }

    fn visible_keys(&self, queries: &Range<usize>) -> impl Iterator<Item = (usize, usize)> {
        blocks(if self.is_causal { self.sizes()[2].min(queries.end) } else { self.sizes()[2] }, KEYS)
    }

    /// The masked scores of some keys against the queries whose columns `loaded` holds.
    unsafe fn score<V: Vector<Element: Real>>(
        &self,
        [scores, loaded]: [Tile<V::Element>; 2],
        head: usize,
        queries: &Range<usize>,
        (first, count): (usize, usize),
    ) {
        let shape = Shape { m: count, n: scores.width, k: self.sizes()[3] };
        let keys = head_of(self.keys, head).starting_at(first, 0);
        let mask = self.mask.map(|mask| head_of::<V::Element>(mask, head).starting_at(queries.start, first));
        // SAFETY: the caller's promise that the head has these keys and queries, and that the tiles hold them.
        unsafe {
            multiply_in_place::<V>(shape, Real::nearest(self.scale), false, [scores.matrix(), keys, loaded.matrix()]);
            for (key, row) in scores.elements(count).chunks_exact_mut(scores.width).enumerate() {
                let row = &mut row[..queries.len()];
                match mask {
                    Some(mask) if mask.row_stride != 0 => row
                        .iter_mut()
                        .enumerate()
                        .for_each(|(query, score)| *score = masked(*score, *mask.at(query, key))),
                    Some(mask) if *mask.at(0, key) != GemmElement::ZERO => {
                        let term = *mask.at(0, key);
                        row.iter_mut().for_each(|score| *score = masked(*score, term))
                    }
                    _ => {}
                }
                if self.is_causal {
                    row[..(first + key).saturating_sub(queries.start)].fill(Real::nearest(f64::NEG_INFINITY));
                }
            }
        }
    }
}

/// A score that overflowed must not turn its mask into NaN.
#[inline(always)]
fn masked<T: Real>(score: T, term: T) -> T {
    if term == T::neg_infinity() { term } else { score + term }
}

/// What is subtracted from a query's scores. One that has seen no key must get weights of 0, and not NaN.
#[inline(always)]
fn shift<T: Real>(top: T) -> T {
    if top == T::neg_infinity() { T::zero() } else { top }
}

fn forward<V: Vector<Element = T>, T: Real + GemmElement>(heads: &Heads) {
    let [count, len, _, depth, width] = heads.sizes();
    let (parts, rows) = (len.div_ceil(QUERIES), heads.tile_rows());
    parallel::for_ranges(count * parts, heads.work(), &|tasks| {
        let mut scratch = Scratch::new(3 * rows * QUERIES * size_of::<T>());
        for (head, first) in tasks.map(|task| (task / parts, task % parts * QUERIES)) {
            let queries = first..len.min(first + QUERIES);
            let [scores, loaded, mixed] = tiles::<T, 3>(&mut scratch, rows, queries.len());
            let (mut tops, mut totals) = ([T::neg_infinity(); QUERIES], [T::zero(); QUERIES]);
            // SAFETY: the head has these queries and keys, each tile has room for them, and the results are this
            // task's.
            unsafe {
                loaded.load::<V>(head_of(heads.queries, head).starting_at(first, 0), queries.len(), depth);
                for (key, keys) in heads.visible_keys(&queries) {
                    heads.score::<V>([scores, loaded], head, &queries, (key, keys));
                    vectorised(
                        #[inline(always)]
                        |isa| {
                            let mut fades = tops;
                            scores.down_columns(keys, &mut tops, |score, top| *top = greater(*score, *top));
                            let (mut shifts, mut sums) = (tops.map(shift), [T::zero(); QUERIES]);
                            scores.down_columns(keys, &mut shifts, |score, shift| *score = *score - *shift);
                            for score in scores.elements(keys) {
                                *score = vmath::exp(isa, *score);
                            }
                            scores.down_columns(keys, &mut sums, |weight, sum| *sum = *sum + *weight);
                            if key == 0 {
                                return totals = sums;
                            }
                            for query in 0..scores.width.min(QUERIES) {
                                fades[query] = vmath::exp(isa, fades[query] - shifts[query]);
                                totals[query] = totals[query] * fades[query] + sums[query];
                            }
                            mixed.down_columns(width, &mut fades, |sum, fade| *sum = *sum * *fade);
                        },
                    );
                    let values = head_of(heads.values, head).starting_at(key, 0).transposed();
                    let shape = Shape { m: width, n: mixed.width, k: keys };
                    multiply_in_place::<V>(shape, T::ONE, key > 0, [mixed.matrix(), values, scores.matrix()]);
                }
                vectorised(
                    #[inline(always)]
                    |_| {
                        for total in &mut totals {
                            *total = if total.is_zero() { *total } else { total.recip() };
                        }
                        mixed.down_columns(width, &mut totals, |sum, share| *sum = *sum * *share);
                    },
                );
                let [out, statistics] =
                    [heads.out, heads.statistics].map(|x| head_of::<T>(x, head).starting_at(first, 0));
                copy_block::<V>(mixed.matrix().transposed(), out, queries.len(), width);
                for query in 0..queries.len() {
                    (*statistics.at(query, 0), *statistics.at(query, 1)) = (shift(tops[query]), totals[query]);
                }
            }
        }
    });
}

/// Each head is one task, since all its queries add to the gradients of its keys and values.
fn backward<V: Vector<Element = T>, T: Real + GemmElement>(heads: &Heads, grad: &Snapshot, gradients: [&Snapshot; 3]) {
    let ([count, len, keys, depth, width], rows) = (heads.sizes(), heads.tile_rows());
    parallel::for_ranges(count, heads.work().saturating_mul(3), &|tasks| {
        let mut scratch = Scratch::new(5 * rows * QUERIES * size_of::<T>());
        for (head, (first, count)) in tasks.flat_map(|head| blocks(len, QUERIES).map(move |block| (head, block))) {
            let [weights, slopes, loaded, given, of_loaded] = tiles::<T, 5>(&mut scratch, rows, count);
            let [queries, out, grad, statistics, of_queries] =
                [heads.queries, heads.out, grad, heads.statistics, gradients[0]]
                    .map(|operand| head_of::<T>(operand, head).starting_at(first, 0));
            let [mut shifts, mut shares, mut offsets] = [[T::zero(); QUERIES]; 3];
            let (range, scale, n) = (first..first + count, T::nearest(heads.scale), weights.width);
            // SAFETY: the head has these queries and keys, each tile has room for them, and the head is this task's.
            unsafe {
                for key in 0..if first == 0 { keys } else { 0 } {
                    head_of::<T>(gradients[1], head).at(key, 0).write_bytes(0, depth);
                    head_of::<T>(gradients[2], head).at(key, 0).write_bytes(0, width);
                }
                loaded.load::<V>(queries, count, depth);
                given.load::<V>(grad, count, width);
                slopes.load::<V>(out, count, width);
                for query in 0..count {
                    (shifts[query], shares[query]) = (*statistics.at(query, 0), *statistics.at(query, 1));
                }
                let multiply = |a: &mut [T], b: &[T]| a.iter_mut().zip(b).for_each(|(a, &b)| *a = *a * b);
                vectorised(
                    #[inline(always)]
                    |_| {
                        multiply(slopes.elements(width), given.elements(width));
                        slopes.down_columns(width, &mut offsets, |term, sum| *sum = *sum + *term);
                    },
                );
                for (key, m) in heads.visible_keys(&range) {
                    let [keys, values, of_keys, of_values] = [heads.keys, heads.values, gradients[1], gradients[2]]
                        .map(|operand| head_of::<T>(operand, head).starting_at(key, 0));
                    heads.score::<V>([weights, loaded], head, &range, (key, m));
                    multiply_in_place::<V>(
                        Shape { m, n, k: width },
                        T::ONE,
                        false,
                        [slopes.matrix(), values, given.matrix()],
                    );
                    vectorised(
                        #[inline(always)]
                        |isa| {
                            weights.down_columns(m, &mut shifts, |score, shift| *score = *score - *shift);
                            for score in weights.elements(m) {
                                *score = vmath::exp(isa, *score);
                            }
                            weights.down_columns(m, &mut shares, |weight, share| *weight = *weight * *share);
                            slopes.down_columns(m, &mut offsets, |slope, offset| *slope = *slope - *offset);
                            // The slope of a key that is masked out may have overflowed.
                            for (slope, &weight) in slopes.elements(m).iter_mut().zip(&*weights.elements(m)) {
                                *slope = if weight.is_zero() { weight } else { *slope * weight };
                            }
                        },
                    );
                    let (weights, slopes) = (weights.matrix(), slopes.matrix());
                    multiply_in_place::<V>(Shape { m, n: width, k: count }, T::ONE, true, [of_values, weights, grad]);
                    multiply_in_place::<V>(Shape { m, n: depth, k: count }, scale, true, [of_keys, slopes, queries]);
                    let operands = [of_loaded.matrix(), keys.transposed(), slopes];
                    multiply_in_place::<V>(Shape { m: depth, n, k: m }, scale, key > 0, operands);
                }
                copy_block::<V>(of_loaded.matrix().transposed(), of_queries, count, depth);
            }
        }
    });
}
