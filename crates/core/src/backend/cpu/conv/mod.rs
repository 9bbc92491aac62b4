//! Convolution and max pooling.

mod array;
mod convolve;
mod depthwise;
mod direct;
mod frame;
mod kernels;
mod plan;
mod pool;
mod runs;
mod weight;
mod winograd;

use std::ops::Range;

pub use convolve::{channels_last_gain, convolve};
pub use pool::max_pool;
pub use runs::inside;

use crate::strided::Snapshot;

/// The address of an operand's elements, which threads share.
struct Shared<T>(*mut T);

// SAFETY: it is only an address. The unsafe code that follows it answers for races.
unsafe impl<T: Sync> Sync for Shared<T> {}

impl<T> Shared<T> {
    fn of(operand: &Snapshot) -> Self {
        Shared(operand.ptr().cast())
    }

    #[inline(always)]
    fn at(&self, index: usize) -> *mut T {
        self.0.wrapping_add(index)
    }
}

/// The consecutive parts of at most `step` that cover `range`.
fn parts(range: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(step).map(move |start| start..range.end.min(start + step))
}

/// One of the [`parts`] of `0..len`.
fn part(len: usize, step: usize, index: usize) -> Range<usize> {
    index * step..len.min((index + 1) * step)
}
