use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};

/// Where a tensor's memory lives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Device {
    #[default]
    Cpu,
    /// A GPU by index, or the current one.
    Cuda(Option<u8>),
}

impl Device {
    pub fn kind(self) -> &'static str {
        match self {
            Device::Cpu => "cpu",
            Device::Cuda(_) => "cuda",
        }
    }

    pub fn index(self) -> Option<u8> {
        match self {
            Device::Cpu => None,
            Device::Cuda(index) => index,
        }
    }

    /// How many GPUs the CUDA driver reports.
    pub fn cuda_count() -> usize {
        rtensor_cuda::device_count()
    }

    #[inline]
    pub(crate) fn check_usable(self) -> Result<()> {
        ensure!(self == Device::Cpu, Runtime, "expected the cpu device, got {self}: this version has no CUDA kernels");
        Ok(())
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Device> {
        let (kind, index) = text.split_once(':').map_or((text, None), |(kind, index)| (kind, Some(index.parse())));
        match (kind, index.transpose()) {
            ("cpu", Ok(_)) => Ok(Device::Cpu),
            ("cuda", Ok(index)) => Ok(Device::Cuda(index)),
            _ => bail!(Runtime, "expected a device such as \"cpu\", \"cuda\" or \"cuda:1\", got {text:?}"),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.kind())?;
        self.index().map_or(Ok(()), |index| write!(f, ":{index}"))
    }
}
