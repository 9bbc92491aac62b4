//! Comparisons, and the operators that choose between values.

use super::{result_type, unsupported};
use crate::backend::Source;
use crate::dtype::{Bool, DType, Scalar, greater, is_nan, lesser};
use crate::error::Result;
use crate::formula::kernels;
use crate::formula::vmath::{self, Real};
use crate::geometry::MemoryFormat;
use crate::record::Out;
use crate::tensor::{Operand, Tensor};

pointwise! {
    EQ eq(x, y): Compare, 1 [Any => Bool::new(x == y)] "x == y" [];
    NE ne(x, y): Compare, 1 [Any => Bool::new(x != y)] "x != y" [];
    LT lt(x, y): Compare, 1 [Ordered => Bool::new(x < y)] "x < y" [];
    LE le(x, y): Compare, 1 [Ordered => Bool::new(x <= y)] "x <= y" [];
    GT gt(x, y): Compare, 1 [Ordered => Bool::new(x > y)] "x > y" [];
    GE ge(x, y): Compare, 1 [Ordered => Bool::new(x >= y)] "x >= y" [];
    ISNAN(x): Common, 1 [Inexact => Bool::new(x.is_nan())] "is_nan(x)" [];
    ISINF(x): Common, 1
        [Float => Bool::new(x.is_infinite()), Complex => Bool::new(x.re.is_infinite() | x.im.is_infinite())]
        "is_infinite(x)" [];
    ISFINITE(x): Common, 1 [Inexact => Bool::new(x.is_finite())] "is_finite(x)" [];

    WHERE(x: Bool, y, z): Masked, 1 [Any => if x.get() { y } else { z }] "x ? y : z"
        [|g| g.zero_gradient(), |g, x| x.where_(g, 0), |g, x| x.where_(0, g)];
    MAXIMUM maximum(x, y): Exact, 1 [Ordered => greater(x, y)] "greater(x, y)" [
        |g, x, y| g.unless_below(&x, &y) => [unless_below(g, x, y)],
        |g, x, y| g.unless_below(&y, &x) => [unless_below(g, y, x)],
    ];
    MINIMUM minimum(x, y): Exact, 1 [Ordered => lesser(x, y)] "lesser(x, y)" [
        |g, x, y| g.unless_below(&y, &x) => [unless_below(g, y, x)],
        |g, x, y| g.unless_below(&x, &y) => [unless_below(g, x, y)],
    ];
    FMAX(x, y): Exact, 1 [Ordered => if (x >= y) | is_nan(y) { x } else { y }] "x >= y || y != y ? x : y" [
        |g, x, y| x.ge(&y)?.logical_or(&y.isnan()?)?.where_(g, 0) => [only_if((x >= y) | is_nan(y), g)],
        |g, x, y| x.ge(&y)?.logical_or(&y.isnan()?)?.where_(0, g) => [only_if(!((x >= y) | is_nan(y)), g)],
    ];
    FMIN(x, y): Exact, 1 [Ordered => if (x <= y) | is_nan(y) { x } else { y }] "x <= y || y != y ? x : y" [
        |g, x, y| x.le(&y)?.logical_or(&y.isnan()?)?.where_(g, 0) => [only_if((x <= y) | is_nan(y), g)],
        |g, x, y| x.le(&y)?.logical_or(&y.isnan()?)?.where_(0, g) => [only_if(!((x <= y) | is_nan(y)), g)],
    ];
    CLAMP_MIN clamp_min(x, y): Exact, 1 [Ordered => greater(x, y)] "greater(x, y)"
        [|g, x, y| x.ge(&y)?.where_(g, 0) => [only_if(x >= y, g)], |g, x, y| x.lt(&y)?.where_(g, 0)];
    CLAMP_MAX clamp_max(x, y): Exact, 1 [Ordered => lesser(x, y)] "lesser(x, y)"
        [|g, x, y| x.le(&y)?.where_(g, 0) => [only_if(x <= y, g)], |g, x, y| x.gt(&y)?.where_(g, 0)];
    CLAMP clamp(x, y, z): Exact, 1 [Ordered => lesser(greater(x, y), z)] "lesser(greater(x, y), z)" [
        |g, x, y, z| x.ge(&y)?.logical_and(&x.le(&z)?)?.where_(g, 0) => [only_if((x >= y) & (x <= z), g)],
        |g, x, y, z| x.lt(&y)?.logical_and(&y.lt(&z)?)?.where_(g, 0) => [only_if((x < y) & (y < z), g)],
        |g, x, y, z| x.gt(&z)?.logical_or(&z.lt(&y)?)?.where_(g, 0) => [only_if((x > z) | (z < y), g)],
    ];
    // What stands for NaN, infinity and minus infinity.
    NAN_TO_NUM(x, y, z, w): Common, 1
        [Float => if x.is_finite() { x } else if x > 0.0 { z } else if x < 0.0 { w } else { y }]
        "is_finite(x) ? x : x > 0 ? z : x < 0 ? w : y"
        [|g, x| x.isfinite()?.where_(g, 0) => [only_if(x.is_finite(), g)]];
    // The tolerances are relative and absolute, and a minus sign on the second makes NaNs equal.
    ISCLOSE(x, y, z, w): Common, 2 [isa:
        Float => is_close([(x - y).abs(), y.abs(), z, w], x == y, x.is_nan() & y.is_nan()),
        Complex in blocks => {
            let sizes = [vmath::hypot(isa, x.re - y.re, x.im - y.im), vmath::hypot(isa, y.re, y.im), z.re, w.re];
            let are_nan = (x.re.is_nan() | x.im.is_nan()) & (y.re.is_nan() | y.im.is_nan());
            is_close(sizes, (x.re == y.re) & (x.im == y.im), are_nan)
        }
    ] "is_close(x, y, z, w)" [];
}

#[inline(always)]
fn only_if<T: Real>(condition: bool, gradient: T) -> T {
    if condition { gradient } else { T::zero() }
}

#[inline(always)]
fn unless_below<T: Real>(gradient: T, own: T, rival: T) -> T {
    if own < rival { T::zero() } else { gradient * if own == rival { T::nearest(0.5) } else { T::one() } }
}

#[inline(always)]
fn is_close<T: Real>([error, size, relative, absolute]: [T; 4], are_equal: bool, are_nan: bool) -> Bool {
    let is_near = (error <= size * relative + absolute.abs()) & (error < T::infinity());
    Bool::new(is_near | are_equal | (are_nan & absolute.is_sign_negative()))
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

    /// A result that the values have no bearing on, in this tensor's order of dimensions.
    pub(super) fn constant_like(&self, dtype: DType, value: Scalar) -> Result<Tensor> {
        let result = self.empty_like(dtype, MemoryFormat::Preserve)?;
        result.snapshot()?.assign(Source::Number(value)).map(|()| result)
    }

    /// The answer to a question that the dtype settles, for each element.
    pub(crate) fn flags(&self, value: bool) -> Result<Tensor> {
        self.constant_like(DType::Bool, value.into())
    }

    /// Whether each element is this infinity.
    pub(crate) fn is_infinity(&self, infinity: f64) -> Result<Tensor> {
        match self.dtype() {
            dtype if dtype.is_complex() => Err(unsupported(dtype, |dtype| !dtype.is_complex())),
            dtype if dtype.is_float() && Scalar::Float(infinity).cast(dtype).equals(infinity) => self.eq(infinity),
            _ => self.flags(false),
        }
    }

    pub fn isnan(&self) -> Result<Tensor> {
        if self.dtype().is_inexact() { ISNAN.apply(&[self.into()], Out::New) } else { self.flags(false) }
    }

    pub fn isinf(&self) -> Result<Tensor> {
        if self.dtype().is_inexact() { ISINF.apply(&[self.into()], Out::New) } else { self.flags(false) }
    }

    pub fn isfinite(&self) -> Result<Tensor> {
        if self.dtype().is_inexact() { ISFINITE.apply(&[self.into()], Out::New) } else { self.flags(true) }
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
        let [nan, posinf, neginf] = [rounded(nan, 0.0), rounded(posinf, largest), rounded(neginf, -largest)];
        NAN_TO_NUM.apply(&[self.into(), nan.into(), posinf.into(), neginf.into()], Out::New)
    }

    pub fn isclose(&self, other: &Tensor, rtol: f64, atol: f64, equal_nan: bool) -> Result<Tensor> {
        self.check_same_dtype(other)?;
        ensure!(
            rtol >= 0.0 && atol >= 0.0,
            Runtime,
            "expected non-negative tolerances, got rtol={rtol} and atol={atol}"
        );
        if self.dtype().is_inexact() {
            let atol = atol.copysign(if equal_nan { -1.0 } else { 1.0 });
            return ISCLOSE.apply(&[self.into(), other.into(), rtol.into(), atol.into()], Out::New);
        }
        // Subtracting first keeps the low digits of large integers; unsigned, the difference cannot overflow.
        let error = self.maximum(other)?.to_dtype(DType::U64)?.sub(&self.minimum(other)?.to_dtype(DType::U64)?)?;
        let allowed = other.to_dtype(DType::F64)?.abs()?.mul(rtol)?.add(atol)?;
        error.to_dtype(DType::F64)?.le(&allowed)?.logical_or(&self.eq(other)?)
    }

    /// Whether both have the same shape and values.
    pub fn equal(&self, other: &Tensor) -> Result<bool> {
        result_type(&[self.into(), other.into()])?;
        if self.sizes() != other.sizes() {
            return Ok(false);
        }
        let mut pair = [self.detach(), other.detach()];
        // Narrow integers are compared eight bytes at a time.
        let is_words = |x: &Tensor| {
            let (geometry, dtype) = (x.geometry(), x.dtype());
            let is_whole = (geometry.numel() * dtype.size()).is_multiple_of(8) && geometry.offset() == 0;
            dtype.is_integer() && dtype != DType::Bool && dtype == self.dtype() && is_whole && geometry.is_contiguous()
        };
        if self.numel() >= 1 << 12 && pair.iter().all(|x| is_words(x) && x.storage().address().is_multiple_of(8)) {
            pair = [pair[0].flat()?.view_dtype(DType::I64)?, pair[1].flat()?.view_dtype(DType::I64)?];
        }
        pair[0].has_values_of(&pair[1])
    }

    /// On the CPU it goes through growing blocks of the first long dimension, and stops at one that differs.
    fn has_values_of(&self, other: &Tensor) -> Result<bool> {
        const FIRST_BLOCK: usize = 1 << 12;
        let (sizes, numel) = (self.sizes(), self.numel());
        let dim = sizes.iter().position(|&size| size >= 8);
        let Some(dim) = dim.filter(|_| numel >= 16 * FIRST_BLOCK && self.device() == crate::Device::Cpu) else {
            return self.eq(other)?.all_true();
        };
        let (mut start, mut len) = (0, FIRST_BLOCK.div_ceil(numel / sizes[dim]));
        while start < sizes[dim] {
            let block = |x: &Tensor| x.narrow(dim as i64, start as i64, len.min(sizes[dim] - start) as i64);
            if !block(self)?.eq(&block(other)?)?.all_true()? {
                return Ok(false);
            }
            (start, len) = (start + len, len.saturating_mul(16));
        }
        Ok(true)
    }

    pub(crate) fn check_same_dtype(&self, other: &Tensor) -> Result<()> {
        let (own, others) = (self.dtype(), other.dtype());
        ensure!(own == others, Runtime, "expected tensors of the same dtype, got {own} and {others}");
        Ok(())
    }
}
