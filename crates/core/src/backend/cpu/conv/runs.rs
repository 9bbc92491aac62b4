//! Finds the stretches of an image that each tap reads, so that inner loops need not think of padding.

use std::ops::Range;

use crate::backend::cpu::gemm::{Vector, prefetch};
use crate::backend::cpu::scratch::{list_of, push};
use crate::backend::{Axis, Window};

/// How far ahead of a run its input is fetched.
const AHEAD: usize = 128;

/// Consecutive outputs in one row, and the inputs that one tap reads for them, a stride apart.
#[derive(Clone, Copy)]
pub struct Run {
    pub tap: usize,
    /// The first output, counted from the start of its tile.
    pub at: usize,
    pub from: usize,
    pub len: usize,
}

/// The `i` below `count` for which `i * step + shift` lies in the input of `axis`.
pub fn inside(axis: &Axis, count: usize, step: usize, shift: usize) -> Range<usize> {
    let reaching = |position: usize| position.saturating_sub(shift).div_ceil(step).min(count);
    reaching(axis.padding)..reaching(axis.padding + axis.input)
}

/// The runs of one tile of outputs at a time.
pub struct Runs {
    axes: [Axis; 3],
    image_stride: usize,
    /// For each axis and tap, the outputs that do not read padding.
    reach: [Vec<Range<usize>>; 3],
    tile: Range<usize>,
    runs: Vec<Run>,
}

impl Runs {
    pub fn new(window: &Window, image_stride: usize) -> Runs {
        let reach = |axis: Axis| {
            list_of((0..axis.kernel).map(|tap| inside(&axis, axis.output, axis.stride, tap * axis.dilation)))
        };
        Runs { axes: window.0, image_stride, reach: window.0.map(reach), tile: 0..0, runs: Vec::new() }
    }

    /// The runs of `tile`, by tap and then by output. Outputs are numbered on from one image to the next.
    pub fn of(&mut self, tile: Range<usize>) -> &[Run] {
        if tile != self.tile {
            self.tile = tile;
            self.find();
        }
        &self.runs
    }

    fn find(&mut self) {
        let ([depth, height, width], len) = (self.axes, self.tile.len());
        let (row, first_x) = (self.tile.start / width.output, self.tile.start % width.output);
        let (slice, first_y) = (row / height.output, row % height.output);
        let first = [slice / depth.output, slice % depth.output, first_y, first_x];
        let source = |axis: Axis, output: usize, tap: usize| output * axis.stride + tap * axis.dilation - axis.padding;
        self.runs.clear();
        let mut tap = 0;
        for (tap_z, zs) in self.reach[0].iter().enumerate() {
            for (tap_y, ys) in self.reach[1].iter().enumerate() {
                for (tap_x, xs) in self.reach[2].iter().enumerate() {
                    let ([mut image, mut z, mut y, mut x], mut at) = (first, 0);
                    while at < len {
                        let row_end = width.output.min(x + len - at);
                        let (start, end) = (x.max(xs.start), row_end.min(xs.end));
                        if start < end && zs.contains(&z) && ys.contains(&y) {
                            let row = source(depth, z, tap_z) * height.input + source(height, y, tap_y);
                            let from = image * self.image_stride + row * width.input + source(width, start, tap_x);
                            push(&mut self.runs, Run { tap, at: at + start - x, from, len: end - start });
                        }
                        (at, x, y) = (at + row_end - x, 0, y + 1);
                        if y == height.output {
                            (y, z) = (0, z + 1);
                            if z == depth.output {
                                (z, image) = (0, image + 1);
                            }
                        }
                    }
                    tap += 1;
                }
            }
        }
    }
}

// Each of these needs `V`'s instruction set, and valid memory behind the elements that it names.

/// Calls `$body` for each vector of `0..$len`, in a way that lets the compiler see which ones are whole.
macro_rules! for_vectors {
    ($V:ident, $len:expr, |$at:ident, $lanes:ident| $body:expr) => {{
        let (len, mut $at) = ($len, 0);
        while $at + $V::LANES <= len {
            let $lanes = $V::LANES;
            $body;
            $at += $V::LANES;
        }
        if $at < len {
            let $lanes = len - $at;
            $body;
        }
    }};
}

#[inline(always)]
pub unsafe fn load<V: Vector>(from: *const V::Element, step: usize, lanes: usize) -> V {
    // SAFETY: the caller's promise.
    unsafe {
        match step {
            1 if lanes == V::LANES => V::load(from),
            1 => V::load_first(from, lanes),
            2 => V::load_alternate(from, lanes),
            _ => V::load_strided(from, step, lanes),
        }
    }
}

#[inline(always)]
pub unsafe fn store<V: Vector>(values: V, to: *mut V::Element, lanes: usize) {
    // SAFETY: the caller's promise.
    unsafe { if lanes == V::LANES { values.store(to) } else { values.store_first(to, lanes) } }
}

#[inline(always)]
pub unsafe fn fill<V: Vector>(to: *mut V::Element, len: usize, value: V::Element) {
    // SAFETY: the caller's promise.
    unsafe { for_vectors!(V, len, |at, lanes| store(V::splat(value), to.add(at), lanes)) }
}

/// `to[i] = from[i * step]`.
#[inline(always)]
pub unsafe fn copy<V: Vector>(to: *mut V::Element, from: *const V::Element, step: usize, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        for_vectors!(V, len, |at, lanes| {
            prefetch(from.wrapping_add(at * step + AHEAD));
            store(load::<V>(from.add(at * step), step, lanes), to.add(at), lanes)
        })
    }
}
