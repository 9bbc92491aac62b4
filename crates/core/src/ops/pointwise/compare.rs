//! Comparisons, and the operators that choose between values.

use super::result_type;
use crate::dtype::{Bool, DType, Scalar, greater, is_nan, lesser};
use crate::error::Result;
use crate::formula::kernels;
use crate::record::Out;
use crate::tensor::{Operand, Tensor};

pointwise! {
    EQ eq(x, y): Compare, 1 [Any => Bool::new(x == y)] "x == y" [];
    NE ne(x, y): Compare, 1 [Any => Bool::new(x != y)] "x != y" [];
    LT lt(x, y): Compare, 1 [Ordered => Bool::new(x < y)] "x < y" [];
    LE le(x, y): Compare, 1 [Ordered => Bool::new(x <= y)] "x <= y" [];
    GT gt(x, y): Compare, 1 [Ordered => Bool::new(x > y)] "x > y" [];
    GE ge(x, y): Compare, 1 [Ordered => Bool::new(x >= y)] "x >= y" [];
    ISNAN isnan(x): Float, 1 [Inexact => Bool::new(x.is_nan())] "is_nan(x)" [];
    ISINF(x): Common, 1
        [Float => Bool::new(x.is_infinite()), Complex => Bool::new(x.re.is_infinite() | x.im.is_infinite())]
        "is_infinite(x)" [];
    ISFINITE(x): Common, 1 [Inexact => Bool::new(x.is_finite())] "is_finite(x)" [];

    WHERE(x: Bool, y, z): Masked, 1 [Any => if x.get() { y } else { z }] "x ? y : z"
        [|g| g.zero_gradient(), |g, x| x.where_(g, 0), |g, x| x.where_(0, g)];
    MAXIMUM maximum(x, y): Exact, 1 [Ordered => greater(x, y)] "greater(x, y)"
        [|g, x, y| g.unless_below(&x, &y), |g, x, y| g.unless_below(&y, &x)];
    MINIMUM minimum(x, y): Exact, 1 [Ordered => lesser(x, y)] "lesser(x, y)"
        [|g, x, y| g.unless_below(&y, &x), |g, x, y| g.unless_below(&x, &y)];
    FMAX(x, y): Exact, 1 [Ordered => if (x >= y) | is_nan(y) { x } else { y }] "x >= y || y != y ? x : y"
        [|g, x, y| x.ge(&y)?.logical_or(&y.isnan()?)?.where_(g, 0),
            |g, x, y| x.ge(&y)?.logical_or(&y.isnan()?)?.where_(0, g)];
    FMIN(x, y): Exact, 1 [Ordered => if (x <= y) | is_nan(y) { x } else { y }] "x <= y || y != y ? x : y"
        [|g, x, y| x.le(&y)?.logical_or(&y.isnan()?)?.where_(g, 0),
            |g, x, y| x.le(&y)?.logical_or(&y.isnan()?)?.where_(0, g)];
    CLAMP_MIN clamp_min(x, y): Exact, 1 [Ordered => greater(x, y)] "greater(x, y)"
        [|g, x, y| x.ge(&y)?.where_(g, 0), |g, x, y| x.lt(&y)?.where_(g, 0)];
    CLAMP_MAX clamp_max(x, y): Exact, 1 [Ordered => lesser(x, y)] "lesser(x, y)"
        [|g, x, y| x.le(&y)?.where_(g, 0), |g, x, y| x.gt(&y)?.where_(g, 0)];
    CLAMP clamp(x, y, z): Exact, 1 [Ordered => lesser(greater(x, y), z)] "lesser(greater(x, y), z)" [
        |g, x, y, z| x.ge(&y)?.logical_and(&x.le(&z)?)?.where_(g, 0),
        |g, x, y, z| x.lt(&y)?.logical_and(&y.lt(&z)?)?.where_(g, 0),
        |g, x, y, z| x.gt(&z)?.logical_or(&z.lt(&y)?)?.where_(g, 0),
    ];
}

pub(crate) fn clamp(x: &Tensor, min: Option<Operand>, max: Option<Operand>, out: Out) -> Result<Tensor> {
    match (min, max) {
        (Some(min), Some(max)) => CLAMP.apply(&[x.into(), min, max], out),
        (Some(min), None) => CLAMP_MIN.apply(&[x.into(), min], out),
        (None, Some(max)) => CLAMP_MAX.apply(&[x.into(), max], out),
        (None, None) => bail!(Runtime, "expected at least one of min and max, got neither"),
    }
}

impl Tensor {
    pub(crate) fn check_is_mask(&self) -> Result<()> {
        ensure!(self.dtype() == DType::Bool, Runtime, "expected a bool mask, got {}", self.dtype());
        Ok(())
    }

    /// `chosen` where this mask is true, and `otherwise` elsewhere.
    pub fn where_<'a>(&self, chosen: impl Into<Operand<'a>>, otherwise: impl Into<Operand<'a>>) -> Result<Tensor> {
        if self.dtype() == DType::U8 {
            // Libraries older than `bool` still pass these, and PyTorch still takes them.
            return self.to_dtype(DType::Bool)?.where_(chosen.into(), otherwise.into());
        }
        self.check_is_mask()?;
        WHERE.apply(&[self.into(), chosen.into(), otherwise.into()], Out::New)
    }

    pub(crate) fn masked_fill_into(&self, mask: &Tensor, value: Operand, out: Out) -> Result<Tensor> {
        mask.check_is_mask()?;
        let value = self.fill_value(value)?;
        WHERE.apply(&[mask.into(), (&value).into(), self.into()], out)
    }

    pub fn masked_fill<'a>(&self, mask: &Tensor, value: impl Into<Operand<'a>>) -> Result<Tensor> {
        self.masked_fill_into(mask, value.into(), Out::New)
    }

    /// The share of this gradient that goes to `own` when the greater of it and `rival` is taken.
    fn unless_below(&self, own: &Tensor, rival: &Tensor) -> Result<Tensor> {
        own.lt(rival)?.where_(0, &own.eq(rival)?.where_(&self.mul(0.5)?, self)?)
    }

    pub fn isinf(&self) -> Result<Tensor> {
        if self.dtype().is_inexact() { ISINF.apply(&[self.into()], Out::New) } else { self.ne(self) }
    }

    pub fn isfinite(&self) -> Result<Tensor> {
        if self.dtype().is_inexact() { ISFINITE.apply(&[self.into()], Out::New) } else { self.eq(self) }
    }

    /// Replaces NaN with 0, and infinities with the extremes of the dtype, unless given other values.
    pub fn nan_to_num(&self, nan: Option<f64>, posinf: Option<f64>, neginf: Option<f64>) -> Result<Tensor> {
        let largest = match self.dtype() {
            dtype if dtype.is_complex() => {
                return self
                    .resolve_conj()?
                    .view_as_real()?
                    .nan_to_num(nan, posinf, neginf)?
                    .contiguous()?
                    .view_as_complex();
            }
            DType::F16 => crate::f16::MAX.to_f64(),
            DType::BF16 => crate::bf16::MAX.to_f64(),
            DType::F32 => f32::MAX.into(),
            DType::F64 => f64::MAX,
            // Only one float8 dtype has infinities.
            dtype if dtype.is_float8() => 57344.0,
            _ => return self.copied(),
        };
        let rounded = |value: Option<f64>, default: f64| Scalar::Float(value.unwrap_or(default)).cast(self.dtype());
        let result = self.isnan()?.where_(rounded(nan, 0.0), self)?;
        let result = self.eq(f64::INFINITY)?.where_(rounded(posinf, largest), &result)?;
        self.eq(f64::NEG_INFINITY)?.where_(rounded(neginf, -largest), &result)
    }

    pub fn isclose(&self, other: &Tensor, rtol: f64, atol: f64, equal_nan: bool) -> Result<Tensor> {
        self.check_same_dtype(other)?;
        ensure!(
            rtol >= 0.0 && atol >= 0.0,
            Runtime,
            "expected non-negative tolerances, got rtol={rtol} and atol={atol}"
        );
        let dtype = if self.dtype().is_inexact() { self.dtype().computed() } else { DType::F64 };
        let (a, b) = (self.detach().to_dtype(dtype)?, other.detach().to_dtype(dtype)?);
        let error = match self.dtype().is_integer() {
            // Subtracting first keeps the low digits of large integers; unsigned, the difference cannot overflow.
            true => self
                .maximum(other)?
                .to_dtype(DType::U64)?
                .sub(&self.minimum(other)?.to_dtype(DType::U64)?)?
                .to_dtype(dtype)?,
            false => a.sub(&b)?.abs()?,
        };
        let near = error.le(&b.abs()?.mul(rtol)?.add(atol)?)?.logical_and(&error.isfinite()?)?;
        let close = near.logical_or(&self.eq(other)?)?;
        if equal_nan { close.logical_or(&a.isnan()?.logical_and(&b.isnan()?)?) } else { Ok(close) }
    }

    /// Whether both have the same shape and values.
    pub fn equal(&self, other: &Tensor) -> Result<bool> {
        result_type(&[self.into(), other.into()])?;
        Ok(self.sizes() == other.sizes() && self.eq(other)?.all_true()?)
    }

    pub(crate) fn check_same_dtype(&self, other: &Tensor) -> Result<()> {
        let (own, others) = (self.dtype(), other.dtype());
        ensure!(own == others, Runtime, "expected tensors of the same dtype, got {own} and {others}");
        Ok(())
    }
}
