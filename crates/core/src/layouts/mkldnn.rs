//! The mkldnn layout. It is opaque, and behind it are contiguous memory and the dense kernels.

use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::Layout;
use crate::record::record;
use crate::storage::Device;
use crate::tensor::Tensor;
use crate::tensor::repr::Repr;

fn check_dtype(dtype: DType) -> Result<()> {
    use DType::*;
    let is_held = [F32, BF16, F16, U8, I8].contains(&dtype);
    ensure!(is_held, Runtime, "expected float32, bfloat16, float16, uint8 or int8 in the mkldnn layout, got {dtype}");
    Ok(())
}

impl Tensor {
    pub fn to_mkldnn(&self, dtype: Option<DType>) -> Result<Tensor> {
        self.check_dense()?;
        ensure!(self.device() == Device::Cpu, Runtime, "expected a tensor on the cpu, got one on {}", self.device());
        let dtype = dtype.unwrap_or(self.dtype());
        check_dtype(self.dtype())?;
        self.to_dtype(dtype)?.packed_copy()?.wrapped()
    }

    /// This dense result in the mkldnn layout, which shares its memory if it is contiguous.
    pub(crate) fn wrapped(&self) -> Result<Tensor> {
        check_dtype(self.dtype())?;
        let wrapped = self.detach().contiguous()?.with_repr(Some(Repr::Mkldnn));
        record("to_mkldnn", &[self.into()], &[], wrapped, |context, _| context.grad().unwrapped())
    }

    /// The memory of an mkldnn tensor as a dense one; any other tensor itself.
    pub(crate) fn unwrapped(&self) -> Result<Tensor> {
        if self.layout() != Layout::Mkldnn {
            return Ok(self.clone());
        }
        record("to_dense", &[self.into()], &[], self.with_repr(None), |context, _| context.grad().wrapped())
    }
}
