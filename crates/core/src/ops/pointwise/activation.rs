//! Activations, and the fused steps of their gradients.

use super::math::{divide, wide};
use crate::backend::cpu::{kernels, vmath};
use crate::dtype::C128;

pointwise! {
    RELU relu(x): Common, 1 [Float => if x < 0.0 { 0.0 } else { x }, Integer => if x > 0 { x } else { 0 }]
        "x < T(0) ? T(0) : x"
        [|g, out| g.relu_backward(&out)];
    SIGMOID sigmoid(x): Float, 4
        [isa: Float => vmath::sigmoid(isa, x), Complex => wide(x, |z: C128| divide(C128::ONE, 1.0 + (-z).exp()))]
        "sigmoid(x)"
        [|g, out| g.sigmoid_backward(&out.conj()?)];

    /// This gradient where `y` is positive, and 0 elsewhere.
    RELU_BACKWARD relu_backward(x, y): Common, 1 [Float => if y <= 0.0 { 0.0 } else { x }] "y <= 0 ? 0 : x"
        [|g, y| g.relu_backward(&y)];
    /// This gradient times `y * (1 - y)`.
    SIGMOID_BACKWARD sigmoid_backward(x, y): Common, 1 [Inexact => x * (1.0 - y) * y] "x * (1 - y) * y"
        [|g, y| g.sigmoid_backward(&y.conj()?), |g, x, y| g.chain(&x.mul(&y.mul(2)?.complement()?)?)];
    /// This gradient times `1 - y * y`.
    TANH_BACKWARD tanh_backward(x, y): Common, 1 [Inexact => x * (1.0 - y * y)] "x * (1 - y * y)"
        [|g, y| g.tanh_backward(&y.conj()?), |g, x, y| g.chain(&x.mul(&y)?.mul(-2)?)];
}
