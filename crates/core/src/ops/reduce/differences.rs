//! Finite differences and the trapezoidal rule.

use super::ReducedDims;
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::Dims;
use crate::ops::shape::view::existing_dim;
use crate::ops::{cat, result_type};
use crate::record::{input, record};
use crate::tensor::{Operand, Tensor};

impl Tensor {
    /// All but the last along `dim`, and all but the first.
    fn neighbours(&self, dim: i64) -> Result<[Tensor; 2]> {
        Ok([self.slice(dim, None, Some(-1), 1)?, self.slice(dim, Some(1), None, 1)?])
    }

    /// This tensor between two slices of zeros along `dim`.
    fn framed(&self, dim: i64) -> Result<Tensor> {
        let mut sizes = self.sizes();
        sizes[existing_dim(dim, self.ndim())?] = 1;
        let zeros = self.new_zeros(&sizes)?;
        cat(&[zeros.clone(), self.clone(), zeros], dim)
    }

    /// Each element less the one before it along `dim`, or less the one after it. There is at least one.
    fn rises(&self, dim: i64, is_negated: bool) -> Result<Tensor> {
        let [earlier, later] = self.detach().neighbours(dim)?;
        let rises = if is_negated { earlier.sub(&later)? } else { later.sub(&earlier)? };
        record("diff", &[self.into()], &[], rises, move |context, _| {
            context.grad().framed(dim)?.rises(dim, !is_negated)
        })
    }

    /// The slope from each element to the one `reach` further along `dim`, over `steps` of the dtype of the result.
    fn chords(&self, steps: &Tensor, reach: i64, dim: i64) -> Result<Tensor> {
        let (later, earlier) = (self.slice(dim, Some(reach), None, 1)?, self.slice(dim, None, Some(-reach), 1)?);
        if steps.dtype().is_complex() { later.sub(&earlier)?.div(steps) } else { later.slope(&earlier, steps) }
    }

    /// The mean of each pair of neighbours along `dim`, which counts from the end, times its width.
    fn areas(&self, widths: Operand, dim: i64) -> Result<Tensor> {
        let [earlier, later] = self.detach().neighbours(dim)?;
        let detached = widths.tensor().map(Tensor::detach);
        let areas = earlier.trapezium(&later, detached.as_ref().map_or(widths, Into::into))?;
        record("trapezoid", &[self.into(), widths], &[input(1), input(0)], areas, move |context, which| {
            let (grad, sizes) = (context.grad(), context.sizes(which));
            match which {
                0 if sizes.contains(&0) => grad.new_zeros(sizes),
                0 => grad.mul_conj(&context.input(1)?)?.framed(dim)?.areas(1.into(), dim),
                _ => grad.mul_conj(&context.input(0)?.areas(1.into(), dim)?),
            }
        })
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
        if order == 0 {
            return self.copied();
        } else if order >= len || self.numel() == 0 {
            return self.slice(dim, Some(order), None, 1)?.copied();
        }
        (0..order).try_fold(self.clone(), |values, _| {
            crate::parallel::check_interrupt()?;
            if self.dtype() != DType::Bool {
                return values.rises(dim, false);
            }
            let [earlier, later] = values.neighbours(dim)?;
            later.ne(&earlier)
        })
    }

    /// The area under each interval along `dim`, and the dimension in which the areas lie. `spacing` is a step, or a
    /// tensor of the points.
    pub(crate) fn trapezia(&self, spacing: Operand, dim: i64) -> Result<(Tensor, i64)> {
        let is_bool = [self.dtype(), spacing.dtype()].contains(&DType::Bool);
        ensure!(!is_bool, Runtime, "expected numbers, got bool");
        let dim = existing_dim(dim, self.ndim())? as i64 - self.ndim() as i64;
        let heights = self.to_dtype(self.dtype().or_float())?;
        let Operand::Tensor(points) = spacing else { return Ok((heights.areas(spacing, dim)?, dim)) };
        let points =
            if points.ndim() == 1 { points.laid_along(dim, self.ndim())? } else { points.with_rank(self.ndim())? };
        let (wanted, given) = (self.size(dim)?, points.size(dim)?);
        ensure!(wanted == given, Runtime, "expected {wanted} points, got {given}");
        Ok((heights.areas((&points.diff(1, dim)?).into(), dim)?, dim))
    }

    /// The sum of the `trapezia`.
    pub(crate) fn trapezoid(&self, spacing: Operand, dim: i64) -> Result<Tensor> {
        let (dtype, len) = (self.dtype(), self.sizes()[existing_dim(dim, self.ndim())?] as i64);
        let (Operand::Number(step), true) = (spacing, dtype.is_inexact() && len > 2) else {
            return self.trapezia(spacing, dim).and_then(|(areas, dim)| areas.sum(&[dim], false, None));
        };
        // With even steps, only the ends have another weight than the rest.
        let (heights, reduced) = (self.detach(), ReducedDims::new(&[dim], false, self.ndim())?);
        let inside = reduced.sum(&heights.narrow(dim, 1, len - 2)?, dtype, dtype.widest())?;
        let ends = reduced.sum(&heights.slice(dim, None, None, len - 1)?, dtype, dtype.widest())?;
        let total = inside.add_product(&ends, 0.5)?.mul(step)?.to_dtype(dtype)?;
        record("trapezoid", &[self.into()], &[], total, move |context, _| {
            let sizes = context.sizes(0);
            let each = reduced.restore(&context.grad().mul(step)?, sizes)?.with_rank(sizes.len())?;
            let (half, mut inside) = (each.mul(0.5)?, Dims::from_slice(sizes));
            inside[existing_dim(dim, sizes.len())?] -= 2;
            cat(&[half.clone(), each.broadcast_to(&inside)?, half], dim)
        })
    }

    /// Estimates the derivative along `dim`, to second order inside and to `edge_order` at the ends. `spacing` is a
    /// step, or a vector of the points.
    pub(crate) fn slopes(&self, spacing: Operand, dim: i64, edge_order: i64) -> Result<Tensor> {
        ensure!(matches!(edge_order, 1 | 2), Runtime, "expected an edge_order of 1 or 2, got {edge_order}");
        let len = self.size(dim)? as i64;
        ensure!(len > edge_order, Runtime, "expected more than {edge_order} points in dimension {dim}, got {len}");
        let values = self.to_dtype(self.dtype().or_float())?;
        let dim = existing_dim(dim, self.ndim())? as i64 - self.ndim() as i64;
        let is_even = spacing.tensor().is_none_or(|step| step.ndim() == 0);
        let steps = match spacing {
            Operand::Tensor(points) if !is_even => {
                ensure!(*points.sizes() == [len as usize], Runtime, "expected {len} points, got {:?}", points.sizes());
                points.diff(1, 0)?
            }
            step => values.new_full(&[1], 1.into())?.mul(step)?,
        };
        let steps = steps.to_dtype(result_type(&[(&values).into(), (&steps).into()])?)?.laid_along(dim, self.ndim())?;
        // The slope of the parabola through three points at one of its ends, from the nearer chord and the further.
        let end = |chords: &Tensor, [near, far]: [i64; 2]| {
            let chord = chords.narrow(dim, near, 1)?;
            if edge_order == 1 {
                return Ok(chord);
            }
            let step = |at: i64| steps.narrow(dim, if is_even { 0 } else { at }, 1);
            let share = step(near)?.div(&step(near)?.add(&step(far)?)?)?;
            chord.add_product(&chord.sub(&chords.narrow(dim, far, 1)?)?, &share)
        };
        if is_even {
            let chords = |start: i64| values.narrow(dim, start, edge_order + 1)?.chords(&steps, 1, dim);
            let (first, last) = (end(&chords(0)?, [0, 1])?, end(&chords(len - edge_order - 1)?, [-1, -2])?);
            // The middle point has no weight, so a NaN there must not show.
            return cat(&[first, values.chords(&steps.mul(2)?, 2, dim)?, last], dim);
        }
        let chords = values.chords(&steps, 1, dim)?;
        let ([before, after], [leftward, rightward]) = (steps.neighbours(dim)?, chords.neighbours(dim)?);
        let inside = leftward.lerp(&rightward, &before.div(&before.add(&after)?)?)?;
        cat(&[end(&chords, [0, 1])?, inside, end(&chords, [-1, -2])?], dim)
    }
}
