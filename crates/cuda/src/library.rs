//! Finds NVIDIA's libraries, and their functions. cudarc supplies the types, but its own loading would prefer any
//! toolkit on the loader's path to pip's wheels, and so mix releases, and would panic at a missing function.

use std::path::PathBuf;
use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::{Error, Gpu, Result};

static PACKAGE_FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Names the folders that Python packages are installed in.
pub fn set_package_folders(folders: Vec<PathBuf>) {
    *PACKAGE_FOLDERS.lock() = folders;
}

pub(crate) struct Library {
    name: &'static str,
    /// How the files that it needs begin in NVIDIA's wheels, each after those that it needs in turn.
    parts: &'static [&'static str],
    file: &'static str,
    advice: &'static str,
    opened: OnceLock<libloading::Library>,
}

fn open(path: impl Into<PathBuf>) -> Option<libloading::Library> {
    // SAFETY: the initialisers of NVIDIA's libraries have no preconditions.
    unsafe { libloading::Library::new(path.into()) }.ok()
}

impl Library {
    pub const fn new(name: &'static str, parts: &'static [&'static str], file: &'static str) -> Library {
        Library { name, parts, file, advice: "install it with: pip install \"rtensor[cuda]\"", opened: OnceLock::new() }
    }

    /// With other words for how to get it.
    pub const fn advising(mut self, advice: &'static str) -> Library {
        self.advice = advice;
        self
    }

    pub fn is_installed(&self) -> bool {
        self.load().is_ok()
    }

    fn load(&self) -> Result<&libloading::Library> {
        if let Some(library) = self.opened.get() {
            return Ok(library);
        }
        // The emulator's stand-ins have no version in their names.
        let stand_in = self.file.rsplit_once('.').filter(|_| crate::is_emulated()).and_then(|(file, _)| open(file));
        let library = stand_in.or_else(|| self.open_from_wheel()).or_else(|| open(self.file));
        library.map(|library| self.opened.get_or_init(|| library)).ok_or_else(|| self.lacking("library"))
    }

    fn open_from_wheel(&self) -> Option<libloading::Library> {
        let within = |folder: &PathBuf| ["nvidia/cu13/lib", "nvidia/cudnn/lib"].map(|part| folder.join(part));
        let folders: Vec<_> = PACKAGE_FOLDERS.lock().iter().flat_map(within).collect();
        let find = |prefix: &str| {
            let mut files = folders.iter().flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
            files.find(|file| file.file_name().to_string_lossy().starts_with(prefix)).map(|file| file.path())
        };
        let path = find(self.file)?;
        self.parts.iter().filter_map(|part| open(find(part)?)).for_each(std::mem::forget);
        open(path)
    }

    fn lacking(&self, what: &str) -> Error {
        Error::new(format!("expected NVIDIA's {} {what}, got none; {}", self.name, self.advice))
    }

    /// # Safety
    /// `T` is an address, or the type of the function called `name`.
    pub unsafe fn symbol<T: Copy>(&self, name: &str) -> Result<T> {
        // SAFETY: the caller's promise; the library stays open for good.
        let symbol = unsafe { self.load()?.get::<T>(name) };
        symbol.map(|symbol| *symbol).map_err(|_| self.lacking(&format!("function {name}")))
    }

    /// The function with the signature of cudarc's binding. Its address is remembered in `known`.
    ///
    /// # Safety
    /// `_binding` is that of the function called `name`.
    #[inline]
    pub unsafe fn function<F: Binding>(&self, name: &str, _binding: F, known: &OnceLock<usize>) -> Result<F::InC> {
        let address = match known.get() {
            Some(address) => *address,
            None => {
                // SAFETY: the symbol is only taken as an address.
                let address = unsafe { self.symbol(name) }?;
                *known.get_or_init(|| address)
            }
        };
        // SAFETY: the caller's promise; the library stays open for good.
        Ok(unsafe { std::mem::transmute_copy(&address) })
    }
}

/// The type of a function in one of cudarc's `sys` modules.
pub(crate) trait Binding {
    type InC;
}

macro_rules! bindings {
    () => {
        impl<Status> Binding for unsafe fn() -> Status {
            type InC = unsafe extern "C" fn() -> Status;
        }
    };
    ($first:ident $($rest:ident)*) => {
        impl<Status, $first, $($rest),*> Binding for unsafe fn($first, $($rest),*) -> Status {
            type InC = unsafe extern "C" fn($first, $($rest),*) -> Status;
        }
        bindings!($($rest)*);
    };
}
bindings!(A B C D E F G H I J K L M N O P Q R S T U V W);

/// What the libraries keep for one stream. Each is made on first use, and serves one thread at a time.
#[derive(Default)]
pub(crate) struct Handles {
    pub blas: Mutex<Option<crate::blas::Blas>>,
    pub blas_lt: Mutex<crate::blas_lt::Plans>,
    pub dnn: Mutex<Option<cudarc::cudnn::sys::cudnnHandle_t>>,
    pub dnn_plans: Mutex<crate::dnn::Plans>,
    pub solver: Mutex<Option<cudarc::cusolver::sys::cusolverDnHandle_t>>,
    pub fft: Mutex<crate::fft::Plans>,
}

impl Gpu {
    /// The library's work follows all that the current stream has been given, whose handle is in `slot`.
    #[inline]
    pub(crate) fn with_handle<H: Copy, T>(
        &self,
        slot: &Mutex<Option<H>>,
        create: impl Fn() -> Result<H>,
        work: impl FnOnce(H) -> Result<T>,
    ) -> Result<T> {
        let (_current, mut slot) = (self.enter()?, slot.lock());
        self.stream().flush()?;
        work(match *slot {
            Some(handle) => handle,
            None => *slot.insert(self.making_room(create)?),
        })
    }

    /// Tries `create` once more with an empty cache. A library allocates outside our pool, which may hold all the
    /// memory, and it reports that under several statuses.
    #[cold]
    pub(crate) fn making_room<T>(&self, create: impl Fn() -> Result<T>) -> Result<T> {
        create().or_else(|_| self.empty_cache().and_then(|()| create()))
    }
}
