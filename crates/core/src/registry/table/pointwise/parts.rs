//! The parts of a number: magnitude, sign, angle and exponent.

use crate::ops::pointwise::parts::*;
use crate::ops::result_type;
use crate::registry::table::prelude::*;

ops! {
    /// The magnitude.
    abs | absolute(input: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => ABS.apply(&[input.into()], out);
    /// -1, 0 or 1.
    sign(input: Tensor) [Function, Method, Out, InPlace, NamesUnify] into out => SIGN.apply(&[input.into()], out);
    /// The angle in the complex plane.
    angle(input: Tensor) [Function, Method, Out, NamesUnify] into out => ANGLE.apply(&[input.into()], out);
    /// Whether the sign bit is set.
    signbit(input: Tensor) [Function, Method, Out, NamesUnify] into out => SIGNBIT.apply(&[input.into()], out);
    /// The magnitude of `input` with the sign of `other`.
    copysign(input: Operand, other: Operand) [Function, Method, Out, InPlace, NamesUnify]
        into out => COPYSIGN.apply(&[input, other], out);
    /// The sign of a real number, or the direction of a complex one.
    sgn(input: Tensor) [Function, Method, Out, InPlace, NamesUnify] => input.sgn();
    /// 0 below zero, 1 above it, and `values` at zero.
    heaviside(input: Tensor, values: Tensor) [Function, Method, Out, OutExact, InPlace, NamesUnify]
        into out => input.check_same_dtype(values).and_then(|()| HEAVISIDE.apply(&[input.into(), values.into()], out));
    /// The mantissa, in `[0.5, 1)`, and the power of two.
    frexp(input: Tensor) -> (mantissa, exponent) [Function, Method, Out, NamesUnify] => input.frexp();
    /// Complex numbers from their parts.
    complex(real: Tensor, imag: Tensor) [Function, Out, NamesUnify] => {
        real.check_same_dtype(imag)?;
        real.dtype().paired().and_then(|dtype| real.complex(imag)?.to_dtype(dtype))
    };
    /// Complex numbers from their magnitudes and angles.
    polar(abs: Tensor, angle: Tensor) [Function, Out, CastSingle, NamesUnify] => {
        let dtype = abs.check_same_dtype(angle).and(abs.dtype().paired())?;
        POLAR.apply(&[abs.into(), angle.into()], crate::Out::New)?.to_dtype(dtype)
    };
    /// The conjugate, in memory of its own. A real tensor is returned as it is.
    conj_physical(input: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        => if input.dtype().is_complex() { input.conj()?.copied() } else { Ok(input.clone()) };
    /// `input * 2**other`.
    ldexp(input: Tensor, other: Tensor) [Function, Method, Out, InPlace, Contiguous, NamesUnify] => input.ldexp(other);
    /// The next float32 or float64 after `input`, in the direction of `other`.
    nextafter(input: Tensor, other: Tensor) [Function, Method, Out, InPlace, NamesUnify] into out => {
        let dtype = result_type(&[input.into(), other.into()])?;
        ensure!(dtype == dtype.computed(), Runtime, "expected float32 or float64, got {dtype}");
        NEXTAFTER.apply(&[input.into(), other.into()], out)
    };
}
