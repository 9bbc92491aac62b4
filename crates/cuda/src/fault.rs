//! Bad indices that kernels meet. One is noted in the host's memory, and raised when the host next waits for that GPU.

use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::{LazyLock, OnceLock};

use cudarc::driver::sys;
use parking_lot::Mutex;

use crate::{Arguments, Error, Gpu, Result};

/// An index out of range.
#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub operation: &'static str,
    /// The caller's own number for how to word it.
    pub class: u8,
    pub dim: u64,
    pub size: u64,
    pub index: i64,
}

/// The address of a `Fault` of `fault.cuh`.
#[derive(Default)]
pub(crate) struct Record(OnceLock<usize>);

/// The operation and class that each site stands for, counted from 1.
static SITES: Mutex<Vec<(&'static str, u8)>> = Mutex::new(Vec::new());

thread_local!(static OPERATION: Cell<&'static str> = const { Cell::new("index") });

/// Names what this thread's next launches are for.
#[inline(always)]
pub fn name_operation(name: &'static str) {
    if crate::gpu::is_any_open() {
        OPERATION.set(name);
    }
}

impl Gpu {
    /// Appends the fields of a kernel's `Reporter`.
    pub fn add_reporter(&self, arguments: &mut Arguments, class: u8, dim: usize) -> Result<()> {
        let (site, mut sites) = ((OPERATION.get(), class), SITES.lock());
        let number = sites.iter().position(|known| *known == site).unwrap_or(sites.len());
        if number == sites.len() {
            sites.push(site);
        }
        if self.faults.0.get().is_none() {
            let (_current, mut record) = (self.enter()?, null_mut());
            // SAFETY: a context is current. With unified addresses, kernels reach such memory where the host does.
            unsafe {
                driver!(cuMemHostAlloc(&mut record, size_of::<[u64; 4]>(), sys::CU_MEMHOSTALLOC_PORTABLE))?;
                record.cast::<[u64; 4]>().write([0; 4]);
            }
            self.faults.0.get_or_init(|| record as usize);
        }
        arguments.sizes(self.faults.0.get().copied()).sizes([number + 1, dim]);
        Ok(())
    }

    /// With `CUDA_LAUNCH_BLOCKING=1`, waits for the current stream and raises its fault.
    pub fn wait_if_blocking(&self) -> Result<()> {
        static BLOCKS: LazyLock<bool> =
            LazyLock::new(|| std::env::var("CUDA_LAUNCH_BLOCKING").is_ok_and(|set| set == "1"));
        if *BLOCKS && !self.has_capture() {
            self.stream().synchronize().and_then(|()| self.check_faults())
        } else {
            Ok(())
        }
    }

    /// Raises, once, the first fault since the last.
    pub fn check_faults(&self) -> Result<()> {
        let Some(&record) = self.faults.0.get() else { return Ok(()) };
        let (record, sites) = (record as *mut [u64; 4], SITES.lock());
        // SAFETY: the record is never freed, and any bits are valid in it.
        let [site @ (1..), dim, size, index] = (unsafe { record.read_volatile() }) else { return Ok(()) };
        // SAFETY: as above.
        unsafe { record.cast::<u64>().write_volatile(0) };
        let (operation, class) = sites[site as usize - 1];
        let fault = Fault { operation, class, dim, size, index: index as i64 };
        Err(Error { fault: Some(Box::new(fault)), ..Error::new(format!("index {} is out of bounds", fault.index)) })
    }
}
