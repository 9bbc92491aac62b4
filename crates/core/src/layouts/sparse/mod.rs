//! Sparse tensors, COO, CSR and CSC.
//!
//! Three steps have gradients of their own: taking a coalesced tensor's values, giving values a pattern, and
//! coalescing. Everything else is dense operators between those, and so works on any device and to any order. The
//! gradient of a sparse tensor is a tensor of its shape, sparse or dense, of which only the places in its pattern
//! matter.

mod arithmetic;
mod build;
mod entries;
mod product;
mod shape;
mod softmax;

pub use arithmetic::{add, mul};
use entries::Entries;
pub use product::{bmm, linear, matmul, reduced_product};
pub use shape::{cat, stack};

use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::{Dims, Geometry, Layout};
use crate::record::{OUTPUT, input, is_recorded, record};
use crate::tensor::repr::{Pattern, Repr};
use crate::tensor::{Data, Tensor, ViewOrigin};

impl Pattern {
    fn sparse_dim(&self) -> usize {
        if let Pattern::Coo { indices, .. } = self { indices.sizes()[0] } else { 2 }
    }

    fn is_coalesced(&self) -> bool {
        !matches!(self, Pattern::Coo { coalesced: false, .. })
    }

    fn map(&self, change: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Pattern> {
        Ok(match self {
            Pattern::Coo { indices, coalesced } => Pattern::Coo { indices: change(indices)?, coalesced: *coalesced },
            Pattern::Compressed { starts, others, by_columns } => {
                Pattern::Compressed { starts: change(starts)?, others: change(others)?, by_columns: *by_columns }
            }
        })
    }

    /// A tensor of `values` in this pattern, which spans `sparse_sizes` and moves to their device.
    fn holding(&self, values: &Tensor, sparse_sizes: &[usize]) -> Result<Tensor> {
        let sizes = [sparse_sizes, &values.sizes()[1..]].concat();
        let (geometry, device) = (Geometry::new(&sizes, &Dims::from_elem(0, sizes.len()), 0)?, values.device());
        let repr = Repr::Sparse { pattern: self.map(|indices| indices.to_device(device))?, values: values.detach() };
        // It shares its values' storage, and so their count of writes, by which autograd notices a changed factor.
        let data = Data { geometry, conj: false, repr: Some(repr.into()), ..values.data() };
        record("sparse_tensor", &[values.into()], &[OUTPUT], Tensor::new(data, None), |context, _| {
            context.grad().values_at(&context.output()?)
        })
    }
}

impl Tensor {
    pub fn is_sparse(&self) -> bool {
        self.is_special() && matches!(self.layout(), Layout::SparseCoo | Layout::SparseCsr | Layout::SparseCsc)
    }

    fn parts(&self) -> Result<(Pattern, Tensor)> {
        match self.repr().as_deref() {
            Some(Repr::Sparse { pattern, values }) => Ok((pattern.clone(), values.clone())),
            _ => bail!(Runtime, "expected a sparse tensor, got a {} one", self.layout_name()),
        }
    }

    pub(crate) fn check_layout(&self, layout: Layout) -> Result<()> {
        let wanted = layout.name().trim_start_matches('_');
        ensure!(self.layout() == layout, Runtime, "expected a {wanted} tensor, got a {} one", self.layout_name());
        Ok(())
    }

    /// How many leading dimensions have coordinates; 0 for a dense tensor.
    pub fn sparse_dim(&self) -> usize {
        self.parts().map_or(0, |(pattern, _)| pattern.sparse_dim())
    }

    pub fn nnz(&self) -> Result<usize> {
        self.parts()?.1.size(0)
    }

    pub fn is_coalesced(&self) -> Result<bool> {
        self.check_layout(Layout::SparseCoo)?;
        Ok(self.parts()?.0.is_coalesced())
    }

    /// The coordinates as they are stored, or a compressed tensor's starts and its other indices.
    pub fn stored_indices(&self, layout: Layout) -> Result<Vec<Tensor>> {
        self.check_layout(layout)?;
        Ok(match self.parts()?.0 {
            Pattern::Coo { indices, .. } => vec![indices.detach()],
            Pattern::Compressed { starts, others, .. } => vec![starts.detach(), others.detach()],
        })
    }

    /// The values as they are stored, with no history.
    pub fn stored_values(&self) -> Result<Tensor> {
        Ok(Tensor::new(Data { private_version: self.data().private_version, ..self.parts()?.1.data() }, None))
    }

    pub fn check_coalesced(&self) -> Result<()> {
        ensure!(self.parts()?.0.is_coalesced(), Runtime, "expected a coalesced tensor, got another; call coalesce()");
        Ok(())
    }

    /// The values of a coalesced tensor, which share its memory and take gradients back to it.
    pub fn values(&self) -> Result<Tensor> {
        self.check_coalesced()?;
        if !is_recorded(&[self.into()]) {
            return self.stored_values();
        }
        // Autograd cannot follow a write through them.
        let values = self.parts()?.1.alias(ViewOrigin::OneOfSeveral, |_| Ok(()))?;
        record("values", &[self.into()], &[input(0)], values, |context, _| {
            context.input(0)?.with_values(context.grad())
        })
    }

    /// Other values in this tensor's pattern.
    fn with_values(&self, values: &Tensor) -> Result<Tensor> {
        let (pattern, _) = self.parts()?;
        pattern.holding(values, &self.sizes()[..pattern.sparse_dim()])
    }

    /// This tensor and its values, coalesced if asked or if gradients need that.
    fn opened(&self, coalesce: bool) -> Result<(Tensor, Tensor)> {
        if !coalesce && !is_recorded(&[self.into()]) {
            return Ok((self.clone(), self.stored_values()?));
        }
        let coalesced = self.coalesced()?;
        coalesced.values().map(|values| (coalesced, values))
    }

    /// Applies a function that keeps zeros to the stored values. Duplicates are first added up, unless it `is_linear`.
    pub(crate) fn map_values(&self, is_linear: bool, change: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
        let (source, values) = self.opened(!is_linear)?;
        source.with_values(&change(&values)?)
    }

    /// A copy that shares no memory with this one.
    pub(crate) fn sparse_copy(&self) -> Result<Tensor> {
        let (pattern, values) = self.parts()?;
        let copy = pattern.map(Tensor::copied)?.holding(&values.copied()?, &self.sizes()[..pattern.sparse_dim()])?;
        record("clone", &[self.into()], &[], copy, |context, _| Ok(context.grad().clone()))
    }

    /// What `copy_` leaves in this tensor. The old values get a gradient of zero.
    pub(crate) fn sparse_overwritten(&self, source: &Tensor) -> Result<Tensor> {
        let copy = source.sparse_copy()?.map_values(false, |values| values.to(self.options(), None, false))?;
        record("copy_", &[self.into(), (&copy).into()], &[], copy.detach(), |context, which| match which {
            0 if context.grad().is_sparse() => context.grad().sparse_cleared(),
            0 => context.grad().new_zeros(&[])?.broadcast_to(&context.grad().sizes()),
            _ => Ok(context.grad().clone()),
        })
    }

    /// Whether both are sparse with the very same indices in memory.
    pub(super) fn has_pattern_of(&self, other: &Tensor) -> bool {
        match (self.parts(), other.parts()) {
            (Ok((Pattern::Coo { indices: a, .. }, _)), Ok((Pattern::Coo { indices: b, .. }, _)))
            | (Ok((Pattern::Compressed { others: a, .. }, _)), Ok((Pattern::Compressed { others: b, .. }, _))) => {
                a.is(&b)
            }
            _ => false,
        }
    }

    /// The same tensor with distinct coordinates in its layout's order: itself, if it is known to be so.
    pub fn coalesced(&self) -> Result<Tensor> {
        if self.parts()?.0.is_coalesced() {
            return Ok(self.clone());
        }
        let merged = self.detach().entries(false)?.coalesced()?.into_coo()?;
        record("coalesce", &[self.into()], &[], merged, |context, _| Ok(context.grad().clone()))
    }

    /// The values of this tensor, sparse or dense, at each stored place of `mask`. A dense one broadcasts.
    fn values_at(&self, mask: &Tensor) -> Result<Tensor> {
        if self.has_pattern_of(mask) && self.check_coalesced().is_ok() {
            return self.values();
        }
        let places = mask.detach().entries(false)?;
        if !self.is_sparse() {
            return places.gathered_from(self);
        }
        let (own, found) = self.entries(true)?.find(&places)?;
        let with_zero = crate::ops::cat(&[own.values.clone(), own.values.new_zeros(&places.value_sizes(1))?], 0)?;
        with_zero.index_select(0, &found.masked_fill(&found.lt(0)?, own.count())?)
    }

    /// This tensor's values in the pattern of `mask`.
    pub fn sparse_mask(&self, mask: &Tensor) -> Result<Tensor> {
        let (own, sizes) = (self.sizes(), mask.sizes());
        ensure!(own == sizes, Runtime, "expected a mask of shape {own:?}, got {sizes:?}");
        let mask = mask.detach().coalesced()?;
        mask.with_values(&self.values_at(&mask)?)
    }

    pub(super) fn scattered_to_dense(&self) -> Result<Tensor> {
        let entries = self.entries(true)?;
        let flat = entries.values.new_zeros(&entries.value_sizes(entries.sizes.iter().product()))?;
        flat.index_copy_in_place(0, &entries.keys()?, &entries.values)?.reshaped(&self.sizes())
    }

    /// Claims, or stops claiming, that the coordinates are distinct and in order.
    pub fn set_coalesced(&self, coalesced: bool) -> Result<Tensor> {
        let pattern = Pattern::Coo { indices: self.stored_indices(Layout::SparseCoo)?.remove(0), coalesced };
        self.replace_data(Data { repr: Some(Repr::Sparse { pattern, values: self.parts()?.1 }.into()), ..self.data() });
        Ok(self.clone())
    }

    /// The dtype of the indices.
    fn index_dtype(&self) -> DType {
        if let Ok((Pattern::Compressed { others, .. }, _)) = self.parts() { others.dtype() } else { DType::I64 }
    }
}
