//! The LU factorisation.

use crate::registry::table::prelude::*;

fn pivoted(a: &Tensor, pivot: bool, check: bool) -> Result<[Tensor; 3]> {
    ensure!(pivot, Runtime, "expected pivot=True, got False: LU without pivoting is not offered");
    if check { a.lu_factor_checked() } else { a.lu_factor() }
}

ops! {
    /// The factors of `A = P @ L @ U`.
    linalg_lu(A: Tensor; pivot: bool = True) -> (P, L, U) [Function, Out, CastSingle]
        => pivoted(A, pivot, false).and_then(|[packed, pivots, _]| packed.lu_unpack(Some(&pivots), true));
    /// L and U packed in one matrix, and the 1-based row swaps.
    linalg_lu_factor(A: Tensor; pivot: bool = True) -> (LU, pivots) [Function, Out, CastSingle]
        => pivoted(A, pivot, true).map(|[packed, pivots, _]| [packed, pivots]);
    /// Like `lu_factor`, but a singular matrix gives the position of its first zero pivot as `info`.
    linalg_lu_factor_ex(A: Tensor; pivot: bool = True, check_errors: bool = False) -> (LU, pivots, info)
        [Function, Out, CastSingle] => pivoted(A, pivot, check_errors);
    /// Like `solve`, from the results of `lu_factor`, and for the conjugate transpose if `adjoint`.
    linalg_lu_solve(LU: Tensor, pivots: Tensor, B: Tensor; left: bool = True, adjoint: bool = False)
        [Function, Out, CastSingle]
        => LU.lu_solve(pivots, B, left, adjoint);
    /// P, L and U from the results of `lu_factor`. Those that are not asked for are empty.
    lu_unpack(LU_data: Tensor, LU_pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True) -> (P, L, U)
        [Function, Out, CastSingle] => LU_data.lu_unpack(unpack_pivots.then_some(LU_pivots), unpack_data);
    /// `linalg.lu_factor_ex`, without its `info` unless `get_infos`.
    lu(input: Tensor, pivot: bool = True, get_infos: bool = False) -> [_] [Method, CastSingle]
        => pivoted(input, pivot, false).map(|results| results[..2 + usize::from(get_infos)].to_vec());
    /// `linalg.lu_solve`, with the right side first.
    lu_solve(input: Tensor, LU_data: Tensor, LU_pivots: Tensor) [Function, Method, Out, CastSingle]
        => LU_data.lu_solve(LU_pivots, input, true, false);
}
