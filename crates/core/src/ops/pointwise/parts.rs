//! The parts of a number: magnitude, sign, angle and exponent.

use std::f64::consts::PI;

use crate::dtype::{Bool, C128, DType, Element};
use crate::error::Result;
use crate::formula::kernels;
use crate::record::Out;
use crate::tensor::Tensor;

pointwise! {
    ABS abs(x): Common, 1 [Float => x.abs(), Complex => x.norm(), Integer => if x > 0 { x } else { x.wrapping_neg() }]
        "magnitude(x)"
        [|g, x| g.mul(&x.sgn()?)];
    SIGN sign(x): Common, 1 [Ordered => {
        let zero = 0u8.cast::<T>();
        (i32::from(x > zero) - i32::from(x < zero)).cast::<T>()
    }] "(x > T(0)) - (x < T(0))" [];
    DIRECTION(x): Common, 16 [Complex => if x == T::ZERO { x } else { x / x.norm() }] "x == T() ? x : x / magnitude(x)"
        [|g, x, out| {
        let turn = g.mul(&out.conj()?)?.imag()?.div_or_zero(&x.abs()?)?;
        out.mul(&turn)?.mul(C128::I)
    }];
    ANGLE angle(x): Float, 16
        [Float => if x < 0.0 { PI.cast::<T>() } else if x.is_nan() { x } else { 0.0 }, Complex => x.arg()] "angle(x)" [
        |g, x| if x.dtype().is_complex() { g.mul(&x.mul(C128::I)?.div_or_zero(&x.abs()?.square()?)?) }
            else { g.zero_gradient() }
    ];
    SIGNBIT signbit(x): Common, 1
        [Float => Bool::new(x.is_sign_negative()), Ordered => Bool::new(x < 0u8.cast::<T>())] "sign_bit(x)" [];
    COPYSIGN copysign(x, y): Float, 1 [Float => x.copysign(y)] "copysign(x, y)"
        [|g, x, out| g.mul(&x.sign()?.mul(&out.sign()?)?)];
    /// The step function, which is `y` at zero.
    HEAVISIDE heaviside(x, y): Common, 1
        [Ordered => if x == 0u8.cast::<T>() { y } else { u8::from(x > 0u8.cast::<T>()).cast::<T>() }]
        "x == T(0) ? y : T(x > T(0))" [];
    NEXTAFTER(x, y): Common, 4 [Float => if x < y { x.next_up() } else if x > y { x.next_down() } else if x == y { y }
        else { T::NAN }] "nextafter(x, y)" [|g| Ok(g.clone())];
    MANTISSA(x): Common, 8 [Float => libm::frexp(x.cast()).0.cast::<T>()] "mantissa(x)"
        [|g, x| g.div(&EXPONENT.apply(&[(&x).into()], Out::New)?.to_dtype(DType::F64)?.exp2()?)];
    EXPONENT(x): Common, 8 [Float => libm::frexp(x.cast()).1] "binary_exponent(x)" [];
    /// The complex number with this real part and the imaginary part `y`.
    COMPLEX complex(x, y): Common, 1 [Float => num_complex::Complex::new(x, y)] "Complex<T>{x, y}"
        [|g| g.real(), |g| g.imag()];
    /// `self / y`, or 0 where `y` is 0: the subgradient of a norm at its kink.
    DIV_OR_ZERO div_or_zero(x, y): Float, 2
        [Float => if y == 0.0 { 0.0 } else { x / y },
            Complex => if y == T::ZERO { y } else { super::math::divide(x, y) }] "y == T() ? T() : x / y"
        [|g, y| g.div_or_zero(&y.conj()?), |g, y, out| g.neg()?.mul_conj(&out.div_or_zero(&y)?)];
}

impl Tensor {
    /// The sign of a real number, or the direction of a complex one.
    pub fn sgn(&self) -> Result<Tensor> {
        if self.dtype().is_complex() { DIRECTION.apply(&[self.into()], Out::New) } else { self.sign() }
    }

    /// The mantissa, in `[0.5, 1)`, and the `int32` exponent.
    pub fn frexp(&self) -> Result<[Tensor; 2]> {
        Ok([MANTISSA.apply(&[self.into()], Out::New)?, EXPONENT.apply(&[self.into()], Out::New)?])
    }
}
