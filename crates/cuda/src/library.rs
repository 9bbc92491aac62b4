//! Finds NVIDIA's libraries. cudarc asks the loader for bare names and panics if one is missing, so each is first
//! opened by its full path in pip's folders, and then checked for.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::{Allocation, Error, Gpu, Result};

static PACKAGE_FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Names the folders that Python packages are installed in.
pub fn set_package_folders(folders: Vec<PathBuf>) {
    *PACKAGE_FOLDERS.lock() = folders;
}

pub(crate) struct Library {
    name: &'static str,
    /// Its files in NVIDIA's wheels, each after those that it needs.
    files: &'static [&'static str],
    is_present: unsafe fn() -> bool,
    loaded: AtomicBool,
}

impl Library {
    pub const fn new(name: &'static str, files: &'static [&'static str], is_present: unsafe fn() -> bool) -> Library {
        Library { name, files, is_present, loaded: AtomicBool::new(false) }
    }

    /// Must succeed before any of the library's functions is called.
    pub fn load(&self) -> Result<()> {
        if !self.loaded.load(Relaxed) {
            if !self.open_from_toolkit() {
                self.open_from_wheel();
            }
            // SAFETY: this only opens NVIDIA's library, whose initialisers have no preconditions.
            if !unsafe { (self.is_present)() } {
                let name = self.name;
                return Err(Error::new(format!(
                    "expected NVIDIA's {name} library, got none; install it with: pip install \"rtensor[cuda]\""
                )));
            }
            self.loaded.store(true, Relaxed);
        }
        Ok(())
    }

    /// cudarc prefers the name without a version, which only a toolkit has. That library would bind to any parts of the
    /// wheels that were open, though they may be of another release.
    fn open_from_toolkit(&self) -> bool {
        let name = self.files.last().expect("a library has a file").trim_end_matches('.');
        // SAFETY: as in `load`. The library stays open for good.
        unsafe { libloading::Library::new(name) }.map(std::mem::forget).is_ok()
    }

    fn open_from_wheel(&self) {
        let folders: Vec<_> = PACKAGE_FOLDERS.lock().iter().map(|folder| folder.join("nvidia/cu13/lib")).collect();
        for prefix in self.files {
            let mut files = folders.iter().flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
            if let Some(file) = files.find(|file| file.file_name().to_string_lossy().starts_with(prefix)) {
                // SAFETY: as in `load`. The library stays open for good.
                std::mem::forget(unsafe { libloading::Library::new(file.path()) });
            }
        }
    }
}

/// What the libraries keep for one GPU. Each is made on first use, and serves one thread at a time.
#[derive(Default)]
pub(crate) struct Handles {
    pub blas: Mutex<Option<cudarc::cublas::sys::cublasHandle_t>>,
    pub solver: Mutex<Option<cudarc::cusolver::sys::cusolverDnHandle_t>>,
    pub fft: Mutex<crate::fft::Plans>,
}

impl Gpu {
    #[inline]
    pub(crate) fn with_handle<H: Copy>(
        &self,
        slot: &Mutex<Option<H>>,
        create: fn() -> Result<H>,
        work: impl FnOnce(H) -> Result<()>,
    ) -> Result<()> {
        let (_current, mut slot) = (self.enter()?, slot.lock());
        work(match *slot {
            Some(handle) => handle,
            None => *slot.insert(self.making_room(create)?),
        })
    }

    /// Memory for the calls that are queued while it lives.
    pub(crate) fn workspace(&self, bytes: usize) -> Result<Allocation> {
        Gpu::get(self.index)?.allocate(bytes)
    }

    /// Tries `create` once more with an empty cache. A library allocates outside our pool, which may hold all the
    /// memory, and it reports that under several statuses.
    #[cold]
    pub(crate) fn making_room<T>(&self, create: impl Fn() -> Result<T>) -> Result<T> {
        create().or_else(|_| self.empty_cache().and_then(|()| create()))
    }
}
