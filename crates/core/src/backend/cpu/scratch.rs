//! Per-thread working memory for kernels.

use std::cell::RefCell;

use crate::dtype::Element;

/// Larger blocks go back to the system after use.
const KEPT_BYTES: usize = 4 << 20;

#[repr(align(64))]
struct CacheLine(#[expect(dead_code)] [u8; 64]);

thread_local!(static SPARE: RefCell<Vec<Vec<CacheLine>>> = const { RefCell::new(Vec::new()) });

/// Uninitialised, cache-line-aligned memory that returns to its thread's stock when dropped.
pub struct Scratch(Vec<CacheLine>);

impl Scratch {
    /// For sizes that the kernel's blocking bounds.
    pub fn new(bytes: usize) -> Scratch {
        Scratch::try_new(bytes).expect("no memory for a small scratch block")
    }

    /// For sizes that follow the input.
    pub fn try_new(bytes: usize) -> Option<Scratch> {
        let mut lines = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
        lines.try_reserve_exact(bytes.div_ceil(size_of::<CacheLine>())).ok()?;
        Some(Scratch(lines))
    }

    pub fn ptr<T>(&mut self) -> *mut T {
        self.0.as_mut_ptr().cast()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.0.capacity() * size_of::<CacheLine>() <= KEPT_BYTES {
            SPARE.with_borrow_mut(|spare| spare.push(std::mem::take(&mut self.0)));
        }
    }
}

/// Scratch that grows to whatever is asked of it.
#[derive(Default)]
pub struct Memory {
    scratch: Option<Scratch>,
    initialised: usize,
}

impl Memory {
    #[inline]
    pub fn zeroed<T: Element>(&mut self, len: usize) -> &mut [T] {
        let bytes = len.saturating_mul(size_of::<T>());
        self.scratch.take_if(|scratch| scratch.0.capacity() * size_of::<CacheLine>() < bytes);
        // SAFETY: the scratch has room for this many bytes.
        unsafe { self.scratch.get_or_insert_with(|| Scratch::new(bytes)).ptr::<u8>().write_bytes(0, bytes) };
        self.initialised = bytes;
        self.contents()
    }

    /// The elements that `zeroed` last gave.
    #[inline]
    pub fn contents<T: Element>(&mut self) -> &mut [T] {
        let len = self.initialised / size_of::<T>();
        // SAFETY: the scratch is aligned, these bytes are initialised, and any bits are a valid element.
        self.scratch.as_mut().map_or(&mut [], |scratch| unsafe { std::slice::from_raw_parts_mut(scratch.ptr(), len) })
    }
}
