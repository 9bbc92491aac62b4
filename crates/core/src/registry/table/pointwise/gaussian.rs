//! The error function's relatives, and the normal distribution's functions.

use crate::ops::pointwise::gaussian::*;
use crate::registry::table::prelude::*;

ops! {
    /// The inverse of the error function.
    erfinv | special_erfinv(input: Tensor) [Function, Method, Out, InPlace, NamesUnify] into out
        => ERFINV.apply(&[input.into()], out);
    /// `exp(input²) * erfc(input)`, without overflow or underflow.
    special_erfcx(input: Tensor) [Function, Out, NamesUnify] into out => ERFCX.apply(&[input.into()], out);
    /// The standard normal distribution function.
    special_ndtr(input: Tensor) [Function, Out, NamesUnify] into out => NDTR.apply(&[input.into()], out);
    /// The logarithm of `ndtr`, accurate in both tails.
    special_log_ndtr(input: Tensor) [Function, Out, NamesUnify] into out => LOG_NDTR.apply(&[input.into()], out);
    /// The inverse of `ndtr`.
    special_ndtri(input: Tensor) [Function, Out, NamesUnify] into out => NDTRI.apply(&[input.into()], out);
}
