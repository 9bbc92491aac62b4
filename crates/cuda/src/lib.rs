//! CUDA device discovery. The driver is loaded on first use, so building and importing need no CUDA.

use std::sync::LazyLock;

use cudarc::driver::{result, sys};

/// How many CUDA devices the driver reports; 0 without a working driver.
pub fn device_count() -> usize {
    static COUNT: LazyLock<usize> = LazyLock::new(|| {
        // cudarc panics on any other call when the library is missing.
        // SAFETY: this only opens NVIDIA's driver library, whose initialisers have no preconditions.
        if !unsafe { sys::is_culib_present() } {
            return 0;
        }
        result::init().and_then(|()| result::device::get_count()).map_or(0, |count| count as usize)
    });
    *COUNT
}
