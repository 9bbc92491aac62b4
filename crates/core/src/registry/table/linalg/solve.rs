//! Linear systems, inverses and the Cholesky factorisation.

use crate::Out;
use crate::registry::table::prelude::*;

ops! {
    /// The `X` with `A @ X = B`, or `X @ A = B` unless `left`. `B` may be a vector for each matrix.
    linalg_solve(A: Tensor, B: Tensor; left: bool = True) [Function, Out, CastSingle] => A.solve(B, left);
    /// Like `solve`, but a singular matrix gives the position of its first zero pivot as `info`.
    linalg_solve_ex(A: Tensor, B: Tensor; left: bool = True, check_errors: bool = False) -> (result, info)
        [Function, Out, CastSingle] => A.solve_ex(B, left, check_errors);
    /// Like `solve`, reading only one triangle of `input`.
    linalg_solve_triangular(input: Tensor, B: Tensor; upper: bool, left: bool = True, unitriangular: bool = False)
        [Function, Out, CastSingle] => input.solve_triangular(B, upper, left, unitriangular);
    /// The inverse of each matrix.
    linalg_inv(A: Tensor) [Function, Out, CastSingle] => A.inv();
    /// The inverse of each matrix.
    inverse(input: Tensor) [Function, Method, Out, CastSingle] => input.inv();
    /// Like `inv`, but a singular matrix gives the position of its first zero pivot as `info`.
    linalg_inv_ex(A: Tensor; check_errors: bool = False) -> (inverse, info) [Function, Out, CastSingle]
        => A.inv_ex(check_errors);
    /// Inverts in place, and writes `info` to both of the other tensors.
    _linalg_inv_out_helper_(input: Tensor, infos_lu: Tensor, infos_getri: Tensor) [Function, Hidden] => {
        let [inverse, info] = input.inv_ex(false)?;
        for target in [infos_lu, infos_getri] {
            target.check_same_dtype(&info)?;
            target.check_out(&info.reshaped(&target.sizes())?.sizes(), info.dtype(), info.device())?;
        }
        Out::InPlace(input).deliver(inverse)?;
        infos_getri.copy_from(&info.reshaped(&infos_getri.sizes())?)?;
        infos_lu.copy_from(&info.reshaped(&infos_lu.sizes())?).map(|_| input.clone())
    };
    /// The inverse under a contraction over the first `ind` dimensions.
    linalg_tensorinv(input: Tensor, ind: i64 = 2) [Function, Out, CastSingle] => input.tensorinv(ind);
    /// The `X` whose contraction with the last dimensions of `A`, once `dims` are moved there, is `B`.
    linalg_tensorsolve(A: Tensor, B: Tensor, dims: Option<Ints> = None) [Function, Out, CastSingle]
        => A.tensorsolve(B, dims.unwrap_or(&[]));
    /// The Cholesky factor of each positive-definite matrix.
    linalg_cholesky(input: Tensor; upper: bool = False) [Function, Out, CastSingle]
        => input.cholesky_ex(upper, true).map(|[factor, _]| factor);
    /// Like `cholesky`, but a failure gives the order of the first minor that is not positive definite as `info`.
    linalg_cholesky_ex(input: Tensor; upper: bool = False, check_errors: bool = False) -> (L, info)
        [Function, Out, CastSingle]
        => input.cholesky_ex(upper, check_errors);
    /// The `X` with `A @ X = input`, where `input2` is the Cholesky factor of `A`.
    cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) [Function, Method, Out, CastSingle]
        => input2.cholesky_solve(input, upper);
    /// The inverse of the matrix whose Cholesky factor is `input`.
    cholesky_inverse(input: Tensor, upper: bool = False) [Function, Method, Out, CastSingle]
        => input.cholesky_inverse(upper);
    /// `linalg.cholesky`.
    cholesky(input: Tensor, upper: bool = False) [Function, Method, Out, CastSingle]
        => input.cholesky_ex(upper, true).map(|[factor, _]| factor);
    /// The `X` with `A @ X = input`, or `A.mT @ X = input`, reading one triangle of `A`; and a copy of `A`.
    triangular_solve(input: Tensor, A: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False)
        -> (solution, cloned_coefficient) [Function, Method, Out, CastSingle] => {
        let matrices = if transpose && A.ndim() >= 2 { A.mt()? } else { A.clone() };
        let solution = matrices.solve_triangular(input, upper != transpose, true, unitriangular)?;
        let mut sizes = solution.sizes();
        sizes[solution.ndim() - 1] = A.size(-1)?;
        Ok([solution, A.broadcast_to(&sizes)?.copied()?])
    };
}
