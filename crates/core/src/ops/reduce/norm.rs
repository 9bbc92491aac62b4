//! Vector norms, which neither overflow nor underflow on the way to a representable result.

use super::ReducedDims;
use super::kernels::{MAGNITUDES, MAX_MAGNITUDE, MIN_MAGNITUDE, QUICK_SQUARES};
use crate::dtype::DType;
use crate::error::Result;
use crate::ops::pointwise::arithmetic::pow;
use crate::record::{OUTPUT, Out, input, is_recorded, record};
use crate::tensor::Tensor;

/// Below this, a sum of squares in double precision may have lost terms to underflow.
const SAFE_SQUARES: f64 = 1e-280;

impl Tensor {
    /// This tensor in the dtype that a norm was asked for in.
    pub(crate) fn upcast_for_norm(&self, dtype: Option<DType>) -> Result<Tensor> {
        let (own, dtype) = (self.dtype(), dtype.unwrap_or(self.dtype()));
        own.check_inexact()?;
        let widens = dtype.is_complex() == own.is_complex() && own.promote(dtype)? == dtype;
        ensure!(widens, Runtime, "expected a dtype of the same kind as {own} and no narrower, got {dtype}");
        self.to_dtype(dtype)
    }

    pub fn vector_norm(&self, order: f64, dims: &[i64], keepdim: bool, dtype: Option<DType>) -> Result<Tensor> {
        self.upcast_for_norm(dtype)?.length(order, dims, keepdim)
    }

    /// The sum of all the squares, in `float64` and with no gradient.
    pub(crate) fn sum_of_squares(&self) -> Result<Tensor> {
        let all = ReducedDims::new(&[], false, self.ndim())?;
        all.reduce(&QUICK_SQUARES, &self.snapshot()?, self.dtype().computed(), DType::F64, None)
    }

    fn length(&self, order: f64, dims: &[i64], keepdim: bool) -> Result<Tensor> {
        let own = self.dtype();
        let reduced = ReducedDims::new(dims, keepdim, self.ndim())?;
        if reduced.count(&self.sizes()) == 0 {
            let has_identity = order >= 0.0 && order.is_finite();
            ensure!(
                has_identity,
                Runtime,
                "expected elements for a norm of order {order}, got shape {:?}",
                self.sizes()
            );
            return self.abs()?.sum(dims, keepdim, None);
        }
        let values = self.detach();
        let norm = match order {
            0.0 => {
                let count = values.count_nonzero(dims, keepdim)?.to_dtype(own.real())?;
                return record("norm", &[self.into()], &[], count, |context, _| {
                    context.grad().new_zeros(context.sizes(0))
                });
            }
            1.0 if own.is_complex() => return self.abs()?.sum(dims, keepdim, None),
            1.0 => {
                let total = reduced.reduce(&MAGNITUDES, &values.snapshot()?, own.computed(), own, None)?;
                return record("norm", &[self.into()], &[input(0)], total, move |context, _| {
                    context.input(0)?.sign()?.mul(&reduced.restore(context.grad(), context.sizes(0))?)
                });
            }
            _ if order.is_infinite() && is_recorded(&[self.into()]) => {
                return self.abs()?.dominant(order, dims, keepdim);
            }
            _ if order.is_infinite() => return values.extreme_magnitude(order > 0.0, reduced),
            2.0 => {
                let squares = reduced.reduce(&QUICK_SQUARES, &values.snapshot()?, own.computed(), DType::F64, None)?;
                let is_safe = own.real() != DType::F64 || !squares.may_leave(SAFE_SQUARES, f64::MAX)?;
                if is_safe { squares.sqrt()? } else { values.scaled_norm(order, reduced)? }
            }
            _ => values.scaled_norm(order, reduced)?,
        };
        record("norm", &[self.into()], &[input(0) | OUTPUT], norm.to_dtype(own.real())?, move |context, _| {
            let (values, sizes) = (context.input(0)?, context.sizes(0));
            let (grad, norm) = (reduced.restore(context.grad(), sizes)?, reduced.restore(&context.output()?, sizes)?);
            let is_plain = !context.differentiable && own.is_float();
            if order == 2.0 && is_plain {
                return values.share_of(&norm, &grad);
            } else if order == 2.0 && own.is_complex() && own != DType::C32 && !norm.detach().may_leave(1e-9, 1e9)? {
                return values.mul(&grad.div(&norm)?);
            } else if order == 2.0 {
                return values.div_or_zero(&norm)?.mul(&grad);
            } else if is_plain && !norm.to_dtype(DType::F64)?.may_leave(f64::MIN_POSITIVE, f64::MAX)? {
                let ratio = values.magnitude_over(&norm)?;
                return values.signed_slope(&ratio, &ratio.pow(order - 1.0)?, &grad);
            }
            let ratio = values.abs()?.div_or_zero(&norm)?;
            let slope = ratio.eq(0)?.where_(1, &ratio)?.pow(order - 1.0)?.masked_fill(&ratio.eq(0)?, 0)?;
            values.sgn()?.mul(&slope)?.mul(&grad)
        })
    }

    /// The one of these magnitudes that counts most in a norm of `order`.
    pub(crate) fn dominant(&self, order: f64, dims: &[i64], keepdim: bool) -> Result<Tensor> {
        if order > 0.0 { self.amax(dims, keepdim) } else { self.amin(dims, keepdim) }
    }

    /// The greatest or least magnitude in each group, with no history.
    pub(super) fn extreme_magnitude(&self, largest: bool, reduced: ReducedDims) -> Result<Tensor> {
        let values = if self.dtype().is_complex() { self.detach().abs()?.snapshot()? } else { self.snapshot()? };
        let op = if largest { &MAX_MAGNITUDE } else { &MIN_MAGNITUDE };
        reduced.reduce(op, &values, values.dtype().computed(), values.dtype(), None)
    }

    /// Divides by the magnitude that dominates before taking powers.
    fn scaled_norm(&self, order: f64, reduced: ReducedDims) -> Result<Tensor> {
        // The last root magnifies the errors of a small order, in which ratios that underflow also count.
        let is_widened = order.abs() < 1.0 || self.dtype() == DType::C32;
        let values = if is_widened { self.to_dtype(self.dtype().widest())? } else { self.clone() };
        let values = if values.dtype().is_complex() { values.abs()? } else { values };
        let dominant = values.extreme_magnitude(order > 0.0, reduced.keeping())?.upcast()?;
        let ratios = values.magnitude_over(&dominant)?;
        let powers = pow((&ratios).into(), order.into(), Out::InPlace(&ratios))?;
        let root = reduced.keeping().sum(&powers, powers.dtype(), DType::F64)?.pow(1.0 / order)?;
        // Where the dominant magnitude is 0 or not finite, it is the norm.
        let is_scaled = dominant.isfinite()?.logical_and(&dominant)?;
        is_scaled.where_(&root.mul(&dominant)?, &dominant)?.reshaped(&reduced.shape(&self.sizes()))
    }
}
