//! Orthogonal polynomials.

use crate::ops::pointwise::polynomial::Polynomial;
use crate::registry::table::prelude::*;

ops! {
    /// Chebyshev's polynomial of the first kind, of degree `n`.
    special_chebyshev_polynomial_t(x: Operand, n: Operand) [Function, Out, NamesUnify]
        into out => Polynomial::T.at(x, n, out);
    /// Chebyshev's polynomial of the second kind, of degree `n`.
    special_chebyshev_polynomial_u(x: Operand, n: Operand) [Function, Out, NamesUnify]
        into out => Polynomial::U.at(x, n, out);
    /// Chebyshev's polynomial of the third kind, of degree `n`.
    special_chebyshev_polynomial_v(x: Operand, n: Operand) [Function, Out, NamesUnify]
        into out => Polynomial::V.at(x, n, out);
    /// Chebyshev's polynomial of the fourth kind, of degree `n`.
    special_chebyshev_polynomial_w(x: Operand, n: Operand) [Function, Out, NamesUnify]
        into out => Polynomial::W.at(x, n, out);
    /// `chebyshev_polynomial_t` at `2 * x - 1`.
    special_shifted_chebyshev_polynomial_t(x: Operand, n: Operand) [Function, Out, NamesUnify]
        into out => Polynomial::ShiftedT.at(x, n, out);
    /// `chebyshev_polynomial_u` at `2 * x - 1`.
    special_shifted_chebyshev_polynomial_u(x: Operand, n: Operand) [Function, Out, NamesUnify]
        into out => Polynomial::ShiftedU.at(x, n, out);
    /// `chebyshev_polynomial_v` at `2 * x - 1`.
    special_shifted_chebyshev_polynomial_v(x: Operand, n: Operand) [Function, Out, NamesUnify]
        into out => Polynomial::ShiftedV.at(x, n, out);
    /// `chebyshev_polynomial_w` at `2 * x - 1`.
    special_shifted_chebyshev_polynomial_w(x: Operand, n: Operand) [Function, Out, NamesUnify]
        into out => Polynomial::ShiftedW.at(x, n, out);
    /// The physicists' Hermite polynomial of degree `n`.
    special_hermite_polynomial_h(x: Operand, n: Operand) [Function, Out, NamesUnify]
        into out => Polynomial::H.at(x, n, out);
    /// The probabilists' Hermite polynomial of degree `n`.
    special_hermite_polynomial_he(x: Operand, n: Operand) [Function, Out, NamesUnify]
        into out => Polynomial::He.at(x, n, out);
    /// Laguerre's polynomial of degree `n`.
    special_laguerre_polynomial_l(x: Operand, n: Operand) [Function, Out, NamesUnify]
        into out => Polynomial::Laguerre.at(x, n, out);
    /// Legendre's polynomial of degree `n`.
    special_legendre_polynomial_p(x: Operand, n: Operand) [Function, Out, NamesUnify]
        into out => Polynomial::Legendre.at(x, n, out);
}
