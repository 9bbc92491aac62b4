//! Cuts a chain's loops into tiles.

use smallvec::SmallVec;

use crate::backend::chain::{Chain, Link};
use crate::backend::cpu::reduce::{SHORT_ROW, ZEROS};

/// Of one operand. Several fit the first-level cache, beside the next tile's as those arrive.
const TILE_BYTES: usize = 4 << 10;
const LEAST_ROWS: usize = 8;

pub struct Tiling {
    /// The loops, the innermost first. There are at least two.
    pub sizes: SmallVec<[usize; 6]>,
    /// The most of the first two that a tile takes. It has several rows only if they are whole.
    pub tile: [usize; 2],
    /// Whether vectors run across the rows.
    pub is_across: bool,
}

impl Tiling {
    pub fn new(chain: &Chain, sizes: SmallVec<[usize; 6]>) -> Tiling {
        let whole = chain.links.iter().filter(|link| !link.is_per_row);
        let widest = whole.flat_map(Link::reads).map(|place| place.dtype.computed().size()).max();
        let area = if chain.row_len.is_some() { 2 * TILE_BYTES } else { TILE_BYTES } / widest.unwrap_or(4).max(4);
        let even =
            |len: usize, most: usize, unit: usize| len.div_ceil(len.div_ceil(most)).next_multiple_of(unit).min(len);
        let is_across = chain.row_len.is_some_and(|len| len < SHORT_ROW);
        let width = if chain.row_len.is_some() { sizes[0] } else { even(sizes[0], area, 64) };
        // What is done once for each row needs a few of them to repay its calls.
        let least =
            if chain.links.iter().any(|link| link.is_per_row) { (4 * area / width).clamp(1, LEAST_ROWS) } else { 1 };
        let most = if width < sizes[0] { 1 } else { (area / width).clamp(least, ZEROS.len()) };
        Tiling { tile: [width, even(sizes[1], most, if is_across { 32 } else { 1 })], sizes, is_across }
    }

    /// The index of each loop's second step.
    pub fn cuts(&self) -> impl Iterator<Item = usize> {
        self.sizes.iter().scan(1, |index, size| Some(std::mem::replace(index, *index * size)))
    }

    pub fn total(&self) -> usize {
        self.sizes.iter().product()
    }

    /// Whether one tile covers a loop.
    pub fn spans(&self, depth: usize) -> bool {
        self.sizes[depth] <= self.tile.get(depth).copied().unwrap_or(1)
    }

    pub fn shows_same_tile(&self, strides: &[isize]) -> bool {
        strides.iter().enumerate().all(|(depth, &stride)| stride == 0 || self.spans(depth))
    }

    /// The length and the number of the lines that a kernel runs along, in a tile of this width and height.
    #[inline(always)]
    pub fn lines(&self, [width, height]: [usize; 2], is_per_row: bool) -> [usize; 2] {
        match () {
            _ if is_per_row => [height, 1],
            _ if self.is_across => [height, width],
            _ => [width, height],
        }
    }
}
