//! Tells a GPU what each call touches, so that it can send several launches as one.

use rtensor_cuda::{Address, Writer};

use crate::storage::Buffer;

/// Runs the launches of one call. They may be held back only if nothing but the engine can reach their memory.
#[inline]
pub fn touching<'a, T>(
    writes: impl Iterator<Item = &'a Buffer> + Clone,
    reads: impl Iterator<Item = &'a Buffer> + Clone,
    writer: Option<Writer>,
    body: impl FnOnce() -> T,
) -> T {
    if !rtensor_cuda::is_gathering() || !writes.clone().chain(reads.clone()).all(Buffer::is_trackable) {
        return body();
    }
    let start = |buffer: &Buffer| buffer.address() as Address;
    rtensor_cuda::touching(writes.map(start), reads.map(start), writer, body)
}
