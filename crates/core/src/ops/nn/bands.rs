//! Composed layers on large half-precision tensors run a band at a time, so that their widened temporaries stay small.

use super::fused::record_fused;
use crate::error::Result;
use crate::geometry::{Geometry, MemoryFormat};
use crate::record::with_grad;
use crate::storage::Device;
use crate::tensor::Tensor;
use crate::tensor::graph::Context;

/// Elements. Enough to share among threads.
const BAND: usize = 1 << 18;

#[derive(Clone, Copy)]
struct Bands {
    dim: usize,
    len: usize,
}

impl Bands {
    /// What `each` gives for the bands of `operands`, joined in the layout of the first.
    fn joined(self, operands: &[&Tensor], each: impl Fn(&[Tensor]) -> Result<Tensor>) -> Result<Tensor> {
        let (total, dim, mut whole) = (operands[0].sizes()[self.dim], self.dim as i64, None);
        for start in (0..total).step_by(self.len) {
            let band = |tensor: &Tensor| tensor.detach().narrow(dim, start as i64, self.len.min(total - start) as i64);
            let part = each(&operands.iter().copied().map(band).collect::<Result<Vec<_>>>()?)?;
            let whole = match &whole {
                Some(whole) => whole,
                None => {
                    let mut sizes = part.sizes();
                    sizes[self.dim] = total;
                    let layout = Geometry::new(&sizes, part.geometry().strides(), 0)?;
                    whole.insert(Tensor::from_snapshot(
                        part.options().allocate(layout.packed_as(MemoryFormat::Preserve)?)?,
                    ))
                }
            };
            band(whole)?.copy_from(&part)?;
        }
        Ok(whole.expect("there is a band"))
    }
}

impl Tensor {
    /// `layer` of this tensor. It must treat the slices along each of the dimensions `free` apart, and keep those in place.
    /// The backward pass runs each band again.
    pub(super) fn in_bands(
        &self,
        name: &'static str,
        free: impl Iterator<Item = usize>,
        layer: impl Fn(&Tensor) -> Result<Tensor> + Clone + Send + Sync + 'static,
    ) -> Result<Tensor> {
        let is_widened = self.dtype().computed() != self.dtype() && self.device() == Device::Cpu && !self.is_batched();
        if !is_widened || self.numel() < 4 * BAND {
            return layer(self);
        }
        let geometry = self.geometry();
        let (sizes, strides) = (geometry.sizes(), geometry.strides());
        let Some(dim) = free.filter(|&dim| sizes[dim] >= 8).max_by_key(|&dim| strides[dim]) else { return layer(self) };
        let bands = Bands { dim, len: (BAND / (self.numel() / sizes[dim])).max(2) };
        let result = bands.joined(&[self], |band| layer(&band[0]))?;
        let whole = layer.clone();
        let backward = move |saved: &[Tensor], context: &Context| {
            let gradient = bands.joined(&[&saved[0], context.grad()], |band| {
                let variable = with_grad(true, || band[0].variable())?;
                let root = (with_grad(true, || layer(&variable))?, Some(band[1].clone()));
                let found = (context.differentiate)(&[root], &[variable])?.into_iter().flatten().next();
                found.map_or_else(|| band[0].new_zeros(&band[0].sizes()), Ok)
            });
            Ok([Some(gradient?)].into_iter().collect())
        };
        let composite = move |saved: &[Tensor]| Ok(vec![whole(&saved[0])?]);
        record_fused(name, &[self.into()], std::slice::from_ref(&result), backward, composite)?;
        Ok(result)
    }
}
