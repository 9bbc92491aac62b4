//! Finite differences and the trapezoidal rule.

use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::Dims;
use crate::ops::cat;
use crate::ops::shape::view::existing_dim;
use crate::tensor::{Operand, Tensor};

impl Tensor {
    /// All but the last along `dim`, and all but the first.
    fn neighbours(&self, dim: i64) -> Result<[Tensor; 2]> {
        Ok([self.slice(dim, None, Some(-1), 1)?, self.slice(dim, Some(1), None, 1)?])
    }

    /// This vector, shaped to broadcast along `dim` of a tensor of `ndim` dimensions.
    pub(crate) fn laid_along(&self, dim: i64, ndim: usize) -> Result<Tensor> {
        let mut sizes = Dims::from_elem(1, ndim - existing_dim(dim, ndim)?);
        sizes[0] = self.numel();
        self.reshaped(&sizes)
    }

    /// Each element less the one before it, `order` times over.
    pub(crate) fn diff(&self, order: i64, dim: i64) -> Result<Tensor> {
        ensure!(self.ndim() > 0, Runtime, "expected at least one dimension, got a 0-dim tensor");
        ensure!(order >= 0, Runtime, "expected a non-negative order, got {order}");
        let len = self.size(dim)? as i64;
        if order == 0 || order >= len || self.numel() == 0 {
            return self.slice(dim, Some(order), None, 1)?.copied();
        }
        (0..order).try_fold(self.clone(), |values, _| {
            crate::parallel::check_interrupt()?;
            let [earlier, later] = values.neighbours(dim)?;
            if self.dtype() == DType::Bool { later.ne(&earlier) } else { later.sub(&earlier) }
        })
    }

    /// The area under each interval along `dim`, and the dimension in which the areas lie. `spacing` is a step, or a
    /// tensor of the points.
    pub(crate) fn trapezia(&self, spacing: Operand, dim: i64) -> Result<(Tensor, i64)> {
        let is_bool = [self.dtype(), spacing.dtype()].contains(&DType::Bool);
        ensure!(!is_bool, Runtime, "expected numbers, got bool");
        let dim = existing_dim(dim, self.ndim())? as i64 - self.ndim() as i64;
        let [earlier, later] = self.to_dtype(self.dtype().or_float())?.neighbours(dim)?;
        let heights = earlier.add(&later)?.div(2)?;
        let Operand::Tensor(points) = spacing else { return Ok((heights.mul(spacing)?, dim)) };
        let points =
            if points.ndim() == 1 { points.laid_along(dim, self.ndim())? } else { points.with_rank(self.ndim())? };
        let (wanted, given) = (self.size(dim)?, points.size(dim)?);
        ensure!(wanted == given, Runtime, "expected {wanted} points, got {given}");
        Ok((heights.mul(&points.diff(1, dim)?)?, dim))
    }

    /// Estimates the derivative along `dim`, to second order inside and to `edge_order` at the ends. `spacing` is a
    /// step, or a vector of the points.
    pub(crate) fn slopes(&self, spacing: Operand, dim: i64, edge_order: i64) -> Result<Tensor> {
        ensure!(matches!(edge_order, 1 | 2), Runtime, "expected an edge_order of 1 or 2, got {edge_order}");
        let len = self.size(dim)? as i64;
        ensure!(len > edge_order, Runtime, "expected more than {edge_order} points in dimension {dim}, got {len}");
        let values = self.to_dtype(self.dtype().or_float())?;
        let (rises, is_even) = (values.diff(1, dim)?, spacing.tensor().is_none_or(|step| step.ndim() == 0));
        let steps = match spacing {
            Operand::Tensor(points) if points.ndim() > 0 => {
                ensure!(*points.sizes() == [len as usize], Runtime, "expected {len} points, got {:?}", points.sizes());
                points.diff(1, 0)?
            }
            step => rises.new_full(&[len as usize - 1], 1.into())?.mul(step)?,
        };
        let steps = steps.laid_along(dim, self.ndim())?;
        let (chords, [before, after]) =
            (rises.div(&steps)?, steps.neighbours(dim - i64::from(dim >= 0) * self.ndim() as i64)?);
        // A parabola through three points bends by this much.
        let bends = chords.diff(1, dim)?.div(&before.add(&after)?)?;
        let (mut first, mut last) = (chords.narrow(dim, 0, 1)?, chords.narrow(dim, -1, 1)?);
        let (leftwards, rightwards) = (bends.mul(&before)?, bends.mul(&after)?);
        if edge_order == 2 {
            (first, last) = (first.sub(&leftwards.narrow(dim, 0, 1)?)?, last.add(&rightwards.narrow(dim, -1, 1)?)?);
        }
        let inside = match is_even {
            // The middle point has no weight, so a NaN there must not show.
            true => values.narrow(dim, 2, len - 2)?.sub(&values.narrow(dim, 0, len - 2)?)?.div(&before.add(&after)?)?,
            false => chords.neighbours(dim)?[0].add(&leftwards)?,
        };
        cat(&[first, inside, last], dim)
    }
}
