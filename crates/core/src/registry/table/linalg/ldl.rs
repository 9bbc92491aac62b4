//! The factorisation of symmetric or Hermitian matrices that need not be definite.

use crate::registry::table::prelude::*;

ops! {
    /// L, D and pivots of the symmetric or `hermitian` matrix that the lower triangle gives, as in LAPACK.
    linalg_ldl_factor(input: Tensor; hermitian: bool = False) -> (LD, pivots) [Function, Out, CastSingle]
        => input.ldl_factor(hermitian, true).map(|[packed, pivots, _]| [packed, pivots]);
    /// Like `ldl_factor`, but a singular matrix gives the position of the first zero in D as `info`.
    linalg_ldl_factor_ex(input: Tensor; hermitian: bool = False, check_errors: bool = False) -> (LD, pivots, info)
        [Function, Out, CastSingle] => input.ldl_factor(hermitian, check_errors);
    /// Like `solve`, from the results of `ldl_factor`.
    linalg_ldl_solve(LD: Tensor, pivots: Tensor, B: Tensor; hermitian: bool = False) [Function, Out, CastSingle]
        => LD.ldl_solve(pivots, B, hermitian);
}
