//! Powers and exponentials of square matrices.

use crate::registry::table::prelude::*;

ops! {
    /// Each square matrix multiplied by itself `n` times. A negative `n` inverts it first.
    matrix_power(input: Tensor, n: i64) [Function, Method, Out] => input.matrix_power(n);
    /// Each square matrix multiplied by itself `n` times. A negative `n` inverts it first.
    linalg_matrix_power(input: Tensor, n: i64) [Function, Out] => input.matrix_power(n);
    /// The exponential of each square matrix.
    matrix_exp(input: Tensor) [Function, Method] => input.matrix_exp();
    /// The exponential of each square matrix.
    linalg_matrix_exp(input: Tensor) [Function] => input.matrix_exp();
    /// The gradient of the input of `matrix_exp`.
    matrix_exp_backward(input: Tensor, grad: Tensor) [Function, Hidden] => input.matrix_exp_backward(grad);
    /// The gradients of the factors of `matmul`, or `None` where `mask` is false.
    matmul_backward(grad: Tensor, input: Tensor, other: Tensor, mask: Bools) -> (_, _) [Function, Hidden]
        => grad.matmul_backward(input, other, mask);
    /// Slice `i` of the result is the sum over `j` of `coefficients[i, j] * input[j]`.
    _compute_linear_combination(input: Tensor, coefficients: Tensor) [Function, Out]
        => input.linear_combination(coefficients);
}
