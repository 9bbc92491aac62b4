//! Vector norms, which neither overflow nor underflow on the way to a representable result.

use super::ReducedDims;
use super::kernels::QUICK_SQUARES;
use crate::dtype::DType;
use crate::error::Result;
use crate::record::{OUTPUT, input, record};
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
            0.0 => return self.abs()?.sign()?.add(&self.isnan()?)?.sum(dims, keepdim, None),
            1.0 => return self.abs()?.sum(dims, keepdim, None),
            _ if order.is_infinite() => return self.abs()?.dominant(order, dims, keepdim),
            2.0 => {
                let squares = reduced.reduce(&QUICK_SQUARES, &values.snapshot()?, own.computed(), DType::F64, None)?;
                let is_safe = own.real() != DType::F64 || !squares.may_leave(SAFE_SQUARES, f64::MAX)?;
                if is_safe { squares.sqrt()? } else { values.scaled_norm(order, dims, reduced)? }
            }
            _ => values.scaled_norm(order, dims, reduced)?,
        };
        record("norm", &[self.into()], &[input(0) | OUTPUT], norm.to_dtype(own.real())?, move |context, _| {
            let (values, sizes) = (context.input(0)?, context.sizes(0));
            let (grad, norm) = (reduced.restore(context.grad(), sizes)?, reduced.restore(&context.output()?, sizes)?);
            if order == 2.0 {
                return values.div_or_zero(&norm)?.mul(&grad);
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

    /// Divides by the magnitude that dominates before taking powers.
    fn scaled_norm(&self, order: f64, dims: &[i64], reduced: ReducedDims) -> Result<Tensor> {
        let magnitudes = self.to_dtype(self.dtype().widest())?.abs()?;
        let dominant = magnitudes.dominant(order, dims, true)?;
        let scale = dominant.isfinite()?.logical_and(&dominant)?.where_(&dominant, 1)?;
        let powers = magnitudes.div(&scale)?.pow(order)?.sum(dims, true, None)?;
        powers.pow(1.0 / order)?.mul(&scale)?.reshaped(&reduced.shape(&self.sizes()))
    }
}
