//! Loading NVIDIA's driver, and finding out whether a program that chooses "cuda" will work.

use std::ffi::c_void;
use std::sync::OnceLock;

use cudarc::driver::sys::CUdevice_attribute::{self, *};

use crate::library::Library;
use crate::{Error, Result};

/// By its versioned name, since a toolkit's stub has the bare one.
pub(crate) static DRIVER: Library =
    Library::new("driver", &[], "libcuda.so.1").advising("install the driver (libcuda.so.1), or use the cpu device");
static MANAGEMENT: Library = Library::new("NVML", &[], "libnvidia-ml.so.1");

/// CUDA 13.0, which came with driver 580.
const LEAST_VERSION: i32 = 13_000;
const LEAST_CAPABILITY: (i32, i32) = (7, 5);

static STARTED: OnceLock<Result<usize>> = OnceLock::new();

/// This does not start the driver.
fn check_version() -> Result<()> {
    let mut version = 0;
    // SAFETY: the result has room.
    unsafe { driver!(cuDriverGetVersion(&mut version)) }?;
    let (major, minor) = (version / 1000, version % 1000 / 10);
    let refusal = || format!("expected NVIDIA's driver 580 or later, for CUDA 13, got one for CUDA {major}.{minor}");
    if version >= LEAST_VERSION { Ok(()) } else { Err(Error::new(refusal())) }
}

/// Starts the driver, after which forked children cannot use it, and gives the number of GPUs.
pub(crate) fn start() -> Result<usize> {
    let start = || {
        let mut count = 0;
        check_version()?;
        // SAFETY: neither has preconditions but their order.
        unsafe { driver!(cuInit(0)).and_then(|()| driver!(cuDeviceGetCount(&mut count))) }.map(|()| count as usize)
    };
    STARTED.get_or_init(start).clone()
}

/// The driver must have started.
pub(crate) fn attribute(index: u8, attribute: CUdevice_attribute) -> Result<i32> {
    let (mut device, mut value) = (0, 0);
    // SAFETY: each result has room.
    unsafe {
        driver!(cuDeviceGet(&mut device, index.into()))?;
        driver!(cuDeviceGetAttribute(&mut value, attribute, device)).map(|()| value)
    }
}

/// Refuses a GPU that CUDA 13 cannot compile for.
pub(crate) fn capability(index: u8) -> Result<(i32, i32)> {
    let major = attribute(index, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(index, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    let refusal = || format!("expected a GPU of compute capability 7.5 or later, got {major}.{minor}");
    if (major, minor) >= LEAST_CAPABILITY { Ok((major, minor)) } else { Err(Error::new(refusal())) }
}

fn has_software() -> bool {
    check_version().is_ok() && crate::compile::LIBRARY.is_installed() && crate::blas::LIBRARY.is_installed()
}

/// Whether the first GPU, its driver, the compiler and cuBLAS all suit. It starts the driver if the others do.
pub fn is_available() -> bool {
    static IS_AVAILABLE: OnceLock<bool> = OnceLock::new();
    *IS_AVAILABLE.get_or_init(|| has_software() && start().is_ok_and(|count| count > 0) && capability(0).is_ok())
}

/// How many GPUs there are, if CUDA is available. It starts the driver only where NVML cannot tell.
pub fn device_count() -> usize {
    let without_starting = || if has_software() { count_by_management() } else { Some(0) };
    let known = STARTED.get().is_none().then(without_starting).flatten();
    known.unwrap_or_else(|| if is_available() { start().unwrap_or(0) } else { 0 })
}

/// NVML sees every GPU, in an order of its own. So it can tell only if all of them suit.
fn count_by_management() -> Option<usize> {
    let (mut count, mut device, mut found) = (0u32, std::ptr::null_mut::<c_void>(), (0, 0));
    // SAFETY: these are the functions' documented types, and each result has room.
    unsafe {
        let start: extern "C" fn() -> i32 = MANAGEMENT.symbol("nvmlInit_v2").ok()?;
        let counted: extern "C" fn(*mut u32) -> i32 = MANAGEMENT.symbol("nvmlDeviceGetCount_v2").ok()?;
        let handle: extern "C" fn(u32, *mut *mut c_void) -> i32 =
            MANAGEMENT.symbol("nvmlDeviceGetHandleByIndex_v2").ok()?;
        let capability: extern "C" fn(*mut c_void, *mut i32, *mut i32) -> i32 =
            MANAGEMENT.symbol("nvmlDeviceGetCudaComputeCapability").ok()?;
        let suits = |index| {
            handle(index, &mut device) == 0
                && capability(device, &mut found.0, &mut found.1) == 0
                && found >= LEAST_CAPABILITY
        };
        (start() == 0 && counted(&mut count) == 0 && (0..count).all(suits)).then_some(())?;
    }
    match std::env::var("CUDA_VISIBLE_DEVICES") {
        Ok(list) => visible(&list, count as usize),
        Err(_) => Some(count as usize),
    }
}

/// The list ends at the first index that names no GPU. Names and repeats are left to the driver.
fn visible(list: &str, count: usize) -> Option<usize> {
    let mut seen = Vec::new();
    for entry in list.split_terminator(',') {
        match entry.trim().parse::<i64>().ok()? {
            index if seen.contains(&index) => return None,
            index if (0..count as i64).contains(&index) => seen.push(index),
            _ => break,
        }
    }
    Some(seen.len())
}

#[cfg(test)]
mod tests {
    #[test]
    fn visible_devices_are_counted_as_the_driver_does() {
        let counts = ["", "1", "2,0", "0,-1,1", "0,7,1", "0,0", "GPU-8932f937"].map(|list| super::visible(list, 3));
        assert_eq!(counts, [Some(0), Some(1), Some(2), Some(1), Some(1), None, None]);
    }
}
