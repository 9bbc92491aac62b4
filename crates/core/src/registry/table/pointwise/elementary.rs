//! Roots, exponentials, logarithms, and the circular and hyperbolic functions.

use crate::ops::pointwise::elementary::*;
use crate::registry::table::prelude::*;

ops! {
    /// The square root.
    sqrt(input: Tensor) [Function, Method, Out, InPlace, NamesUnify] into out => SQRT.apply(&[input.into()], out);
    /// The reciprocal of the square root.
    rsqrt(input: Tensor) [Function, Method, Out, InPlace, CastSingleOnGpus, NamesUnify]
        into out => RSQRT.apply(&[input.into()], out);
    /// The exponential.
    exp(input: Tensor) [Function, Method, Out, InPlace, CastSingleOnGpus, NamesUnify]
        into out => EXP.apply(&[input.into()], out);
    /// Two to the power of each element.
    exp2 | special_exp2(input: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => EXP2.apply(&[input.into()], out);
    /// `exp(x) - 1`, accurate near zero.
    expm1 | special_expm1(input: Tensor) [Function, Method, Out, InPlace, CastSingleOnGpus, NamesUnify]
        into out => EXPM1.apply(&[input.into()], out);
    /// The natural logarithm.
    log(input: Tensor) [Function, Method, Out, InPlace, CastSingleOnGpus, NamesUnify]
        into out => LOG.apply(&[input.into()], out);
    /// The logarithm to base 2.
    log2(input: Tensor) [Function, Method, Out, InPlace, CastSingleOnGpus, NamesUnify]
        into out => LOG2.apply(&[input.into()], out);
    /// The logarithm to base 10.
    log10(input: Tensor) [Function, Method, Out, InPlace, CastSingleOnGpus, NamesUnify]
        into out => LOG10.apply(&[input.into()], out);
    /// `log(1 + x)`, accurate near zero.
    log1p | special_log1p(input: Tensor) [Function, Method, Out, InPlace, CastSingleOnGpus, NamesUnify]
        into out => LOG1P.apply(&[input.into()], out);
    /// The sine.
    sin(input: Tensor) [Function, Method, Out, InPlace, NamesUnify] into out => SIN.apply(&[input.into()], out);
    /// The cosine.
    cos(input: Tensor) [Function, Method, Out, InPlace, NamesUnify] into out => COS.apply(&[input.into()], out);
    /// The tangent.
    tan(input: Tensor) [Function, Method, Out, InPlace, NamesUnify] into out => TAN.apply(&[input.into()], out);
    /// The inverse sine.
    asin | arcsin(input: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => ASIN.apply(&[input.into()], out);
    /// The inverse cosine.
    acos | arccos(input: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => ACOS.apply(&[input.into()], out);
    /// The inverse tangent.
    atan | arctan(input: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => ATAN.apply(&[input.into()], out);
    /// The hyperbolic sine.
    sinh(input: Tensor) [Function, Method, Out, InPlace, NamesUnify] into out => SINH.apply(&[input.into()], out);
    /// The hyperbolic cosine.
    cosh(input: Tensor) [Function, Method, Out, InPlace, NamesUnify] into out => COSH.apply(&[input.into()], out);
    /// The inverse hyperbolic sine.
    asinh | arcsinh(input: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => ASINH.apply(&[input.into()], out);
    /// The inverse hyperbolic cosine.
    acosh | arccosh(input: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => ACOSH.apply(&[input.into()], out);
    /// The inverse hyperbolic tangent.
    atanh | arctanh(input: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => ATANH.apply(&[input.into()], out);
    /// Converts degrees to radians.
    deg2rad(input: Tensor) [Function, Method, Out, InPlace, NamesUnify] into out => DEG2RAD.apply(&[input.into()], out);
    /// Converts radians to degrees.
    rad2deg(input: Tensor) [Function, Method, Out, InPlace, NamesUnify] into out => RAD2DEG.apply(&[input.into()], out);
    /// The hyperbolic tangent.
    tanh(input: Tensor) [Function, Method, Functional, Out, InPlace, NamesUnify]
        into out => TANH.apply(&[input.into()], out);
    /// The angle of the point `(other, input)`.
    atan2 | arctan2(input: Tensor, other: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => ATAN2.apply(&[input.into(), other.into()], out);
    /// The length of the vector `(input, other)`.
    hypot(input: Tensor, other: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => HYPOT.apply(&[input.into(), other.into()], out);
    /// `log(exp(input) + exp(other))`, without overflow.
    logaddexp(input: Tensor, other: Tensor) [Function, Method, Out, NamesUnify]
        into out => LOGADDEXP.apply(&[input.into(), other.into()], out);
    /// `log2(2**input + 2**other)`, without overflow.
    logaddexp2(input: Tensor, other: Tensor) [Function, Method, Out, NamesUnify]
        into out => LOGADDEXP2.apply(&[input.into(), other.into()], out);
}
