//! What the kernels need from a SIMD register, and a portable stand-in for one.

use std::array;
use std::ops::{Div, Range};

use super::{GemmElement, Matrix};
pub use crate::parallel::prefetch;

/// Every method is unsafe because it needs its instruction set, and valid memory behind the lanes that it touches.
pub trait Vector: Copy {
    type Element: GemmElement;
    const LANES: usize;
    /// Vectors across a tile: as many as the registers hold, at most four.
    const TILE_VECTORS: usize;
    const TILE_COLS: usize = Self::LANES * Self::TILE_VECTORS;
    /// The elements in a cache line.
    const LINE: usize = 64 / size_of::<Self::Element>();
    /// The side of the square that `transpose` moves. It divides `LANES`.
    const SQUARE: usize;
    /// The size of a packed block of `b`. It must fit the L2 cache only if the kernel outruns the L3 cache.
    const BLOCK_BYTES: usize = 1 << 20;

    /// Runs `body`, an `#[inline(always)]` closure, as a function of its own, compiled for this instruction set.
    unsafe fn compiled(body: impl FnOnce());
    unsafe fn splat(value: Self::Element) -> Self;
    unsafe fn load(from: *const Self::Element) -> Self;
    unsafe fn store(self, to: *mut Self::Element);
    /// Reads only the first `count` lanes, from 1 to `LANES`. The others are zero.
    unsafe fn load_first(from: *const Self::Element, count: usize) -> Self;
    unsafe fn store_first(self, to: *mut Self::Element, count: usize);
    /// As `load_first`, from elements that are `step` apart.
    #[inline(always)]
    unsafe fn load_strided(from: *const Self::Element, step: usize, count: usize) -> Self {
        let mut lanes = [GemmElement::ZERO; MAX_LANES];
        // SAFETY: the caller's promise, and no vector is longer than the array.
        unsafe {
            (0..count.min(Self::LANES)).for_each(|lane| lanes[lane] = *from.add(lane * step));
            Self::load(lanes.as_ptr())
        }
    }
    /// `load_strided` with a step of 2. It may also read the elements in between.
    #[inline(always)]
    unsafe fn load_alternate(from: *const Self::Element, count: usize) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self::load_strided(from, 2, count) }
    }
    /// Marks some of the elements that two vectors hold.
    #[inline(always)]
    fn window(elements: Range<usize>) -> Window {
        (((1u64 << elements.end) - 1) >> elements.start << elements.start) as Window
    }
    /// The even and the odd elements of two vectors. Those outside `window` are not read, and are zero.
    #[inline(always)]
    unsafe fn load_pairs(from: *const Self::Element, window: Window) -> [Self; 2] {
        let mut lanes = [[GemmElement::ZERO; MAX_LANES]; 2];
        // SAFETY: the caller's promise.
        unsafe {
            for at in (0..2 * Self::LANES).filter(|at| window >> at & 1 == 1) {
                lanes[at % 2][at / 2] = *from.wrapping_add(at);
            }
            [Self::load(lanes[0].as_ptr()), Self::load(lanes[1].as_ptr())]
        }
    }
    /// The reverse of `load_pairs`.
    #[inline(always)]
    unsafe fn store_pairs([even, odd]: [Self; 2], to: *mut Self::Element, window: Window) {
        let mut lanes = [[GemmElement::ZERO; MAX_LANES]; 2];
        // SAFETY: the caller's promise.
        unsafe {
            even.store(lanes[0].as_mut_ptr());
            odd.store(lanes[1].as_mut_ptr());
            for at in (0..2 * Self::LANES).filter(|at| window >> at & 1 == 1) {
                *to.wrapping_add(at) = lanes[at % 2][at / 2];
            }
        }
    }
    unsafe fn plus(self, other: Self) -> Self;
    unsafe fn minus(self, other: Self) -> Self;
    unsafe fn times(self, other: Self) -> Self;
    unsafe fn times_plus(self, factor: Self, addend: Self) -> Self;
    /// The [`lane_total`] of each, in some order of addition that is the same for all.
    #[inline(always)]
    unsafe fn totals(vectors: [Self; 8]) -> [Self::Element; 8] {
        let mut totals = [GemmElement::ZERO; 8];
        for (total, vector) in totals.iter_mut().zip(vectors) {
            // SAFETY: the caller's promise.
            *total = unsafe { lane_total(vector) };
        }
        totals
    }
    /// Copies a square from contiguous columns to contiguous rows.
    unsafe fn transpose(from: Matrix<Self::Element>, to: Matrix<Self::Element>);
}

/// A vector of `float32` that can finish a layer.
pub trait FloatVector: Vector<Element = f32> {
    /// A lane stays as it is unless it is beyond a bound, so NaN stays too.
    unsafe fn clamp(self, low: Self, high: Self) -> Self;
}

/// A vector of either floating-point type.
pub trait Dividing: Vector {
    unsafe fn over(self, divisor: Self) -> Self;
}

/// A bit for each element of two vectors.
pub type Window = u32;

/// The most lanes that any vector has.
pub const MAX_LANES: usize = 16;

/// The sum of a vector's lanes, by halves.
///
/// # Safety
/// The processor has `V`'s instruction set.
#[inline(always)]
pub unsafe fn lane_total<V: Vector>(vector: V) -> V::Element {
    #[inline(always)]
    fn halve<V: Vector, const HALF: usize>(lanes: &mut [V::Element; 16]) {
        for lane in 0..if HALF < V::LANES { HALF } else { 0 } {
            lanes[lane] = lanes[lane].plus(lanes[lane + HALF]);
        }
    }
    let mut lanes = [V::Element::ZERO; MAX_LANES];
    // SAFETY: the caller's promise, and no vector is longer than `lanes`.
    unsafe { vector.store(lanes.as_mut_ptr()) };
    // Spelled out, since a loop over the widths would keep the lanes in memory.
    halve::<V, 8>(&mut lanes);
    halve::<V, 4>(&mut lanes);
    halve::<V, 2>(&mut lanes);
    halve::<V, 1>(&mut lanes);
    lanes[0]
}

/// An array that the compiler maps onto the baseline registers.
#[derive(Clone, Copy)]
pub struct Portable<T, const LANES: usize, const TILE_VECTORS: usize>([T; LANES]);

impl<T: GemmElement, const LANES: usize, const TILE_VECTORS: usize> Vector for Portable<T, LANES, TILE_VECTORS> {
    type Element = T;
    const LANES: usize = LANES;
    const TILE_VECTORS: usize = TILE_VECTORS;
    const SQUARE: usize = LANES;

    #[inline(never)]
    unsafe fn compiled(body: impl FnOnce()) {
        body()
    }
    #[inline(always)]
    unsafe fn splat(value: T) -> Self {
        Self([value; LANES])
    }
    #[inline(always)]
    unsafe fn load(from: *const T) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { from.cast::<[T; LANES]>().read() })
    }
    #[inline(always)]
    unsafe fn store(self, to: *mut T) {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<[T; LANES]>().write(self.0) }
    }
    #[inline(always)]
    unsafe fn load_first(from: *const T, count: usize) -> Self {
        // SAFETY: the caller's promise.
        Self(array::from_fn(|lane| if lane < count { unsafe { *from.add(lane) } } else { T::ZERO }))
    }
    #[inline(always)]
    unsafe fn store_first(self, to: *mut T, count: usize) {
        // SAFETY: the caller's promise.
        unsafe { to.copy_from_nonoverlapping(self.0.as_ptr(), count) }
    }
    #[inline(always)]
    unsafe fn plus(self, other: Self) -> Self {
        Self(array::from_fn(|lane| self.0[lane].plus(other.0[lane])))
    }
    #[inline(always)]
    unsafe fn minus(self, other: Self) -> Self {
        Self(array::from_fn(|lane| self.0[lane].minus(other.0[lane])))
    }
    #[inline(always)]
    unsafe fn times(self, other: Self) -> Self {
        Self(array::from_fn(|lane| self.0[lane].times(other.0[lane])))
    }
    #[inline(always)]
    unsafe fn times_plus(self, factor: Self, addend: Self) -> Self {
        Self(array::from_fn(|lane| self.0[lane].times_plus(factor.0[lane], addend.0[lane])))
    }
    #[inline(always)]
    unsafe fn transpose(from: Matrix<T>, to: Matrix<T>) {
        // SAFETY: the caller's promise.
        unsafe {
            let cols: [Self; LANES] = array::from_fn(|col| Self::load(from.at(0, col)));
            (0..LANES).for_each(|row| Self(array::from_fn(|col| cols[col].0[row])).store(to.at(row, 0)));
        }
    }
}

impl<const LANES: usize, const TILE_VECTORS: usize> FloatVector for Portable<f32, LANES, TILE_VECTORS> {
    #[inline(always)]
    unsafe fn clamp(self, low: Self, high: Self) -> Self {
        Self(array::from_fn(|lane| {
            let raised = if low.0[lane] > self.0[lane] { low.0[lane] } else { self.0[lane] };
            if high.0[lane] < raised { high.0[lane] } else { raised }
        }))
    }
}

impl<T: GemmElement + Div<Output = T>, const LANES: usize, const TILE_VECTORS: usize> Dividing
    for Portable<T, LANES, TILE_VECTORS>
{
    #[inline(always)]
    unsafe fn over(self, divisor: Self) -> Self {
        Self(array::from_fn(|lane| self.0[lane] / divisor.0[lane]))
    }
}
