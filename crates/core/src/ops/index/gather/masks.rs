//! The positions of true elements, and reading and writing there.

use crate::backend::{Call, Combiner, IndexedDim, Primitive, submit};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::broadcast_shapes;
use crate::storage::Device;
use crate::tensor::Tensor;

impl Tensor {
    /// The coordinates of the non-zero elements, one to a row.
    pub fn nonzero(&self) -> Result<Tensor> {
        let mask = self
            .detach()
            .to(self.options().with_dtype(DType::Bool), Some(crate::MemoryFormat::Contiguous), false)?
            .snapshot()?;
        let found = std::cell::Cell::new(None);
        submit(Call::new(Primitive::Nonzero(&found), &[], &[(&mask).into()]))?;
        Ok(Tensor::from_snapshot(found.into_inner().expect("the device has left them there")))
    }

    /// The first `count` rows of [`Tensor::nonzero`], with rows of `fill` for those that it lacks.
    pub fn nonzero_static(&self, count: usize, fill: i64) -> Result<Tensor> {
        let result = Tensor::empty(&[count, self.ndim()], self.options().with_dtype(DType::I64))?;
        if self.numel() == 0 || result.numel() == 0 {
            return result.fill(fill);
        }
        let mask = self.detach().to_dtype(DType::Bool)?;
        // Only the host learns how many there are without waiting. Elsewhere those missing lie just past the end.
        let is_counted = self.device() == Device::Cpu;
        let positions = match is_counted {
            true => mask.true_positions_or(count)?.slice(0, None, Some(count as i64), 1)?,
            false => mask.flat()?.cumsum(0, None)?.run_of_each(count)?,
        };
        let (found, mut rest) = (positions.numel() as i64, positions.clone());
        let rows = result.narrow(0, 0, found)?;
        for (dim, size) in self.sizes().into_iter().enumerate().skip(1).rev() {
            let outer = rest.floor_divide(size)?;
            rows.select(1, dim as i64)?.copy_from(&rest.add_product(&outer, -(size as i64))?)?;
            rest = outer;
        }
        rows.select(1, 0)?.copy_from(&rest)?;
        if !is_counted {
            return result.masked_fill(&positions.eq(self.numel())?.unsqueeze(1)?, fill);
        }
        result.slice(0, Some(found), None, 1)?.fill(fill).map(|_| result)
    }

    /// The row-major positions where this mask is true.
    pub(crate) fn true_positions(&self) -> Result<Tensor> {
        self.check_is_mask()?;
        self.flat()?.nonzero()?.flat()
    }

    pub fn masked_select(&self, mask: &Tensor) -> Result<Tensor> {
        let sizes = broadcast_shapes([self.sizes(), mask.sizes()])?;
        let (values, positions) = (self.broadcast_to(&sizes)?, mask.broadcast_to(&sizes)?.true_positions()?);
        IndexedDim::subscript(0).trusted().joining(sizes.len()).select(&values, &positions, &positions.sizes())
    }

    /// Copies the leading elements of `source` to where `mask` is true.
    pub fn masked_scatter_in_place(&self, mask: &Tensor, source: &Tensor) -> Result<Tensor> {
        let mask = mask.broadcast_to(&self.sizes())?;
        let positions = mask.true_positions_or(source.numel().min(mask.numel()))?;
        let (wanted, count) = (positions.numel(), source.numel());
        ensure!(wanted <= count, Runtime, "expected a value for each of {wanted} true elements, got {count}");
        let (places, values) = (IndexedDim::subscript(0).trusted().joining(mask.ndim()), source.flat()?);
        places.update(self, &positions, &values.narrow(0, 0, wanted as i64)?, Combiner::Replace)
    }
}
