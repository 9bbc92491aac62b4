//! Bessel functions, and Airy's.

use crate::ops::pointwise::bessel::*;
use crate::registry::table::prelude::*;

ops! {
    /// The modified Bessel function of the first kind, of order 0.
    i0 | special_i0(input: Tensor) [Function, Method, Out, InPlace, NamesUnify]
        into out => I0.apply(&[input.into()], out);
    /// The modified Bessel function of the first kind, of order 1.
    special_i1(input: Tensor) [Function, Out, NamesUnify]
        into out => I1.apply(&[input.into()], out);
    /// `exp(-|input|) * i0(input)`, without overflow.
    special_i0e(input: Tensor) [Function, Out, NamesUnify]
        into out => I0E.apply(&[input.into()], out);
    /// `exp(-|input|) * i1(input)`, without overflow.
    special_i1e(input: Tensor) [Function, Out, NamesUnify]
        into out => I1E.apply(&[input.into()], out);
    /// The values of `i0`. It has no gradient.
    special_modified_bessel_i0(input: Tensor) [Function, Out, NamesUnify]
        into out => I0.apply_detached(&[input.into()], out);
    /// The values of `i1`. It has no gradient.
    special_modified_bessel_i1(input: Tensor) [Function, Out, NamesUnify]
        into out => I1.apply_detached(&[input.into()], out);
    /// The modified Bessel function of the second kind, of order 0. It has no gradient.
    special_modified_bessel_k0(input: Tensor) [Function, Out, NamesUnify]
        into out => K0.apply_detached(&[input.into(), 0.into()], out);
    /// The modified Bessel function of the second kind, of order 1. It has no gradient.
    special_modified_bessel_k1(input: Tensor) [Function, Out, NamesUnify]
        into out => K1.apply_detached(&[input.into(), 0.into()], out);
    /// `exp(x) * modified_bessel_k0(x)`, without underflow. It has no gradient.
    special_scaled_modified_bessel_k0(x: Tensor) [Function, Out, NamesUnify]
        into out => K0.apply_detached(&[x.into(), 1.into()], out);
    /// `exp(x) * modified_bessel_k1(x)`, without underflow. It has no gradient.
    special_scaled_modified_bessel_k1(x: Tensor) [Function, Out, NamesUnify]
        into out => K1.apply_detached(&[x.into(), 1.into()], out);
    /// The Bessel function of the first kind, of order 0. It has no gradient.
    special_bessel_j0(input: Tensor) [Function, Out, NamesUnify]
        into out => J0.apply_detached(&[input.into()], out);
    /// The Bessel function of the first kind, of order 1. It has no gradient.
    special_bessel_j1(input: Tensor) [Function, Out, NamesUnify]
        into out => J1.apply_detached(&[input.into()], out);
    /// The Bessel function of the second kind, of order 0. It has no gradient.
    special_bessel_y0(input: Tensor) [Function, Out, NamesUnify]
        into out => Y0.apply_detached(&[input.into()], out);
    /// The Bessel function of the second kind, of order 1. It has no gradient.
    special_bessel_y1(input: Tensor) [Function, Out, NamesUnify]
        into out => Y1.apply_detached(&[input.into()], out);
    /// `sin(x) / x`, and 1 at zero. It has no gradient.
    special_spherical_bessel_j0(x: Tensor) [Function, Out, NamesUnify]
        into out => SPHERICAL_J0.apply_detached(&[x.into()], out);
    /// Airy's function Ai. It has no gradient.
    special_airy_ai(x: Tensor) [Function, Out, NamesUnify]
        into out => AIRY.apply_detached(&[x.into()], out);
}
