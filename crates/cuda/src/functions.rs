//! Loading kernels, and launching them.

use std::ffi::{CString, c_void};
use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUfunction};
use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use crate::kernel::{MAX_BLOCKS, Source};
use crate::{Arguments, BLOCK, Error, Gpu, Kernel, Result, Stream};

/// Beyond this many, launches go one by one.
const MOST_MERGED: usize = 1024;

/// The kernels that a GPU has loaded.
#[derive(Default)]
pub(crate) struct Functions {
    single: RwLock<FxHashMap<Kernel, CUfunction>>,
    /// By the kernels, and the room for launches if they run abreast.
    merged: RwLock<FxHashMap<Members, CUfunction>>,
}

type Members = (Vec<Kernel>, Option<usize>);

impl Gpu {
    /// Queues `blocks` blocks of [`BLOCK`] threads, compiling the kernel first if need be.
    ///
    /// # Safety
    /// The arguments are the kernel's fields, and with them it stays inside live memory of this GPU.
    pub unsafe fn launch(&self, kernel: &Kernel, blocks: usize, arguments: &Arguments) -> Result<()> {
        if blocks == 0 {
            return Ok(());
        } else if blocks > MAX_BLOCKS {
            return Err(Error::new(format!("expected work for at most {MAX_BLOCKS} blocks of threads, got {blocks}")));
        }
        let (_current, stream, function) = (self.enter()?, self.stream(), self.function(kernel)?);
        if stream.hold_back(kernel, blocks, arguments)? {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        stream.flush().and_then(|()| unsafe { stream.start(function, blocks, arguments) })
    }

    /// The GPU's context must be current, here and in the next two.
    #[inline]
    pub(crate) fn function(&self, kernel: &Kernel) -> Result<CUfunction> {
        let loaded = self.functions.single.read().get(kernel).copied();
        let keep = |&function: &CUfunction| _ = self.functions.single.write().insert(kernel.clone(), function);
        loaded.map_or_else(|| self.load(kernel.source()).inspect(keep), Ok)
    }

    pub(crate) fn abreast(&self, kernel: &Kernel, room: usize) -> Result<Option<CUfunction>> {
        self.merged("Abreast", (vec![kernel.clone()], Some(room)))
    }

    pub(crate) fn in_turn(&self, kernels: Vec<Kernel>) -> Result<Option<CUfunction>> {
        self.merged("InTurn", (kernels, None))
    }

    fn merged(&self, template: &'static str, members: Members) -> Result<Option<CUfunction>> {
        let known = self.functions.merged.read();
        if known.contains_key(&members) || known.len() >= MOST_MERGED {
            return Ok(known.get(&members).copied());
        }
        drop(known);
        let function = self.load(Kernel::merged(template, &members.0, members.1))?;
        self.functions.merged.write().insert(members, function);
        Ok(Some(function))
    }

    #[cold]
    fn load(&self, Source { text, entry }: Source) -> Result<CUfunction> {
        let image = crate::compile::cubin(&text, self.capability)?;
        #[cfg(feature = "emulator")]
        let image = if crate::is_emulated() { crate::emulator::host_image(&text, &image)? } else { image };
        let (mut module, mut function, name) =
            (null_mut(), null_mut(), CString::new(entry).expect("it is an identifier"));
        // SAFETY: the image is whole, by its checksum. The module stays loaded for good.
        unsafe {
            driver!(cuModuleLoadData(&mut module, image.as_ptr().cast()))?;
            driver!(cuModuleGetFunction(&mut function, module, name.as_ptr())).map(|()| function)
        }
    }
}

impl Stream {
    /// # Safety
    /// As for [`Gpu::launch`], and the GPU's context is current.
    #[inline]
    pub(crate) unsafe fn start(&self, function: CUfunction, blocks: usize, arguments: &Arguments) -> Result<()> {
        let mut bytes = size_of_val(&arguments.0[..]);
        let mut extra: [*mut c_void; 5] = [
            sys::CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT as _,
            arguments.0.as_ptr().cast_mut().cast(),
            sys::CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT as _,
            (&raw mut bytes).cast(),
            sys::CU_LAUNCH_PARAM_END_AS_INT as _,
        ];
        let (blocks, threads, stream) = (blocks as u32, BLOCK as u32, self.handle);
        // SAFETY: the caller's promise. The driver copies the arguments before it returns.
        unsafe {
            driver!(cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, stream, null_mut(), extra.as_mut_ptr()))
        }
    }
}
