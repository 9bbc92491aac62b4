//! A GPU, and its context.

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cudarc::driver::sys::{CUcontext, CUdevice, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT};
use parking_lot::Mutex;

use crate::functions::Functions;
use crate::graph::Capture;
use crate::memory::Allocator;
use crate::transfer::InFlight;
use crate::{Error, Result, Stream, driver};

/// Empty until a GPU has been asked for.
static GPUS: OnceLock<Result<Vec<OnceLock<Gpu>>>> = OnceLock::new();
static IS_ANY_OPEN: AtomicBool = AtomicBool::new(false);

#[cold]
fn start_driver() -> Result<Vec<OnceLock<Gpu>>> {
    Ok((0..driver::start()?).map(|_| OnceLock::new()).collect())
}

/// Whether this process has used a GPU.
#[inline(always)]
pub fn is_any_open() -> bool {
    IS_ANY_OPEN.load(Relaxed)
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
    pub default_stream: &'static Stream,
    /// The default one, and every other that has been made.
    pub(crate) streams: Mutex<Vec<&'static Stream>>,
    pub(crate) context: CUcontext,
    pub(crate) allocator: Allocator,
    pub(crate) functions: Functions,
    pub(crate) faults: crate::fault::Record,
    pub(crate) capture: Mutex<Option<Capture>>,
    pub(crate) is_capturing: AtomicBool,
    pub(crate) in_flight: Mutex<InFlight>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Gpu {}
// SAFETY: as above.
unsafe impl Sync for Gpu {}

/// Keeps a GPU's context current, and then gives the thread back the one that another library may have chosen.
pub struct Current {
    displaced: Option<CUcontext>,
}

impl Drop for Current {
    #[inline]
    fn drop(&mut self) {
        if let Some(displaced) = self.displaced {
            // SAFETY: this context, or none if it is null, was current on this thread.
            drop(unsafe { driver!(cuCtxSetCurrent(displaced)) });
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
        let capability = driver::capability(index)?;
        // SAFETY: the driver is initialised, and each result has room.
        unsafe {
            driver!(cuDeviceGet(&mut device, index.into()))?;
            driver!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, device))?;
            driver!(cuDevicePrimaryCtxRetain(&mut context, device))?;
        }
        let (_current, default_stream) = (enter(context, index)?, Stream::leak(index, null_mut(), 0));
        IS_ANY_OPEN.store(true, Relaxed);
        Ok(Gpu {
            index,
            name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
            capability,
            multiprocessors: driver::attribute(index, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
            default_stream,
            streams: Mutex::new(vec![default_stream]),
            context,
            allocator: Allocator::new(index)?,
            functions: Functions::default(),
            faults: Default::default(),
            capture: Mutex::default(),
            is_capturing: false.into(),
            in_flight: Mutex::default(),
        })
    }

    /// Every call for this GPU, to the driver or a library, is made while the guard lives.
    #[inline]
    pub fn enter(&self) -> Result<Current> {
        enter(self.context, self.index)
    }

    /// Waits for the work on every stream.
    pub fn synchronize(&self) -> Result<()> {
        if self.has_capture() {
            return Err(Error::waits_in_capture());
        }
        let _current = self.flush().and_then(|()| self.enter())?;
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
