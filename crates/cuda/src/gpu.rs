//! A GPU, and its context.

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::OnceLock;

use cudarc::driver::sys::{self, CUcontext, CUdevice, CUdevice_attribute::*, CUstream};
use parking_lot::Mutex;

use crate::kernel::Functions;
use crate::library::Handles;
use crate::memory::Allocator;
use crate::transfer::InFlight;
use crate::{Error, Result};

/// The legacy default stream, which PyTorch and CuPy also start on.
pub(crate) const STREAM: CUstream = null_mut();

/// Empty until the driver has been looked for.
static GPUS: OnceLock<Result<Vec<OnceLock<Gpu>>>> = OnceLock::new();

#[cold]
fn start_driver() -> Result<Vec<OnceLock<Gpu>>> {
    let mut count = 0;
    // SAFETY: the driver's initialisers have no preconditions, and it is called only if present.
    unsafe {
        if !sys::is_culib_present() {
            let advice = "install the driver, or use the cpu device";
            return Err(Error::new(format!("expected NVIDIA's driver (libcuda.so.1), got none; {advice}")));
        }
        driver!(cuInit(0))?;
        driver!(cuDeviceGetCount(&mut count))?;
    }
    Ok((0..count).map(|_| OnceLock::new()).collect())
}

/// How many GPUs the driver reports; 0 without a working driver.
pub fn device_count() -> usize {
    GPUS.get_or_init(start_driver).as_ref().map_or(0, Vec::len)
}

#[inline]
fn slot(gpus: &[OnceLock<Gpu>], index: u8) -> Result<&OnceLock<Gpu>> {
    gpus.get(usize::from(index)).ok_or_else(|| {
        Error::new(format!("expected a GPU index below {}, the number of GPUs, got {index}", gpus.len()))
    })
}

pub struct Gpu {
    pub index: u8,
    pub name: String,
    pub capability: (i32, i32),
    pub multiprocessors: usize,
    pub(crate) context: CUcontext,
    pub(crate) allocator: Allocator,
    pub(crate) functions: Functions,
    pub(crate) libraries: Handles,
    pub(crate) in_flight: Mutex<InFlight>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Gpu {}
// SAFETY: as above.
unsafe impl Sync for Gpu {}

/// Keeps a GPU's context current, and then gives the thread back the one that another library may have chosen.
pub(crate) struct Current {
    displaced: Option<CUcontext>,
}

impl Drop for Current {
    #[inline]
    fn drop(&mut self) {
        if let Some(displaced) = self.displaced {
            // SAFETY: this context, or none if it is null, was current on this thread.
            unsafe { sys::cuCtxSetCurrent(displaced) };
        }
    }
}

impl Gpu {
    /// Opens the GPU on first use.
    #[inline]
    pub fn get(index: u8) -> Result<&'static Gpu> {
        let slot = slot(GPUS.get_or_init(start_driver).as_ref().map_err(Error::clone)?, index)?;
        match slot.get() {
            Some(gpu) => Ok(gpu),
            None => Gpu::open(index).map(|gpu| slot.get_or_init(|| gpu)),
        }
    }

    /// The GPU if this process has used it. This does not load the driver, and only a loaded one can refuse the index.
    pub fn if_open(index: u8) -> Result<Option<&'static Gpu>> {
        let Some(Ok(gpus)) = GPUS.get() else { return Ok(None) };
        slot(gpus, index).map(OnceLock::get)
    }

    /// The GPUs that this process has used.
    pub fn opened() -> impl Iterator<Item = &'static Gpu> {
        GPUS.get().into_iter().flatten().flatten().filter_map(OnceLock::get)
    }

    #[cold]
    fn open(index: u8) -> Result<Gpu> {
        let (mut device, mut context, mut name): (CUdevice, _, _) = (0, null_mut(), [0u8; 256]);
        // SAFETY: the driver is initialised, and each result has room.
        unsafe {
            driver!(cuDeviceGet(&mut device, index.into()))?;
            driver!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, device))?;
            driver!(cuDevicePrimaryCtxRetain(&mut context, device))?;
        }
        let attribute = |attribute| {
            let mut value = 0;
            // SAFETY: as above.
            unsafe { driver!(cuDeviceGetAttribute(&mut value, attribute, device)) }.map(|()| value)
        };
        let _current = enter(context, index)?;
        Ok(Gpu {
            index,
            name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
            capability: (
                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            ),
            multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
            context,
            allocator: Allocator::new(index)?,
            functions: Functions::default(),
            libraries: Handles::default(),
            in_flight: Mutex::default(),
        })
    }

    /// Every call for this GPU, to the driver or a library, is made while the guard lives.
    #[inline]
    pub(crate) fn enter(&self) -> Result<Current> {
        enter(self.context, self.index)
    }

    /// Waits for the work on every stream.
    pub fn synchronize(&self) -> Result<()> {
        let _current = self.enter()?;
        // SAFETY: a context is current.
        unsafe { driver!(cuCtxSynchronize()) }?;
        self.release_finished_transfers();
        Ok(())
    }
}

#[inline]
fn enter(context: CUcontext, index: u8) -> Result<Current> {
    let mut displaced = null_mut();
    // SAFETY: the context is retained for good.
    unsafe {
        driver!(cuCtxGetCurrent(&mut displaced))?;
        if displaced == context {
            return Ok(Current { displaced: None });
        }
        driver!(cuCtxSetCurrent(context))?;
    }
    // To CUDA's runtime a thread with no context is on GPU 0, so only that one can stay without moving other libraries.
    Ok(Current { displaced: (index != 0 || !displaced.is_null()).then_some(displaced) })
}
