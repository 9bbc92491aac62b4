//! The path of small calls: host memory reached with no [`Call`](super::Call), which would cost more than the work.

use std::mem::MaybeUninit;

use super::cpu::cast;
use super::cpu::reduce::{COLUMN_CHUNK, ROW_CHUNK};
use crate::dtype::{DType, Element, Scalar, with_element};
use crate::formula::ReduceKernel;
use crate::formula::reduce::Rows;
use crate::storage::{Buffer, audit};
use crate::strided::Snapshot;

/// The most results that [`reduce`] takes.
const RESULTS: usize = 128;

/// Whether [`reduce`] takes `count` results of `len` elements: they are few, and one chunk of the engine's.
#[inline]
pub fn can_reduce([count, len]: [usize; 2], by_rows: bool) -> bool {
    (1..=RESULTS).contains(&count)
        && (1..=if by_rows { ROW_CHUNK } else { COLUMN_CHUNK }).contains(&len)
        && count * len <= ROW_CHUNK
}

/// Folds each row of a small contiguous matrix, or each column, into the contiguous `out`, with no plan.
///
/// # Safety
/// `input` holds `count` results of `len` elements in the kernel's dtype, within [`can_reduce`], and `out` has room for
/// them.
#[inline]
pub unsafe fn reduce(
    kernel: ReduceKernel,
    out: (*mut u8, DType),
    input: &Snapshot,
    [count, len]: [usize; 2],
    by_rows: bool,
) {
    let (mut totals, centres) = ([const { MaybeUninit::<u128>::uninit() }; RESULTS], &[0f64; RESULTS]);
    let (run, width) = if by_rows { (kernel.rows, len) } else { (kernel.columns, count) };
    let _access = audit::permit();
    let rows = Rows { first: input.ptr(), pitch: (width * input.dtype().size()) as isize };
    // SAFETY: the caller's promise.
    unsafe {
        run(totals.as_mut_ptr().cast(), rows, centres.as_ptr(), len, count);
        (cast::kernel(kernel.accumulator, out.1).run)(out.0, [totals.as_ptr().cast(); _], count)
    }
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
