use std::cell::Cell;
use std::fmt;
use std::str::FromStr;

use rtensor_cuda::Gpu;

use crate::error::{Error, Result};

/// Where a tensor's memory lives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Device {
    #[default]
    Cpu,
    /// A GPU by index, or the current one.
    Cuda(Option<u8>),
    /// Nowhere: tensors have shapes, strides and dtypes, but no values.
    Meta,
    /// One that only PyTorch computes on, by its type's place in [`FOREIGN_TYPES`] and its index. It has no tensors.
    Foreign(u8, Option<u8>),
}

/// The last few are those of PyTorch's plug-ins.
#[rustfmt::skip]
const FOREIGN_TYPES: &[&str] = &[
    "fpga", "hip", "hpu", "ideep", "ipu", "lazy", "maia", "mkldnn", "mps", "mtia", "opencl", "opengl",
    "privateuseone", "ve", "vulkan", "xla", "xpu", "gcu", "mlu", "musa", "npu", "sdaa",
];

thread_local! {
    static CURRENT_GPU: Cell<u8> = const { Cell::new(0) };
    static DEFAULT: Cell<Device> = const { Cell::new(Device::Cpu) };
}

impl Device {
    pub fn kind(self) -> &'static str {
        match self {
            Device::Cpu => "cpu",
            Device::Cuda(_) => "cuda",
            Device::Meta => "meta",
            Device::Foreign(kind, _) => FOREIGN_TYPES[usize::from(kind)],
        }
    }

    pub fn index(self) -> Option<u8> {
        match self {
            Device::Cpu | Device::Meta => None,
            Device::Cuda(index) | Device::Foreign(_, index) => index,
        }
    }

    /// The device with its index, which is this thread's current GPU if none was named.
    #[inline]
    pub fn resolved(self) -> Device {
        if self == Device::Cuda(None) { Device::Cuda(Some(CURRENT_GPU.get())) } else { self }
    }

    /// The index of this GPU, which need not exist.
    #[inline]
    pub fn gpu_index(self) -> Result<u8> {
        match self.resolved() {
            Device::Cuda(Some(index)) => Ok(index),
            Device::Foreign(..) => {
                bail!(NotImplemented, "expected a device that rtensor has (cpu, cuda or meta), got {self}")
            }
            _ => bail!(Value, "expected a cuda device, got {self}"),
        }
    }

    /// Opens the GPU, or says why that cannot be done.
    #[inline]
    pub fn gpu(self) -> Result<&'static Gpu> {
        Ok(Gpu::get(self.gpu_index()?)?)
    }

    /// Chooses the GPU that "cuda" means on this thread, without opening it, and returns the one before.
    pub fn swap_current_gpu(index: u8) -> u8 {
        CURRENT_GPU.replace(index)
    }

    /// Where this thread's factories put a tensor, unless they are told.
    #[inline]
    pub fn for_new_tensors() -> Device {
        DEFAULT.get()
    }

    pub fn use_for_new_tensors(self) {
        DEFAULT.set(self);
    }

    /// The error of whatever needs the values of a tensor on `meta`.
    #[cold]
    pub(crate) fn no_values() -> Error {
        error!(
            NotImplemented,
            "expected a tensor with values, since the result depends on them, got one on the meta device"
        )
    }

    /// Refuses the operands of one operation unless they are together.
    #[inline]
    pub(crate) fn check_same(self, other: Device) -> Result<()> {
        ensure!(
            self == other,
            Runtime,
            "expected all tensors on one device, got {self} and {other}; move one with to()"
        );
        Ok(())
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Device> {
        let (kind, index) = text.split_once(':').map_or((text, None), |(kind, index)| (kind, Some(index)));
        // `parse` alone admits a sign and leading zeros.
        let exactly = |digits: &str| digits.parse().ok().filter(|index: &u8| index.to_string() == digits).ok_or(());
        match (kind, index.map(exactly).transpose(), FOREIGN_TYPES.iter().position(|&name| name == kind)) {
            ("cpu", Ok(_), _) => Ok(Device::Cpu),
            ("meta", Ok(_), _) => Ok(Device::Meta),
            ("cuda", Ok(index), _) => Ok(Device::Cuda(index)),
            (_, Ok(index), Some(kind)) => Ok(Device::Foreign(kind as u8, index)),
            _ => bail!(Runtime, "expected a device such as \"cpu\", \"cuda\", \"cuda:1\" or \"meta\", got {text:?}"),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.kind())?;
        self.index().map_or(Ok(()), |index| write!(f, ":{index}"))
    }
}
