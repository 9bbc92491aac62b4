//! The parts of a number: magnitude, sign, angle and exponent.

use std::f64::consts::{LN_2, PI};

use crate::dtype::{Bool, C128, Element};
use crate::error::Result;
use crate::formula::kernels;
use crate::formula::vmath::{self, Real, needs_exact_reduction};
use crate::record::Out;
use crate::tensor::Tensor;

pointwise! {
    ABS abs(x): Common, 1 [isa:
        Float => x.abs(),
        Complex in blocks => vmath::hypot(isa, x.re, x.im),
        Integer => if x > 0 { x } else { x.wrapping_neg() }
    ] "magnitude(x)" [|g, x| g.mul(&x.sgn()?) => [g * sign(x)]];
    SIGN sign(x): Common, 1 [Ordered => {
        let zero = 0u8.cast::<T>();
        (i32::from(x > zero) - i32::from(x < zero)).cast::<T>()
    }] "(x > T(0)) - (x < T(0))" [];
    DIRECTION(x): Common, 4 [isa: Complex in blocks => {
        let size = vmath::hypot(isa, x.re, x.im);
        x / if size == 0.0 { 1.0 } else { size }
    }] "x == T() ? x : x / magnitude(x)" [|g, x, out| {
        let turn = g.mul(&out.conj()?)?.imag()?.div_or_zero(&x.abs()?)?;
        out.mul(&turn)?.mul(C128::I)
    }];
    ANGLE angle(x): Float, 4 [isa:
        Float => if x < 0.0 { PI.cast::<T>() } else if x.is_nan() { x } else { 0.0 },
        Complex => vmath::atan2(isa, x.im, x.re); if vmath::is_hard_angle(x.im, x.re) => x.arg()
    ] "angle(x)" [
        |g, x| if x.dtype().is_complex() { g.mul(&x.mul(C128::I)?.div_or_zero(&x.abs()?.square()?)?) }
            else { g.zero_gradient() }
    ];
    SIGNBIT signbit(x): Common, 1
        [Float => Bool::new(x.is_sign_negative()), Ordered => Bool::new(x < 0u8.cast::<T>())] "sign_bit(x)" [];
    COPYSIGN copysign(x, y): Float, 1 [Float => x.copysign(y)] "copysign(x, y)"
        [|g, x, out| g.mul(&x.sign()?.mul(&out.sign()?)?) => [g * (sign(x) * sign(out))]];
    /// The step function, which is `y` at zero.
    HEAVISIDE heaviside(x, y): Common, 1
        [Ordered => if x == 0u8.cast::<T>() { y } else { u8::from(x > 0u8.cast::<T>()).cast::<T>() }]
        "x == T(0) ? y : T(x > T(0))" [];
    NEXTAFTER(x, y): Common, 2 [Float in blocks => {
        // Neighbouring magnitudes have neighbouring encodings.
        let (away, back) = (T::from_bits(x.to_bits().wrapping_add(1)), T::from_bits(x.to_bits().wrapping_sub(1)));
        let next = if x == 0.0 { T::from_bits(1).copysign(y) } else if (x < y) == (x > 0.0) { away } else { back };
        if x.is_nan() | y.is_nan() { T::NAN } else if x == y { y } else { next }
    }] "nextafter(x, y)" [|g| Ok(g.clone())];
    MANTISSA(x): Common, 2 [Float in blocks => vmath::frexp(x).0] "mantissa(x)" [
        |g, x| LDEXP.apply(&[g.into(), (&EXPONENT.apply(&[(&x).into()], Out::New)?.neg()?).into()], Out::New)
            => [isa: vmath::ldexp(isa, g, -vmath::frexp(x).1)]
    ];
    EXPONENT(x): Common, 2 [Float in blocks => vmath::to_integer(vmath::frexp(x).1.as_f64()) as i32]
        "binary_exponent(x)" [];
    LDEXP(x, y): Float, 4 [isa: Float in blocks => vmath::ldexp(isa, x, y)] "times_power_of_two(x, y)" [
        |g, y| LDEXP.apply(&[g.into(), (&y).into()], Out::New),
        |g, out| g.mul(&out.mul(LN_2)?) => [g * (out * LN_2 as T)],
    ];
    // The complex number of magnitude `x` and angle `y`.
    POLAR(x, y): Common, 6 [isa: Float => {
        let (sin, cos) = vmath::sin_cos(isa, y);
        num_complex::Complex::new(x * cos, x * sin)
    }; if needs_exact_reduction(y) => num_complex::Complex::from_polar(x, y)] "Complex<T>{x * cos(y), x * sin(y)}" [
        |g, y| g.mul_conj(&POLAR.apply(&[1.into(), (&y).into()], Out::New)?)?.real(),
        |g, out| g.mul_conj(&out)?.imag(),
    ];
    /// The complex number with this real part and the imaginary part `y`.
    COMPLEX complex(x, y): Common, 1 [Float => num_complex::Complex::new(x, y)] "Complex<T>{x, y}"
        [|g| g.real(), |g| g.imag()];
    /// `self / y`, or 0 where `y` is 0: the subgradient of a norm at its kink.
    DIV_OR_ZERO div_or_zero(x, y): Float, 2
        [Float => if y == 0.0 { 0.0 } else { x / y },
            Complex in blocks => if (y.re == 0.0) & (y.im == 0.0) { y } else { super::math::divide(x, y) }]
        "y == T() ? T() : x / y"
        [|g, y| g.div_or_zero(&y.conj()?), |g, y, out| g.neg()?.mul_conj(&out.div_or_zero(&y)?)];
}

#[inline(always)]
fn sign<T: Real>(x: T) -> T {
    (if x > T::zero() { T::one() } else { T::zero() }) - if x < T::zero() { T::one() } else { T::zero() }
}

impl Tensor {
    /// The sign of a real number, or the direction of a complex one.
    pub fn sgn(&self) -> Result<Tensor> {
        if self.dtype().is_complex() { DIRECTION.apply(&[self.into()], Out::New) } else { self.sign() }
    }

    /// `self * 2^powers`.
    pub fn ldexp(&self, powers: &Tensor) -> Result<Tensor> {
        let dtype = super::result_type(&[self.into(), powers.into()])?.or_float();
        if dtype.is_float() {
            return LDEXP.apply(&[self.into(), powers.into()], Out::New);
        }
        // Two factors, since the power alone may be out of range when the product is not.
        let powers = powers.to_dtype(powers.dtype().or_float().widest())?;
        let half = powers.detach().real()?.div(2)?.trunc()?.clamp(-1000, 1000)?;
        self.to_dtype(dtype.widest())?.mul(&half.exp2()?)?.mul(&powers.sub(&half)?.exp2()?)?.to_dtype(dtype)
    }

    /// The mantissa, in `[0.5, 1)`, and the `int32` exponent.
    pub fn frexp(&self) -> Result<[Tensor; 2]> {
        Ok([MANTISSA.apply(&[self.into()], Out::New)?, EXPONENT.apply(&[self.into()], Out::New)?])
    }
}
