//! Naming a kernel, and launching it.
//!
//! A kernel is a struct template in `kernels`. Its fields are the launch's arguments, all of them 64-bit words, and
//! every thread calls its `run`.

use std::ffi::c_void;
use std::hash::{Hash, Hasher};
use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUfunction};
use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::gpu::STREAM;
use crate::{Error, Gpu, Result};

/// The threads in every block; `BLOCK` in the kernels.
pub const BLOCK: usize = 256;
const MAX_BLOCKS: usize = i32::MAX as usize;

/// Constant text, compared by address so that a launch need not read it.
#[derive(Clone, Copy)]
struct Text(&'static str);

impl PartialEq for Text {
    fn eq(&self, other: &Text) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Text {}

impl Hash for Text {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_ptr().hash(state);
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Parameter {
    Type(Text),
    Number(usize),
}

/// One instance of a template.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Kernel {
    header: Text,
    template: Text,
    expression: Option<Text>,
    parameters: SmallVec<[Parameter; 12]>,
}

impl Kernel {
    #[inline]
    pub fn new(header: &'static str, template: &'static str) -> Kernel {
        Kernel { header: Text(header), template: Text(template), expression: None, parameters: SmallVec::new() }
    }

    /// The code that the template's `EXPRESSION` stands for.
    #[inline]
    pub fn expression(self, code: &'static str) -> Kernel {
        Kernel { expression: Some(Text(code)), ..self }
    }

    /// Appends types to the template's parameters.
    #[inline]
    pub fn types(mut self, names: impl IntoIterator<Item = &'static str>) -> Kernel {
        self.parameters.extend(names.into_iter().map(|name| Parameter::Type(Text(name))));
        self
    }

    /// Appends numbers to the template's parameters.
    #[inline]
    pub fn numbers(mut self, values: impl IntoIterator<Item = usize>) -> Kernel {
        self.parameters.extend(values.into_iter().map(Parameter::Number));
        self
    }

    fn source(&self) -> String {
        let parameters = self.parameters.iter().map(|parameter| match parameter {
            Parameter::Type(name) => name.0.to_owned(),
            Parameter::Number(value) => value.to_string(),
        });
        let parameters = Some(parameters.collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty());
        let parameters = parameters.map(|list| format!("<{list}>")).unwrap_or_default();
        let expression = self.expression.map(|code| format!("#define EXPRESSION {}\n", code.0)).unwrap_or_default();
        format!("{expression}#include \"{}\"\nKERNEL({}, {1}{parameters})\n", self.header.0, self.template.0)
    }
}

/// The fields of a kernel's struct, in order.
#[derive(Default)]
pub struct Arguments(SmallVec<[u64; 64]>);

impl Arguments {
    #[inline]
    pub fn words(&mut self, words: impl IntoIterator<Item = u64>) -> &mut Arguments {
        self.0.extend(words);
        self
    }

    #[inline]
    pub fn sizes(&mut self, sizes: impl IntoIterator<Item = usize>) -> &mut Arguments {
        self.words(sizes.into_iter().map(|size| size as u64))
    }

    #[inline]
    pub fn strides(&mut self, strides: impl IntoIterator<Item = isize>) -> &mut Arguments {
        self.words(strides.into_iter().map(|stride| stride as u64))
    }

    #[inline]
    pub fn floats(&mut self, values: impl IntoIterator<Item = f64>) -> &mut Arguments {
        self.words(values.into_iter().map(f64::to_bits))
    }

    /// A `Divisor`: a size, with the multiplier and the shift that divide any number below 2^63 by it.
    #[inline]
    pub fn divisor(&mut self, size: usize) -> &mut Arguments {
        let size = size.max(1) as u64;
        let excess = size.next_power_of_two() - size;
        let multiplier = if excess == 0 { 0 } else { ((u128::from(excess) << 64) / u128::from(size)) as u64 + 1 };
        self.words([size, multiplier, (size + excess).ilog2().into()])
    }
}

/// The kernels that a GPU has loaded.
#[derive(Default)]
pub(crate) struct Functions(RwLock<FxHashMap<Kernel, CUfunction>>);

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
        let _current = self.enter()?;
        let loaded = self.functions.0.read().get(kernel).copied();
        let function = loaded.map_or_else(|| self.load(kernel), Ok)?;
        let mut bytes = size_of_val(&arguments.0[..]);
        let mut extra: [*mut c_void; 5] = [
            sys::CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT as _,
            arguments.0.as_ptr().cast_mut().cast(),
            sys::CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT as _,
            (&raw mut bytes).cast(),
            sys::CU_LAUNCH_PARAM_END_AS_INT as _,
        ];
        let (blocks, threads) = (blocks as u32, BLOCK as u32);
        // SAFETY: the caller's promise. The driver copies the arguments before it returns.
        unsafe {
            driver!(cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, STREAM, null_mut(), extra.as_mut_ptr()))
        }
    }

    #[cold]
    fn load(&self, kernel: &Kernel) -> Result<CUfunction> {
        let source = kernel.source();
        let image = crate::compile::cubin(&source, self.capability)?;
        #[cfg(feature = "emulator")]
        let image = if crate::is_emulated() { crate::emulator::host_image(&source, &image)? } else { image };
        let (mut module, mut function) = (null_mut(), null_mut());
        let name = std::ffi::CString::new(format!("rtensor_{}", kernel.template.0)).expect("it is an identifier");
        // SAFETY: the image is whole, by its checksum. The module stays loaded for good.
        unsafe {
            driver!(cuModuleLoadData(&mut module, image.as_ptr().cast()))?;
            driver!(cuModuleGetFunction(&mut function, module, name.as_ptr()))?;
        }
        self.functions.0.write().insert(kernel.clone(), function);
        Ok(function)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_divisor_is_exact_up_to_the_largest_index() {
        let largest = i64::MAX as u64;
        for size in [1, 2, 3, 7, 255, 256, 641, (1 << 31) - 1, (1 << 31) + 1, (1 << 32) + 3, 1 << 62, largest] {
            let [_, multiplier, shift] = Arguments::default().divisor(size as usize).0[..] else { panic!() };
            let last_multiple = largest / size * size;
            for index in [0, 1, size - 1, size, 1 << 31, (1 << 32) + 5, last_multiple - 1, last_multiple, largest] {
                let high = ((u128::from(index) * u128::from(multiplier)) >> 64) as u64;
                assert_eq!((high + index) >> shift, index / size, "{index} / {size}");
            }
        }
    }
}
