//! The incomplete gamma functions, and the zeta function.

use crate::ops::pointwise::gamma::*;
use crate::registry::table::prelude::*;

ops! {
    /// The share of the gamma function's integral at `input` that lies below `other`. Only `other` has a gradient.
    igamma | special_gammainc(input: Tensor, other: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => IGAMMA.apply(&[input.into(), other.into()], out);
    /// `1 - igamma(input, other)`, accurate where that is small.
    igammac | special_gammaincc(input: Tensor, other: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => IGAMMAC.apply(&[input.into(), other.into()], out);
    /// Hurwitz's sum of `(other + k) ** -input` over all `k` from 0. Only `other` has a gradient.
    special_zeta(input: Operand, other: Operand) [Function, Out, NamesUnify]
        into out => ZETA.apply(&[input, other], out);
    /// The derivative of a standard gamma deviate, `output`, by its concentration, with its quantile held fixed.
    _standard_gamma_grad(input: Tensor, output: Tensor) [Function, NamesUnify] => input.deviate_slope(output);
}
