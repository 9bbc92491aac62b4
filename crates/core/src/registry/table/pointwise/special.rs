//! Special functions.

use crate::ops::pointwise::special::*;
use crate::registry::table::prelude::*;

ops! {
    /// The error function.
    erf | special_erf(input: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => ERF.apply(&[input.into()], out);
    /// `1 - erf(x)`, accurate for large `x`.
    erfc | special_erfc(input: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => ERFC.apply(&[input.into()], out);
    /// The logarithm of the magnitude of the gamma function.
    lgamma | special_gammaln(input: Tensor) [Function, Method, Out, InPlace, NamesUnify] into out
        => LGAMMA.apply(&[input.into()], out);
    /// `sin(pi x) / (pi x)`, and 1 at zero.
    sinc | special_sinc(input: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => SINC.apply(&[input.into()], out);
    /// `input * log(other)`, which is 0 where `input` is 0 unless `other` is NaN.
    xlogy | special_xlogy(input: Operand, other: Operand) [Function, Method, Out, InPlace, NamesUnify]
        into out => XLOGY.apply(&[input, other], out);
    /// `log(p / (1 - p))`, with `p` first clamped to `[eps, 1 - eps]` if `eps` is given.
    logit | special_logit(input: Tensor, eps: Option<f64> = None) [Function, Method, Out, InPlace, NamesUnify]
        into out => LOGIT.apply(&[input.into(), eps.unwrap_or(-1.0).into()], out);
    /// The derivative of `lgamma`.
    digamma | special_digamma | special_psi(input: Tensor) [Function, Method, Out, InPlace, NamesUnify] into out
        => polygamma(0, input, out);
    /// The `n`th derivative of `digamma`.
    polygamma | special_polygamma(n: i64, input: Tensor) [Function, Out, NamesUnify]
        into out => polygamma(n, input, out);
    /// The `n`th derivative of `digamma`.
    polygamma(input: Tensor, n: i64) [Method, InPlace, NamesUnify] into out => polygamma(n, input, out);
    /// The logarithm of the multivariate gamma function in `p` dimensions.
    mvlgamma | special_multigammaln(input: Tensor, p: i64) [Function, Method, Out, InPlace, NamesUnify]
        => input.mvlgamma(p);
    /// `-input * log(input)`, which is 0 at 0 and minus infinity below.
    special_entr(input: Tensor) [Function, Out, NamesUnify] into out => ENTR.apply(&[input.into()], out);
    /// `input * log1p(other)`, which is 0 where `input` is 0.
    special_xlog1py(input: Operand, other: Operand) [Function, Out, NamesUnify]
        into out => XLOG1PY.apply(&[input, other], out);
}
