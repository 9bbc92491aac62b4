//! Attention a tile of scores at a time, so that memory is linear in the sequences' lengths. Operands are read where
//! they lie, and those in half precision are widened a tile at a time.

mod backward;
mod decode;
mod forward;
mod tile;

use std::slice;

use self::tile::KEYS;
use super::check_operand;
use super::stage::Stage;
use crate::backend::cpu::CHECKED_DTYPE;
use crate::backend::cpu::gemm::{GemmElement, Matrix};
use crate::backend::cpu::grid::Grid;
use crate::backend::{Call, Scores};
use crate::dtype::{DType, Element, with_element};
use crate::error::Result;
use crate::formula::simd::vectorised;
use crate::formula::vmath::Real;
use crate::geometry::Dims;
use crate::strided::Snapshot;

/// The widest head, which bounds the working memory.
const MAX_WIDTH: usize = 1024;
/// A tile's vectors run along the queries, so fewer are quicker in `decode`.
const LEAST_QUERIES: usize = 4;

/// A type that attention is computed in.
trait Float: Real + GemmElement + Element {}
impl<T: Real + GemmElement + Element> Float for T {}

pub fn supports(call: &Call) -> bool {
    (0..3).map(|at| call.read(at)).all(|operand| operand.numel() > 0 && operand.sizes[operand.ndim() - 1] <= MAX_WIDTH)
}

pub fn run_forward(scores: Scores, call: &Call) -> Result<()> {
    let heads = &Heads::new(scores, call, 0, [call.writes[0], call.writes[1]])?;
    with_element!(heads.statistics.dtype(), T: Float => match heads.len {
        ..LEAST_QUERIES => decode::decode::<T>(heads),
        _ => with_vector!(T, forward::forward[T](heads)),
    })
    .expect(CHECKED_DTYPE);
    Ok(())
}

pub fn run_backward(scores: Scores, call: &Call) -> Result<()> {
    let (heads, grad) = (&Heads::new(scores, call, 3, [call.read(1), call.read(2)])?, call.read(0));
    let (gradients, dtype) = ([0, 1, 2].map(|at| call.writes[at]), heads.out.dtype());
    check_operand(grad, heads.out.sizes(), dtype)?;
    check_operand(gradients[0], heads.queries.sizes(), dtype)?;
    let shared = heads.shared_batch(gradients[1]);
    check_operand(gradients[1], &with_matrix(&shared, [heads.keys_len, heads.depth]), dtype)?;
    check_operand(gradients[2], &with_matrix(&shared, [heads.keys_len, heads.width]), dtype)?;
    with_element!(dtype.computed(), T: Float => with_vector!(T, backward::backward[T](heads, grad, gradients)))
        .expect(CHECKED_DTYPE);
    Ok(())
}

/// Batches of matrices that have been checked to fit each other.
struct Heads<'a> {
    queries: &'a Snapshot,
    keys: &'a Snapshot,
    values: &'a Snapshot,
    mask: Option<&'a Snapshot>,
    out: &'a Snapshot,
    /// For each query, its greatest score and, next to that, the reciprocal of its sum of exponentials.
    statistics: &'a Snapshot,
    scale: f64,
    is_causal: bool,
    /// The batch dimensions of the queries. Those of the keys and values divide them.
    batch: &'a [usize],
    /// The numbers of queries and of keys in a head.
    len: usize,
    keys_len: usize,
    /// The widths of a key and of a value.
    depth: usize,
    width: usize,
}

fn with_matrix(batch: &[usize], matrix: [usize; 2]) -> Dims {
    batch.iter().copied().chain(matrix).collect()
}

impl<'a> Heads<'a> {
    /// The queries, keys, values and mask are the call's reads from `first` on.
    fn new(
        Scores { scale, is_causal, .. }: Scores,
        call: &Call<'a>,
        first: usize,
        [out, statistics]: [&'a Snapshot; 2],
    ) -> Result<Self> {
        let ([queries, keys, values], mask) = ([0, 1, 2].map(|at| call.read(first + at)), call.optional(first + 3));
        let (&[ref batch @ .., len, depth], &[.., keys_len, width]) = (queries.sizes(), values.sizes()) else {
            bail!(Runtime, "expected matrices, got shapes {} and {}", queries.shape(), values.shape())
        };
        let heads = Heads {
            queries,
            keys,
            values,
            mask,
            out,
            statistics,
            scale,
            is_causal,
            batch,
            len,
            keys_len,
            depth,
            width,
        };
        let dtype = out.dtype();
        dtype.check_float()?;
        check_operand(queries, queries.sizes(), dtype)?;
        check_operand(keys, &with_matrix(&heads.shared_batch(keys), [keys_len, depth]), dtype)?;
        check_operand(values, &with_matrix(&heads.shared_batch(values), [keys_len, width]), dtype)?;
        check_operand(out, &with_matrix(batch, [len, width]), dtype)?;
        check_operand(statistics, &with_matrix(batch, [len, 2]), dtype.computed())?;
        ensure!(statistics.strides[batch.len() + 1] == 1, Runtime, "expected statistics with contiguous rows");
        if let Some(mask) = mask {
            check_operand(mask, &with_matrix(batch, [len, keys_len]), mask.dtype())?;
        }
        Ok(heads)
    }

    /// The batch dimensions that `operand` should have: its own, where they divide those of the queries.
    fn shared_batch(&self, operand: &Snapshot) -> Dims {
        let own = |dim: usize, size: usize| operand.sizes.get(dim).copied().filter(|&own| size.is_multiple_of(own));
        self.batch.iter().enumerate().map(|(dim, &size)| own(dim, size).unwrap_or(size)).collect()
    }

    fn count(&self) -> usize {
        self.batch.iter().product()
    }

    /// The matrix of `operand` that serves a head of the queries.
    fn matrix(&self, operand: &Snapshot, mut head: usize) -> Grid {
        let (dtype, rows) = (operand.dtype(), self.batch.len());
        let bytes = |dim: usize| operand.strides[dim].wrapping_mul(dtype.size() as isize);
        let mut grid = Grid { ptr: operand.ptr(), step: bytes(rows + 1), pitch: bytes(rows), dtype };
        for (dim, (&size, &own)) in self.batch.iter().zip(operand.sizes()).enumerate().rev() {
            // Divisions are slow enough to matter for small heads.
            let (outer, at) = if head < size { (0, head) } else { (head / size, head % size) };
            let index = if own == size { at } else { at / (size / own) };
            (grid, head) = (grid.shifted(index as isize * bytes(dim)), outer);
        }
        grid
    }

    fn work(&self) -> usize {
        (self.count() * self.len).saturating_mul(self.keys_len + 16).saturating_mul((self.depth + self.width) / 8 + 4)
    }

    fn tile_rows(&self) -> usize {
        self.depth.max(self.width).max(KEYS)
    }

    /// Each has room for a tile of any operand.
    fn stages<T: Float, const N: usize>(&self) -> [Stage<T>; N] {
        std::array::from_fn(|_| Stage::new(self.tile_rows() * KEYS))
    }

    /// How many keys the queries before `end` may see.
    fn visible_keys(&self, end: usize) -> usize {
        if self.is_causal { self.keys_len.min(end) } else { self.keys_len }
    }
}

/// A tile of a mask, as contiguous rows of terms to add to the scores.
///
/// # Safety
/// As for [`Stage::read_rows`].
unsafe fn read_mask<T: Float>(stage: &mut Stage<T>, mask: Grid, rows: usize, cols: usize) -> Matrix<T> {
    // SAFETY: the caller's promise. A `bool` tile is always a copy, with no gaps.
    unsafe {
        let terms = stage.read_rows(mask, rows, cols);
        if mask.dtype == DType::Bool {
            vectorised(
                #[inline(always)]
                |_| {
                    for term in slice::from_raw_parts_mut(terms.ptr, rows * cols) {
                        *term = if term.is_zero() { T::neg_infinity() } else { T::zero() };
                    }
                },
            );
        }
        terms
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
