//! Strided arrays of six dimensions, and copies between them. Every operand is packed and delivered through these.

use std::ops::Range;

use smallvec::SmallVec;

use crate::backend::cpu::gemm::{Matrix, Vector, prefetch};
use crate::backend::cpu::grid::Grid;
use crate::dtype::DType;

/// The dimensions of images. Filters have their result's channel in place of the image, and taps in place of pixels.
pub const IMAGE: usize = 0;
pub const GROUP: usize = 1;
pub const CHANNEL: usize = 2;
/// The first of depth, height and width.
pub const SPACE: usize = 3;
const RANK: usize = 6;

/// How far ahead of a row its source is fetched.
const AHEAD: usize = 256;

/// Strides count elements. An array is only an address: the unsafe code that follows it answers for bounds and races.
#[derive(Clone, Copy)]
pub struct Array {
    pub ptr: *mut u8,
    pub dtype: DType,
    pub sizes: [usize; RANK],
    pub strides: [isize; RANK],
}

// SAFETY: it is only an address.
unsafe impl Sync for Array {}

#[derive(Clone, Copy)]
struct Loop {
    size: usize,
    to: isize,
    from: isize,
}

impl Array {
    /// Row-major, with no gaps.
    pub fn dense(ptr: *mut u8, dtype: DType, sizes: [usize; RANK]) -> Array {
        let mut strides = [1; RANK];
        for dim in (1..RANK).rev() {
            strides[dim - 1] = strides[dim] * sizes[dim] as isize;
        }
        Array { ptr, dtype, sizes, strides }
    }

    /// The channels of a pixel side by side, and pixels `pitch` apart. There is one group.
    pub fn interleaved(ptr: *mut u8, dtype: DType, sizes: [usize; RANK], pitch: usize) -> Array {
        let [images, _, _, depth, height, width] = sizes;
        let [image, z, y, x, _, channel] = Array::dense(ptr, dtype, [images, depth, height, width, 1, pitch]).strides;
        Array { ptr, dtype, sizes, strides: [image, 0, channel, z, y, x] }
    }

    pub fn len(&self) -> usize {
        self.sizes.iter().product()
    }

    /// Whether it has no gaps, and the channels of each pixel lie together.
    pub fn is_dense_by_pixels(&self) -> bool {
        let mut len = 1;
        [CHANNEL, GROUP, SPACE + 2, SPACE + 1, SPACE, IMAGE].into_iter().all(|dim| {
            let inner = len;
            len *= self.sizes[dim];
            self.sizes[dim] == 1 || self.strides[dim] == inner as isize
        })
    }

    /// For dense images, the channels of a pixel if those lie together, or else the pixels of a plane.
    pub fn row_len(&self) -> usize {
        let dims = if self.is_interleaved() { GROUP..SPACE } else { SPACE..RANK };
        self.sizes[dims].iter().product()
    }

    /// Covers this part of dense images with rectangles in their rows of `row_len`: a first element, a width and a height.
    pub fn for_rectangles(&self, row_len: usize, visit: &mut dyn FnMut(*const u8, usize, usize)) {
        let mut dims: SmallVec<[_; RANK]> = self.strides.into_iter().zip(self.sizes).filter(|dim| dim.1 > 1).collect();
        dims.sort_unstable();
        let (mut width, mut height) = (1, 1);
        dims.retain(|&mut (stride, size)| {
            match stride as usize {
                stride if stride == width && stride < row_len => width *= size,
                stride if stride == height * row_len => height *= size,
                _ => return true,
            }
            false
        });
        for at in 0..dims.iter().map(|dim| dim.1).product() {
            let (mut offset, mut rest) = (0, at);
            for &(stride, size) in &dims {
                (offset, rest) = (offset + stride * (rest % size) as isize, rest / size);
            }
            visit(self.at(offset), width, height);
        }
    }

    /// The address that is `elements` after the first element.
    #[inline]
    pub fn at(&self, elements: isize) -> *mut u8 {
        self.ptr.wrapping_offset(elements.wrapping_mul(self.dtype.size() as isize))
    }

    #[inline]
    pub fn stepped(mut self, dim: usize, first: usize, step: usize, count: usize) -> Array {
        self.ptr = self.at(self.strides[dim].wrapping_mul(first as isize));
        (self.sizes[dim], self.strides[dim]) = (count, self.strides[dim].wrapping_mul(step as isize));
        self
    }

    #[inline]
    pub fn narrowed(self, dim: usize, range: &Range<usize>) -> Array {
        self.stepped(dim, range.start, 1, range.len())
    }

    pub fn swapped(mut self, a: usize, b: usize) -> Array {
        self.sizes.swap(a, b);
        self.strides.swap(a, b);
        self
    }

    /// Whether neighbouring channels, or groups of one channel, are closer in memory than neighbouring pixels.
    pub fn is_interleaved(&self) -> bool {
        let closest = |dims: Range<usize>| {
            dims.filter(|&dim| self.sizes[dim] > 1).map(|dim| self.strides[dim].unsigned_abs()).min()
        };
        closest(GROUP..SPACE).is_some_and(|channels| closest(SPACE..RANK).is_none_or(|pixels| channels < pixels))
    }

    /// Takes the values of `source`, converting their dtype.
    ///
    /// # Safety
    /// Both arrays are valid at this one's sizes, and apart.
    pub unsafe fn copy_from(&self, source: &Array) {
        if self.sizes.contains(&0) {
            return;
        }
        let [cols, rows, planes, outer @ ..] = self.loops(source);
        let (inner, mut index, mut to, mut from) = ([cols, rows, planes], [0; RANK - 3], 0, 0);
        loop {
            // SAFETY: the caller's promise; the planes are the arrays', and as floats their bits are only moved.
            unsafe {
                match (self.dtype == source.dtype).then(|| self.dtype.size()) {
                    Some(4) => with_vector!(f32, move_planes(self.at(to), source.at(from), &inner)),
                    Some(8) => with_vector!(f64, move_planes(self.at(to), source.at(from), &inner)),
                    _ => (0..planes.size as isize).for_each(|plane| {
                        let from = source.grid(from + plane * planes.from, cols.from, rows.from);
                        self.grid(to + plane * planes.to, cols.to, rows.to).copy_from(from, cols.size, rows.size)
                    }),
                }
            }
            let Some(depth) = (0..outer.len()).find(|&depth| index[depth] + 1 < outer[depth].size) else { return };
            for (index, inner) in index[..depth].iter_mut().zip(outer) {
                let steps = std::mem::take(index) as isize;
                (to, from) = (to - steps * inner.to, from - steps * inner.from);
            }
            index[depth] += 1;
            (to, from) = (to + outer[depth].to, from + outer[depth].from);
        }
    }

    fn grid(&self, first: isize, step: isize, pitch: isize) -> Grid {
        let size = self.dtype.size() as isize;
        Grid { ptr: self.at(first), step: step * size, pitch: pitch * size, dtype: self.dtype }
    }

    /// The fewest loops of a copy, innermost first. The first two include the one along which each side is densest.
    fn loops(&self, source: &Array) -> [Loop; RANK] {
        let (mut sorted, mut count) = ([Loop { size: 1, to: 1, from: 1 }; RANK], 0);
        let mut loops = sorted;
        for dim in (0..RANK).rev().filter(|&dim| self.sizes[dim] > 1) {
            let mut at = count;
            while at > 0 && sorted[at - 1].to > self.strides[dim] {
                (sorted[at], at) = (sorted[at - 1], at - 1);
            }
            sorted[at] = Loop { size: self.sizes[dim], to: self.strides[dim], from: source.strides[dim] };
            count += 1;
        }
        let mut merged = 0;
        for &outer in &sorted[..count] {
            let joins =
                |inner: &Loop| [inner.to, inner.from].map(|x| x * inner.size as isize) == [outer.to, outer.from];
            match loops[..merged].last_mut().filter(|inner| joins(inner)) {
                Some(inner) => inner.size *= outer.size,
                None => (loops[merged], merged) = (outer, merged + 1),
            }
        }
        if loops[0].from != 1
            && let Some(at) = loops[..merged].iter().position(|outer| outer.from == 1)
        {
            loops[1..=at].rotate_right(1);
        }
        loops
    }
}

/// Runs `$body` for the starts of pieces of `$step` that cover `0..$len`, which is no shorter. The last piece may
/// overlap the one before.
macro_rules! cover {
    ($at:ident in $len:expr, $step:expr, $body:expr) => {{
        let (last, mut $at) = ($len - $step, 0);
        loop {
            $body;
            if $at == last {
                break;
            }
            $at = last.min($at + $step);
        }
    }};
}

/// # Safety
/// The planes are valid and apart, and the processor has `V`'s instruction set.
unsafe fn move_planes<V: Vector>(to: *mut u8, from: *mut u8, loops: &[Loop; 3]) {
    // SAFETY: the caller's promise; every piece is within the planes.
    unsafe {
        V::compiled(
            #[inline(always)]
            move || {
                let [cols, rows, planes] = *loops;
                let to = Matrix::<V::Element> { ptr: to.cast(), row_stride: rows.to, col_stride: cols.to };
                let from = Matrix::<V::Element> { ptr: from.cast(), row_stride: rows.from, col_stride: cols.from };
                let (rows, cols, size) = (rows.size, cols.size, size_of::<V::Element>());
                macro_rules! for_planes {
                    (|$to:ident, $from:ident| $body:expr) => {
                        for plane in 0..planes.size as isize {
                            let $to = $to.shifted(plane * planes.to * size as isize);
                            let $from = $from.shifted(plane * planes.from * size as isize);
                            $body
                        }
                    };
                }
                match (to.col_stride, from.col_stride) {
                    (1, 1) if cols >= V::LANES => for_planes!(|to, from| for row in 0..rows {
                        let (to, from) = (to.at(row, 0), from.at(row, 0));
                        cover!(col in cols, V::LANES, {
                            prefetch(from.wrapping_add(col + AHEAD));
                            V::load(from.add(col)).store(to.add(col));
                        })
                    }),
                    (1, 1) if cols >= 16 / size => for_planes!(|to, from| for row in 0..rows {
                        let (to, from) = (to.at(row, 0), from.at(row, 0));
                        cover!(col in cols, 16 / size, to.add(col).cast::<[u8; 16]>().write(*from.add(col).cast()))
                    }),
                    (1, 2) if cols >= V::LANES => for_planes!(|to, from| for row in 0..rows {
                        let (to, from) = (to.at(row, 0), from.at(row, 0));
                        cover!(col in cols, V::LANES, V::load_alternate(from.add(2 * col), V::LANES).store(to.add(col)))
                    }),
                    (1, _) if from.row_stride == 1 && rows.min(cols) >= V::SQUARE => {
                        let (to, from) = (Matrix { col_stride: 1, ..to }, Matrix { row_stride: 1, ..from });
                        // The side whose lines lie further apart is followed along them, a few at a time.
                        let by_rows = to.row_stride >= from.col_stride;
                        let (outers, inners) = if by_rows { (rows, cols) } else { (cols, rows) };
                        for_planes!(|to, from| cover!(outer in outers, V::SQUARE, cover!(inner in inners, V::SQUARE, {
                            let (row, col) = if by_rows { (outer, inner) } else { (inner, outer) };
                            V::transpose(from.starting_at(row, col), to.starting_at(row, col));
                        })))
                    }
                    _ => {
                        let (to, from, rows, cols) = match cols < rows.min(8) {
                            true => (to.transposed(), from.transposed(), cols, rows),
                            false => (to, from, rows, cols),
                        };
                        for_planes!(|to, from| for row in 0..rows {
                            for col in 0..cols {
                                to.at(row, col).write(*from.at(row, col));
                            }
                        })
                    }
                }
            },
        )
    }
}
