//! Sparse, quantized, grouped and mkldnn tensors, built from dense operators. The registry routes calls here.

mod fake_quantize;
pub(crate) mod grouped;
mod mkldnn;
mod quantized;
pub mod sparse;

use crate::error::Result;
use crate::geometry::Layout;
use crate::ops::Index;
use crate::record::{is_grad_enabled, unrecorded};
use crate::tensor::Tensor;
use crate::tensor::repr::{Quantizer, Repr};

impl Tensor {
    /// A strided tensor of the same values. One that is strided already is returned itself.
    pub fn to_dense(&self) -> Result<Tensor> {
        match self.layout() {
            Layout::Strided => self.as_weight().map_or_else(|| Ok(self.clone()), |weight| weight.values()),
            Layout::Mkldnn => self.unwrapped()?.copied(),
            _ => self.scattered_to_dense(),
        }
    }

    /// `index`, for a tensor that is not plain: sparse, or quantized.
    pub fn index_special(&self, indices: &[Index]) -> Result<Tensor> {
        match self.repr().as_deref() {
            Some(repr @ Repr::Quantized(Quantizer::PerTensor { .. })) => {
                Ok(self.with_repr(None).index(indices)?.with_repr(Some(repr.clone())))
            }
            Some(Repr::Quantized(_)) => Ok(self.per_channel_views(|x| Ok(vec![x.index(indices)?]))?.remove(0)),
            Some(Repr::Sparse { .. }) => self.sparse_index(indices),
            Some(Repr::Grouped { .. }) => self.to_dense()?.into_read_only()?.index(indices),
            _ => self.index(indices),
        }
    }

    /// The sum of two gradients, one or both of which are not plain.
    pub(crate) fn add_any_layouts(&self, other: &Tensor) -> Result<Tensor> {
        match [self.layout(), other.layout()] {
            [Layout::Mkldnn, _] | [_, Layout::Mkldnn] => self.unwrapped()?.add(&other.unwrapped()?)?.wrapped(),
            _ => sparse::add(self, other, 1.into()),
        }
    }

    /// Makes this tensor, which is not plain, show `result`. Where the two lie alike and nothing is recorded, the
    /// values are copied, so that aliases see them.
    pub(crate) fn take_over(&self, result: &Tensor) -> Result<()> {
        let (own, theirs) = (self.layout_name(), result.layout_name());
        ensure!(own == theirs, Runtime, "expected a {theirs} tensor to hold the result, got a {own} one");
        self.device().check_same(result.device())?;
        self.check_takes(result.dtype())?;
        let edge = result.reverse_edge().filter(|_| is_grad_enabled());
        if is_grad_enabled() {
            self.check_mutable(edge.is_some() || self.requires_grad())?;
        }
        let memory = |tensor: &Tensor| tensor.stored_values().unwrap_or_else(|_| tensor.with_repr(None));
        let lies_alike = self.layout() == Layout::Mkldnn || self.has_pattern_of(result);
        if edge.is_none() && lies_alike && self.sizes() == result.sizes() {
            return unrecorded(|| memory(self).copy_from(&memory(result))).map(drop);
        }
        let result = match result.layout() {
            _ if result.dtype() == self.dtype() => result.clone(),
            Layout::Mkldnn => result.unwrapped()?.to_dtype(self.dtype())?.wrapped()?,
            _ => result.map_values(false, |values| values.to_dtype(self.dtype()))?,
        };
        self.replace_data(result.data());
        result.edge().filter(|_| edge.is_some()).into_iter().for_each(|edge| self.set_history(edge));
        Ok(())
    }
}
