//! The positions of true elements, and reading and writing there.

use std::cell::Cell;

use crate::backend::{Call, Combiner, IndexedDim, Movement, Primitive, Source, submit};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::{MemoryFormat, broadcast_shapes};
use crate::record::{is_recorded, per_input};
use crate::storage::Device;
use crate::strided::Snapshot;
use crate::tensor::Tensor;

/// Whether a kernel can move these tensors' elements by the mask itself. A gradient needs their positions instead.
fn moves_by_mask(movement: &Movement, mask: &Tensor, tensors: &[&Tensor]) -> Result<bool> {
    mask.check_is_mask()?;
    Ok(mask.has_values()
        && tensors.iter().all(|&tensor| tensor.device() == mask.device() && !is_recorded(&[tensor.into()]))
        && mask.suits(Primitive::Movement(movement))?)
}

fn broadcast_packed(tensor: &Tensor, sizes: &[usize]) -> Result<Snapshot> {
    tensor.snapshot()?.view(|geometry| geometry.expand(sizes))?.packed()
}

impl Tensor {
    /// The coordinates of the non-zero elements, one to a row.
    pub fn nonzero(&self) -> Result<Tensor> {
        let (mask, found) = (self.packed_in(DType::Bool)?, Cell::new(None));
        submit(Call::new(Primitive::Nonzero(&found), &[], &[(&mask).into()]))?;
        Ok(Tensor::from_snapshot(found.into_inner().expect("the device has left them there")))
    }

    /// The first `count` rows of [`Tensor::nonzero`], with rows of `fill` for those that it lacks.
    pub fn nonzero_static(&self, count: usize, fill: i64) -> Result<Tensor> {
        let options = self.options().with_dtype(DType::I64);
        if self.numel() == 0 || self.ndim() == 0 || count == 0 {
            return Tensor::full(&[count, self.ndim()], fill.into(), options);
        }
        let (result, mask) = (Tensor::empty(&[count, self.ndim()], options)?, self.detach());
        if self.device() == Device::Cpu && !self.is_batched() {
            // The host learns how many there are without waiting, so it looks at ever more slices until it has enough.
            let len = self.size(0)?;
            let mut slices = count.saturating_mul(4).max(256).div_ceil((self.numel() / len.max(1)).max(1)).min(len);
            let mut found = mask.narrow(0, 0, slices as i64)?.nonzero()?;
            while found.size(0)? < count && slices < len {
                slices = slices.saturating_mul(8).min(len);
                found = mask.narrow(0, 0, slices as i64)?.nonzero()?;
            }
            let kept = found.size(0)?.min(count);
            let (rows, found) = (result.snapshot()?, found.snapshot()?);
            rows.narrowed(0, 0..kept)?.assign(&found.narrowed(0, 0..kept)?)?;
            return rows.narrowed(0, kept..count)?.assign(Source::Number(fill.into())).map(|()| result);
        }
        let mut positions = mask.to_dtype(DType::Bool)?.flat()?.cumsum(0, None)?.run_of_each(count)?;
        let is_missing = positions.eq(self.numel())?;
        for (dim, size) in self.sizes().into_iter().enumerate().rev() {
            result.select(1, dim as i64)?.copy_from(&positions.remainder(size)?.masked_fill(&is_missing, fill)?)?;
            positions = positions.floor_divide(size)?;
        }
        Ok(result)
    }

    /// The row-major positions where this mask is true.
    pub(crate) fn true_positions(&self) -> Result<Tensor> {
        self.check_is_mask()?;
        self.flat()?.nonzero()?.flat()
    }

    pub fn masked_select(&self, mask: &Tensor) -> Result<Tensor> {
        let sizes = broadcast_shapes([self.sizes(), mask.sizes()])?;
        let movement = Movement::Compress(Cell::new(None));
        if moves_by_mask(&movement, mask, &[self])? {
            let (values, mask) = (broadcast_packed(self, &sizes)?, broadcast_packed(mask, &sizes)?);
            submit(Call::new(Primitive::Movement(&movement), &[], &[(&values).into(), (&mask).into()]))?;
            if let Movement::Compress(result) = &movement
                && let Some(result) = result.take()
            {
                return Ok(Tensor::from_snapshot(result));
            }
        }
        let (values, positions) = (self.broadcast_to(&sizes)?, mask.broadcast_to(&sizes)?.true_positions()?);
        IndexedDim::subscript(0).trusted().joining(sizes.len()).select(&values, &positions, &positions.sizes())
    }

    /// Copies the leading elements of `source` to where `mask` is true.
    pub fn masked_scatter_in_place(&self, mask: &Tensor, source: &Tensor) -> Result<Tensor> {
        if self.has_format(MemoryFormat::Contiguous) && moves_by_mask(&Movement::Expand, mask, &[self, source])? {
            self.check_same_dtype(source)?;
            let kernel = |memory: &Snapshot| {
                let mask = broadcast_packed(mask, memory.sizes())?.apart_from(memory)?;
                let values = source.packed_in(memory.dtype())?.apart_from(memory)?;
                submit(Call::new(
                    Primitive::Movement(&Movement::Expand),
                    &[memory],
                    &[(&values).into(), (&mask).into()],
                ))
            };
            let rule = || {
                per_input(|_, _| bail!(Runtime, "expected no tensor to start requiring grad during the call, got one"))
            };
            return self.mutate("masked_scatter", &[self.into()], &[], kernel, rule).map(|()| self.clone());
        }
        let mask = mask.broadcast_to(&self.sizes())?;
        if mask.is_batched() {
            self.check_same_dtype(source)?;
            let (taken, count) = (mask.flat()?.cumsum(0, None)?, source.numel());
            require!(taken.le(count)?, Runtime, "expected a value for each true element, got only {count}");
            let padded = source.flat()?.extended(0, 1, 0, "constant")?;
            return self.copy_from(&mask.where_(&padded.select_found(0, &taken)?.reshaped(&self.sizes())?, self)?);
        }
        let positions = mask.true_positions_or(source.numel().min(mask.numel()))?;
        let (wanted, count) = (positions.numel(), source.numel());
        ensure!(wanted <= count, Runtime, "expected a value for each of {wanted} true elements, got {count}");
        let (places, values) = (IndexedDim::subscript(0).trusted().joining(mask.ndim()), source.flat()?);
        places.update(self, &positions, &values.narrow(0, 0, wanted as i64)?, Combiner::Replace)
    }
}
