//! Binary search.

use crate::backend::{Call, Primitive, submit};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::Geometry;
use crate::ops::result_type;
use crate::strided::Snapshot;
use crate::tensor::Tensor;

impl DType {
    /// The dtype that real values of this one are searched in.
    pub(super) fn searched(self) -> DType {
        if self.is_float() || self == DType::U64 { self.computed() } else { DType::I64 }
    }
}

impl Tensor {
    /// How many of the sorted elements in the last dimension are less than each of `values`, or no greater if `right`.
    /// A vector serves values of any shape; otherwise the other dimensions must agree. NaN is the greatest.
    pub fn search_sorted(&self, values: &Tensor, right: bool) -> Result<Tensor> {
        let (own, sizes) = (self.sizes(), values.sizes());
        let fits = own.len() == 1
            || own.len() == sizes.len() && !own.is_empty() && own[..own.len() - 1] == sizes[..own.len() - 1];
        ensure!(
            fits,
            Runtime,
            "expected a sorted vector, or shapes that agree but for the last size, got {own:?} and {sizes:?}"
        );
        let common = result_type(&[self.into(), values.into()])?;
        ensure!(!common.is_complex(), Runtime, "expected real values, got {common}");
        let dtype = common.searched();
        let lanes: usize = own[..own.len() - 1].iter().product();
        let rows = |tensor: &Tensor| {
            let mut values = tensor.snapshot()?;
            if values.dtype() != dtype || !values.is_contiguous() {
                let copy = values.new_empty(values.sizes(), dtype)?;
                values = copy.assign(&values).map(|()| copy)?;
            }
            let matrix = Geometry::contiguous(&[lanes, values.numel() / lanes.max(1)])?;
            let (buffer, Geometry { offset, .. }, _) = values.into_parts();
            Snapshot::new(buffer, Geometry { offset, ..matrix }, dtype)
        };
        let (sorted, sought) = (rows(self)?, rows(values)?);
        let found = sought.new_empty(&sizes, DType::I64)?;
        submit(Call::new(Primitive::Search { right }, &[&found], &[(&sorted).into(), (&sought).into()]))?;
        Ok(Tensor::from_snapshot(found))
    }
}
