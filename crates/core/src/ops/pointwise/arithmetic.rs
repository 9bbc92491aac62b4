//! Sums, products and powers.

use super::complex::complex_power;
use super::division::RECIPROCAL;
use super::elementary::{RSQRT, SQRT};
use super::math::{divide, integer_power};
use super::{Pointwise, result_type};
use crate::dtype::{Bool, C128, DType, Element, Scalar};
use crate::error::Result;
use crate::formula::{kernels, round_to_bf16, vmath, widen_bf16};
use crate::record::Out;
use crate::tensor::{Operand, Tensor};

pointwise! {
    ADD add(x, y): Common, 1
        [Inexact => x + y, Integer => x.wrapping_add(y), Bool => Bool::new(x.get() | y.get()),
            BF16 => round_to_bf16(widen_bf16(x) + widen_bf16(y))] "x + y"
        [|g| Ok(g.clone()), |g| Ok(g.clone())];
    SUB sub(x, y): Common, 1
        [Inexact => x - y, Integer => x.wrapping_sub(y), BF16 => round_to_bf16(widen_bf16(x) - widen_bf16(y))] "x - y"
        [|g| Ok(g.clone()), |g| g.neg()];
    MUL mul(x, y): Common, 1
        [Inexact => x * y, Integer => x.wrapping_mul(y), Bool => Bool::new(x.get() & y.get()),
            BF16 => round_to_bf16(widen_bf16(x) * widen_bf16(y))] "x * y"
        [|g, y| g.mul_conj(&y), |g, x| g.mul_conj(&x)];
    NEG neg(x): Common, 1 [Inexact => -x, Integer => x.wrapping_neg()] "-x" [|g| g.neg()];
    SQUARE square(x): Common, 1
        [Inexact => x * x, Integer => x.wrapping_mul(x), Bool => i64::from(x.get())] "x * x"
        [|g, x| g.mul_conj(&x.mul(2)?)];
    /// `self + y * z`.
    ADD_PRODUCT add_product(x, y, z): Common, 1
        [Inexact => x + y * z, Integer => x.wrapping_add(y.wrapping_mul(z)),
            Bool => Bool::new(x.get() | y.get() & z.get())] "x + y * z"
        [|g| Ok(g.clone()), |g, z| g.mul_conj(&z), |g, y| g.mul_conj(&y)];
    /// `self + w * y * z`.
    ADDCMUL addcmul(x, y, z, w): Common, 1
        [Inexact => x + w * y * z, Integer => x.wrapping_add(w.wrapping_mul(y).wrapping_mul(z))] "x + w * y * z"
        [|g| Ok(g.clone()), |g, z, w| g.mul_conj(&z.mul(&w)?), |g, y, w| g.mul_conj(&y.mul(&w)?),
            |g, y, z| g.mul_conj(&y.mul(&z)?)];
    /// `self + w * y / z`.
    ADDCDIV addcdiv(x, y, z, w): Common, 2 [Float => x + w * y / z, Complex => x + divide(w * y, z)] "x + w * y / z" [
        |g| Ok(g.clone()),
        |g, z, w| g.mul_conj(&w.div(&z)?),
        |g, y, z, w| g.mul_conj(&y.div(&z)?.div(&z)?.mul(&w.neg()?)?),
        |g, y, z| g.mul_conj(&y.div(&z)?),
    ];
    /// Goes the fraction `z` of the way to `y`, starting from the nearer end so that both are met exactly.
    LERP lerp(x, y, z): Common, 1 [
        Float => if z.abs() < 0.5 { x + z * (y - x) } else { y - (y - x) * (1.0 - z) },
        Complex => if z.norm_sqr() < 0.25 { x + z * (y - x) } else { y - (y - x) * (T::ONE - z) }
    ] "squared_magnitude(z) < 0.25f ? x + z * (y - x) : y - (y - x) * (1 - z)"
        [|g, z| g.mul_conj(&z.complement()?), |g, z| g.mul_conj(&z), |g, x, y| g.mul_conj(&y.sub(&x)?)];
    // Single precision has digits to spare in a double logarithm.
    POW(x, y): Exact, 16 [isa:
        Float => vmath::exp(isa, y.cast::<f64>() * vmath::log(isa, x.cast::<f64>())).cast::<T>();
            if (T::DTYPE == DType::F64) | !((x > 0.0) & x.is_finite() & y.is_finite()) => x.powf(y),
        Complex => complex_power(x.cast::<C128>(), y.cast()).cast::<T>(),
        Integer => integer_power(x, y),
        Bool => Bool::new(x.get() | !y.get())
    ] "power(x, y)" [
        |g, x, y| g.mul_conj(&y.mul(&x.pow(&y.ne(0)?.where_(&y.sub(1)?, 0)?)?)?),
        |g, x, y, out| {
            let vanishes = x.eq(0)?.logical_and(&y.real()?.ge(0)?)?;
            g.mul_conj(&out.mul(&vanishes.where_(1, &x.to_dtype(out.dtype())?)?.log()?)?)
        },
    ];
}

/// Refuses a factor of a higher kind than the operands, which would change the result's dtype.
pub(crate) fn checked_factor(name: &str, factor: Scalar, dtype: DType) -> Result<Scalar> {
    let allowed = factor.dtype().can_cast(dtype) || factor.dtype().is_integer();
    ensure!(allowed, Runtime, "expected {name} to be of the operands' kind, {dtype}, got {factor}");
    factor.check_fits(dtype.computed())?;
    Ok(factor.cast(dtype.computed()))
}

/// `x + alpha * y`.
pub(crate) fn add(x: Operand, y: Operand, alpha: Scalar, out: Out) -> Result<Tensor> {
    if alpha == Scalar::Int(1) {
        return ADD.apply(&[x, y], out);
    }
    let dtype = result_type(&[x, y])?;
    let fits = dtype == DType::Bool || alpha.dtype() != DType::Bool;
    ensure!(fits, Runtime, "expected a number for alpha with {dtype} operands, got {alpha}");
    ADD_PRODUCT.apply(&[x, y, checked_factor("alpha", alpha, dtype)?.into()], out)
}

/// `x - alpha * y`.
pub(crate) fn sub(x: Operand, y: Operand, alpha: Scalar, out: Out) -> Result<Tensor> {
    let has_bool = x.dtype() == DType::Bool || y.dtype() == DType::Bool;
    ensure!(!has_bool, Runtime, "expected numbers, got bool; use ^ or logical_not()");
    let negated = match alpha {
        Scalar::Int(1) => return SUB.apply(&[x, y], out),
        Scalar::Int(alpha) => Scalar::Int(alpha.saturating_neg()),
        Scalar::Float(alpha) => Scalar::Float(-alpha),
        Scalar::Complex(alpha) => Scalar::Complex(-alpha),
        Scalar::Bool(_) => alpha,
    };
    add(x, y, negated, out)
}

/// `addcmul` and `addcdiv`, whose factor takes no part in promotion.
pub(crate) fn add_scaled(
    operator: &'static Pointwise,
    [x, y, z]: [&Tensor; 3],
    value: Scalar,
    out: Out,
) -> Result<Tensor> {
    let dtype = result_type(&[x.into(), y.into(), z.into()])?;
    value.check_fits(dtype.computed())?;
    operator.apply(&[x.into(), y.into(), z.into(), value.cast(dtype.computed()).into()], out)
}

pub(crate) fn pow(base: Operand, exponent: Operand, out: Out) -> Result<Tensor> {
    if let (Operand::Tensor(tensor), Operand::Number(exponent)) = (base, exponent) {
        let dtype = tensor.dtype();
        let is_integral = !dtype.is_inexact() && !exponent.dtype().is_inexact();
        ensure!(
            !is_integral || exponent.real() >= 0.0,
            Runtime,
            "expected no negative power of an integer, got {exponent}"
        );
        let shortcuts = [(2.0, &SQUARE), (0.5, &SQRT), (-0.5, &RSQRT), (-1.0, &RECIPROCAL)];
        let shortcut = shortcuts.into_iter().find(|(power, _)| exponent.equals(*power));
        if let Some((_, operator)) = shortcut.filter(|_| dtype.is_inexact() && exponent.dtype().can_cast(dtype)) {
            return operator.apply(&[base], out);
        }
    }
    POW.apply(&[base, exponent], out)
}

impl Tensor {
    pub fn pow<'a>(&self, exponent: impl Into<Operand<'a>>) -> Result<Tensor> {
        pow(self.into(), exponent.into(), Out::New)
    }

    pub fn add_in_place<'a>(&self, other: impl Into<Operand<'a>>) -> Result<Tensor> {
        ADD.apply(&[self.into(), other.into()], Out::InPlace(self))
    }

    /// `1 - self`.
    pub(crate) fn complement(&self) -> Result<Tensor> {
        SUB.apply(&[1.into(), self.into()], Out::New)
    }

    /// `self * factor`, with no work for a factor of 1.
    pub(crate) fn scaled(&self, factor: Scalar) -> Result<Tensor> {
        if factor.equals(1.0) { Ok(self.clone()) } else { self.mul(factor) }
    }
}
