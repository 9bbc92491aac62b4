//! The path of small calls: host memory reached with no [`Call`](super::Call), which would cost more than the work.

use std::mem::MaybeUninit;

use super::cpu::cast;
use super::cpu::line;
use super::cpu::map::TILE;
use super::cpu::reduce::{COLUMN_CHUNK, ROW_CHUNK, ZEROS};
use crate::dtype::{DType, Element, Scalar, with_element};
use crate::formula::reduce::Rows;
use crate::formula::{Kernel, ReduceKernel};
use crate::storage::{Buffer, audit};
use crate::strided::Snapshot;

/// The most results that [`reduce`] takes.
const RESULTS: usize = 128;

/// Whether [`reduce`] takes this shape: it has few results, and each is one chunk of the engine's.
#[inline]
pub fn can_reduce([matrices, len, columns]: [usize; 3]) -> bool {
    (1..=RESULTS).contains(&(matrices * columns))
        && (1..=if columns == 1 { ROW_CHUNK } else { COLUMN_CHUNK }).contains(&len)
        && matrices * len * columns <= ROW_CHUNK
}

/// Folds each column of a few contiguous matrices into the contiguous `out`, with no plan.
///
/// # Safety
/// `input` holds such matrices in the kernel's dtype, within [`can_reduce`], and `out` has room for the results.
#[inline]
pub unsafe fn reduce(
    kernel: ReduceKernel,
    out: (*mut u8, DType),
    input: &Snapshot,
    [matrices, len, columns]: [usize; 3],
) {
    let mut totals = [const { MaybeUninit::<u128>::uninit() }; RESULTS];
    let _access = audit::permit();
    let (totals, size) = (totals.as_mut_ptr().cast::<u8>(), input.dtype().size());
    // SAFETY: the caller's promise.
    unsafe {
        if columns == 1 {
            (kernel.rows)(
                totals,
                Rows { first: input.ptr(), pitch: (len * size) as isize },
                ZEROS.as_ptr(),
                len,
                matrices,
            );
        } else {
            for first in (0..matrices).map(|matrix| matrix * columns) {
                let rows = Rows { first: input.ptr().add(first * len * size), pitch: (columns * size) as isize };
                (kernel.columns)(totals.add(first * kernel.accumulator.size()), rows, ZEROS.as_ptr(), len, columns);
            }
        }
        (cast::kernel(kernel.accumulator, out.1).run)(out.0, [totals.cast_const(); _], matrices * columns)
    }
}

/// How an input of a small call is broadcast: result `i` reads its element `i / hold % period`.
#[derive(Clone, Copy)]
pub struct Spread {
    pub first: *const u8,
    pub dtype: DType,
    /// In bytes.
    pub step: usize,
    pub hold: usize,
    pub period: usize,
    /// The bytes from one period to the next, which are 0 unless the `hold` is 1.
    pub pitch: usize,
}

/// The most elements of a small call that computes in `dtype`.
#[inline]
pub fn most_spread(dtype: DType) -> usize {
    if dtype == DType::C128 { TILE } else { 2 * TILE }
}

/// Runs a kernel once, on whole operands that are staged if need be.
///
/// # Safety
/// `out` has room for `len` contiguous elements of `dtype`, from one to [`most_spread`] for each of the kernel's dtypes.
/// Each input holds its periods, is the output or apart from it, and has a `hold * period` that divides `len`.
#[inline(always)]
pub unsafe fn run_spread(kernel: &Kernel, out: *mut u8, dtype: DType, inputs: &[Spread], len: usize) {
    // SAFETY: the caller's promise.
    unsafe { line::run_spread(kernel, out, dtype, inputs, len) }
}

/// The first byte of a host buffer, for a small call to work on.
#[inline(always)]
pub fn start_of(buffer: &Buffer) -> *mut u8 {
    let _access = audit::permit();
    buffer.ptr()
}

/// The elements of a contiguous host tensor.
pub fn read_scalars(tensor: Snapshot) -> impl ExactSizeIterator<Item = Scalar> {
    assert!(tensor.is_contiguous());
    (0..tensor.numel()).map(move |i| {
        let _access = audit::permit();
        // SAFETY: a contiguous snapshot holds `numel` aligned elements.
        with_element!(tensor.dtype(), T => unsafe { tensor.ptr().cast::<T>().add(i).read() }.to_scalar())
    })
}

/// # Safety
/// `to` has room for all the values in `dtype`.
#[inline]
pub unsafe fn write_scalars(to: *mut u8, dtype: DType, values: impl Iterator<Item = Scalar>) {
    with_element!(dtype, T => for (i, value) in values.enumerate() {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<T>().add(i).write(T::from_scalar(value)) }
    })
}

/// # Safety
/// `to` has room for `count` elements of `dtype`.
#[inline(always)]
pub unsafe fn repeat(to: *mut u8, value: Scalar, dtype: DType, count: usize) {
    with_element!(dtype, T => {
        let value = T::from_scalar(value);
        // SAFETY: the caller's promise.
        (0..count).for_each(|i| unsafe { to.cast::<T>().add(i).write(value) })
    })
}
