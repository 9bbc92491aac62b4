//! Roots, exponentials, circular and special functions.

use super::prelude::*;
use crate::ops::pointwise::elementary::*;
use crate::ops::pointwise::gaussian::*;
use crate::ops::pointwise::special::*;

ops! {
    /// The square root.
    sqrt(input: Tensor) [Function, Method, Out, InPlace] into out => SQRT.apply(&[input.into()], out);
    /// The reciprocal of the square root.
    rsqrt(input: Tensor) [Function, Method, Out, InPlace, CastSingleOnGpus]
        into out => RSQRT.apply(&[input.into()], out);
    /// The exponential.
    exp(input: Tensor) [Function, Method, Out, InPlace, CastSingleOnGpus] into out => EXP.apply(&[input.into()], out);
    /// Two to the power of each element.
    exp2 | special_exp2(input: Tensor) [Function, Method, Out, InPlace] into out => EXP2.apply(&[input.into()], out);
    /// `exp(x) - 1`, accurate near zero.
    expm1 | special_expm1(input: Tensor) [Function, Method, Out, InPlace, CastSingleOnGpus]
        into out => EXPM1.apply(&[input.into()], out);
    /// The natural logarithm.
    log(input: Tensor) [Function, Method, Out, InPlace, CastSingleOnGpus] into out => LOG.apply(&[input.into()], out);
    /// The logarithm to base 2.
    log2(input: Tensor) [Function, Method, Out, InPlace, CastSingleOnGpus] into out => LOG2.apply(&[input.into()], out);
    /// The logarithm to base 10.
    log10(input: Tensor) [Function, Method, Out, InPlace, CastSingleOnGpus]
        into out => LOG10.apply(&[input.into()], out);
    /// `log(1 + x)`, accurate near zero.
    log1p | special_log1p(input: Tensor) [Function, Method, Out, InPlace, CastSingleOnGpus]
        into out => LOG1P.apply(&[input.into()], out);
    /// The sine.
    sin(input: Tensor) [Function, Method, Out, InPlace] into out => SIN.apply(&[input.into()], out);
    /// The cosine.
    cos(input: Tensor) [Function, Method, Out, InPlace] into out => COS.apply(&[input.into()], out);
    /// The tangent.
    tan(input: Tensor) [Function, Method, Out, InPlace] into out => TAN.apply(&[input.into()], out);
    /// The inverse sine.
    asin | arcsin(input: Tensor) [Function, Method, Out, InPlace] into out => ASIN.apply(&[input.into()], out);
    /// The inverse cosine.
    acos | arccos(input: Tensor) [Function, Method, Out, InPlace] into out => ACOS.apply(&[input.into()], out);
    /// The inverse tangent.
    atan | arctan(input: Tensor) [Function, Method, Out, InPlace] into out => ATAN.apply(&[input.into()], out);
    /// The hyperbolic sine.
    sinh(input: Tensor) [Function, Method, Out, InPlace] into out => SINH.apply(&[input.into()], out);
    /// The hyperbolic cosine.
    cosh(input: Tensor) [Function, Method, Out, InPlace] into out => COSH.apply(&[input.into()], out);
    /// The inverse hyperbolic sine.
    asinh | arcsinh(input: Tensor) [Function, Method, Out, InPlace] into out => ASINH.apply(&[input.into()], out);
    /// The inverse hyperbolic cosine.
    acosh | arccosh(input: Tensor) [Function, Method, Out, InPlace] into out => ACOSH.apply(&[input.into()], out);
    /// The inverse hyperbolic tangent.
    atanh | arctanh(input: Tensor) [Function, Method, Out, InPlace] into out => ATANH.apply(&[input.into()], out);
    /// Converts degrees to radians.
    deg2rad(input: Tensor) [Function, Method, Out, InPlace] into out => DEG2RAD.apply(&[input.into()], out);
    /// Converts radians to degrees.
    rad2deg(input: Tensor) [Function, Method, Out, InPlace] into out => RAD2DEG.apply(&[input.into()], out);
    /// The error function.
    erf | special_erf(input: Tensor) [Function, Method, Out, InPlace] into out => ERF.apply(&[input.into()], out);
    /// `1 - erf(x)`, accurate for large `x`.
    erfc | special_erfc(input: Tensor) [Function, Method, Out, InPlace] into out => ERFC.apply(&[input.into()], out);
    /// The logarithm of the magnitude of the gamma function.
    lgamma | special_gammaln(input: Tensor) [Function, Method, Out, InPlace] into out
        => LGAMMA.apply(&[input.into()], out);
    /// `sin(pi x) / (pi x)`, and 1 at zero.
    sinc | special_sinc(input: Tensor) [Function, Method, Out, InPlace] into out => SINC.apply(&[input.into()], out);
    /// The hyperbolic tangent.
    tanh(input: Tensor) [Function, Method, Functional, Out, InPlace] into out => TANH.apply(&[input.into()], out);
    /// The angle of the point `(other, input)`.
    atan2 | arctan2(input: Tensor, other: Tensor) [Function, Method, Out, InPlace]
        into out => ATAN2.apply(&[input.into(), other.into()], out);
    /// The length of the vector `(input, other)`.
    hypot(input: Tensor, other: Tensor) [Function, Method, Out, InPlace]
        into out => HYPOT.apply(&[input.into(), other.into()], out);
    /// `log(exp(input) + exp(other))`, without overflow.
    logaddexp(input: Tensor, other: Tensor) [Function, Method, Out]
        into out => LOGADDEXP.apply(&[input.into(), other.into()], out);
    /// `input * log(other)`, which is 0 where `input` is 0 unless `other` is NaN.
    xlogy | special_xlogy(input: Operand, other: Operand) [Function, Method, Out, InPlace]
        into out => XLOGY.apply(&[input, other], out);
    /// `log(p / (1 - p))`, with `p` first clamped to `[eps, 1 - eps]` if `eps` is given.
    logit | special_logit(input: Tensor, eps: Option<f64> = None) [Function, Method, Out, InPlace]
        into out => LOGIT.apply(&[input.into(), eps.unwrap_or(-1.0).into()], out);
    /// The derivative of `lgamma`.
    digamma | special_digamma | special_psi(input: Tensor) [Function, Method, Out, InPlace] into out
        => polygamma(0, input, out);
    /// The `n`th derivative of `digamma`.
    polygamma | special_polygamma(n: i64, input: Tensor) [Function, Out] into out => polygamma(n, input, out);
    /// The logarithm of the multivariate gamma function in `p` dimensions.
    mvlgamma | special_multigammaln(input: Tensor, p: i64) [Function, Method, Out, InPlace] => input.mvlgamma(p);
    /// The inverse of the error function.
    erfinv | special_erfinv(input: Tensor) [Function, Method, Out, InPlace] into out
        => ERFINV.apply(&[input.into()], out);
    /// `exp(input²) * erfc(input)`, without overflow or underflow.
    special_erfcx(input: Tensor) [Function, Out] into out => ERFCX.apply(&[input.into()], out);
    /// The standard normal distribution function.
    special_ndtr(input: Tensor) [Function, Out] into out => NDTR.apply(&[input.into()], out);
    /// The logarithm of `ndtr`, accurate in both tails.
    special_log_ndtr(input: Tensor) [Function, Out] into out => LOG_NDTR.apply(&[input.into()], out);
    /// The inverse of `ndtr`.
    special_ndtri(input: Tensor) [Function, Out] into out => NDTRI.apply(&[input.into()], out);
    /// `-input * log(input)`, which is 0 at 0 and minus infinity below.
    special_entr(input: Tensor) [Function, Out] into out => ENTR.apply(&[input.into()], out);
    /// `input * log1p(other)`, which is 0 where `input` is 0.
    special_xlog1py(input: Operand, other: Operand) [Function, Out] into out => XLOG1PY.apply(&[input, other], out);
    /// `log2(2**input + 2**other)`, without overflow.
    logaddexp2(input: Tensor, other: Tensor) [Function, Method, Out] => {
        let dtype = crate::ops::result_type(&[input.into(), other.into()])?;
        let natural = |x: &Tensor| x.to_dtype(dtype.widest())?.mul(std::f64::consts::LN_2);
        dtype.check_inexact()?;
        natural(input)?.logaddexp(&natural(other)?)?.div(std::f64::consts::LN_2)?.to_dtype(dtype)
    };
}
