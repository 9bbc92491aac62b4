//! Sums, products and powers.

use super::complex::complex_power;
use super::division::RECIPROCAL;
use super::elementary::{RSQRT, SQRT};
use super::integer::integer_powers;
use super::math::divide;
use super::{Pointwise, result_type};
use crate::dtype::{Bool, DType, Scalar};
use crate::error::Result;
use crate::formula::vmath::complex;
use crate::formula::{kernels, round_to_bf16, vmath, widen_bf16};
use crate::record::{Out, record};
use crate::tensor::{Operand, Tensor};

#[inline(always)]
fn interpolate<T: vmath::Real>(x: T, y: T, z: T) -> T {
    if z.abs() < T::nearest(0.5) { x + z * (y - x) } else { y - (y - x) * (T::one() - z) }
}

pointwise! {
    ADD add(x, y): Common, 1
        [Inexact in place => x + y, Integer => x.wrapping_add(y), Bool => Bool::new(x.get() | y.get()),
            BF16 => round_to_bf16(widen_bf16(x) + widen_bf16(y))] "wrapping(x) + y"
        [|g| Ok(g.clone()), |g| Ok(g.clone())];
    SUB sub(x, y): Common, 1
        [Inexact in place => x - y, Integer => x.wrapping_sub(y), BF16 => round_to_bf16(widen_bf16(x) - widen_bf16(y))] "wrapping(x) - y"
        [|g| Ok(g.clone()), |g| g.neg()];
    MUL mul(x, y): Common, 1
        [Inexact in place => x * y, Integer => x.wrapping_mul(y), Bool => Bool::new(x.get() & y.get()),
            BF16 => round_to_bf16(widen_bf16(x) * widen_bf16(y))] "wrapping(x) * y"
        [|g, y| g.mul_conj(&y), |g, x| g.mul_conj(&x)];
    NEG neg(x): Common, 1 [Inexact => -x, Integer => x.wrapping_neg()] "-wrapping(x)" [|g| g.neg()];
    SQUARE square(x): Common, 1
        [Inexact => x * x, Integer => x.wrapping_mul(x), Bool => i64::from(x.get())] "wrapping(x) * x"
        [|g, x| g.mul_conj(&x.mul(2)?) => [g * (x + x)]];
    /// `self + y * z`.
    ADD_PRODUCT add_product(x, y, z): Common, 1
        [Inexact in place => x + y * z, Integer => x.wrapping_add(y.wrapping_mul(z)),
            Bool => Bool::new(x.get() | y.get() & z.get())] "x + wrapping(y) * z"
        [|g| Ok(g.clone()), |g, z| g.mul_conj(&z), |g, y| g.mul_conj(&y)];
    /// `w * self + y * z`. Real numbers get that from a matrix product.
    SCALED_ADD_PRODUCT scaled_add_product(x, y, z, w): Common, 2 [Complex in blocks => w * x + y * z] "w * x + y * z"
        [|g, w| g.mul_conj(&w), |g, z| g.mul_conj(&z), |g, y| g.mul_conj(&y)];
    /// `self + w * y * z`.
    ADDCMUL addcmul(x, y, z, w): Common, 1
        [Inexact in place => x + w * y * z, Integer => x.wrapping_add(w.wrapping_mul(y).wrapping_mul(z))] "x + wrapping(w) * y * z"
        [|g| Ok(g.clone()), |g, z, w| g.mul_conj(&z.mul(&w)?) => [g * (z * w)],
            |g, y, w| g.mul_conj(&y.mul(&w)?) => [g * (y * w)],
            |g, y, z| g.mul_conj(&y.mul(&z)?)];
    /// `self + w * y / z`.
    ADDCDIV addcdiv(x, y, z, w): Common, 2 [Float in place => x + w * y / z, Complex in blocks => x + divide(w * y, z)]
    "x + w * y / z" [
        |g| Ok(g.clone()),
        |g, z, w| g.mul_conj(&w.div(&z)?) => [g * (w / z)],
        |g, y, z, w| g.mul_conj(&y.div(&z)?.div(&z)?.mul(&w.neg()?)?) => [g * (y / z / z * -w)],
        |g, y, z| g.mul_conj(&y.div(&z)?),
    ];
    /// Goes the fraction `z` of the way to `y`, starting from the nearer end so that both are met exactly.
    LERP lerp(x, y, z): Common, 1 [
        Float in place => interpolate(x, y, z),
        BF16 => round_to_bf16(interpolate(widen_bf16(x), widen_bf16(y), widen_bf16(z))),
        Complex in blocks => {
            let is_near = z.re * z.re + z.im * z.im < 0.25;
            (if is_near { x } else { y }) + T::new(z.re - if is_near { 0.0 } else { 1.0 }, z.im) * (y - x)
        }
    ] "squared_magnitude(z) < 0.25f ? x + z * (y - x) : y - (y - x) * (1 - z)" [
        |g, z| g.mul_conj(&z.complement()?) => [g * (1.0 - z)],
        |g, z| g.mul_conj(&z),
        |g, x, y| g.mul_conj(&y.sub(&x)?) => [g * (y - x)],
    ];
    POW(x, y): Exact, 12 [isa:
        Float => vmath::pow(isa, x, y); if vmath::is_hard_power(isa, x, y) => x.powf(y),
        DoubleComplex => complex::pow(isa, x, y); if complex::is_hard_power(isa, x, y) => complex_power(x, y),
        Integer in lanes => integer_powers(x, y),
        Bool => Bool::new(x.get() | !y.get())
    ] "power(x, y)" [
        |g, x, y| g.mul_conj(&y.mul(&x.pow(&y.ne(0)?.where_(&y.sub(1)?, 0)?)?)?) => [isa:
            g * (y * vmath::pow(isa, x, lowered(y))); if vmath::is_hard_power(isa, x, y) => g * (y * x.powf(lowered(y)))
        ],
        |g, x, y, out| {
            let vanishes = x.eq(0)?.logical_and(&y.real()?.ge(0)?)?;
            g.mul_conj(&out.mul(&vanishes.where_(1, &x.to_dtype(out.dtype())?)?.log()?)?)
        } => [isa: g * (out * vmath::log(isa, if (x == 0.0) & (y >= 0.0) { 1.0 } else { x }))],
    ];
    CUBE(x): Common, 1 [Inexact in blocks => x * x * x, Integer in blocks => x.wrapping_mul(x).wrapping_mul(x)]
        "wrapping(x) * x * x"
        [|g, x| g.mul_conj(&x.square()?.mul(3)?) => [g * (x * x * 3.0)]];
    INVERSE_SQUARE(x): Common, 2
        [Float in blocks => (1.0 / x) * (1.0 / x), Complex in blocks => divide(T::ONE, x) * divide(T::ONE, x)]
        "1 / x * (1 / x)"
        [|g, x, out| g.mul_conj(&out.div(&x)?.mul(-2)?) => [g * (out / x * -2.0)]];
}

/// The exponent in a power's derivative, which must not make a constant's slope infinite.
#[inline(always)]
fn lowered<T: vmath::Real>(exponent: T) -> T {
    if exponent.is_zero() { exponent } else { exponent - T::one() }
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
        let (is_number, is_inexact) = (dtype != DType::Bool, dtype.is_inexact());
        let shortcuts = [
            (2.0, &SQUARE, is_number),
            (3.0, &CUBE, is_number),
            (0.5, &SQRT, is_inexact),
            (-0.5, &RSQRT, is_inexact),
            (-1.0, &RECIPROCAL, is_inexact),
            (-2.0, &INVERSE_SQUARE, is_inexact),
        ];
        if exponent.dtype().can_cast(dtype) {
            if let Some((_, operator, _)) = shortcuts.iter().find(|(power, _, has)| *has && exponent.equals(*power)) {
                return operator.apply(&[base], out);
            } else if exponent.equals(1.0) {
                return out.deliver(tensor.copied()?);
            } else if exponent.equals(0.0) {
                let ones = tensor.constant_like(dtype, 1.into())?;
                return out.deliver(record("pow", &[base], &[], ones, |context, _| context.grad().zero_gradient())?);
            }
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
