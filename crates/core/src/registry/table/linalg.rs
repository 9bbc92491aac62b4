//! Factorisations, linear systems and matrix norms.

use super::prelude::*;
use crate::Out;
use crate::ops::{MatrixOrder, QrMode, Tolerance, block_diag, multi_dot};

fn is_upper(uplo: &str) -> Result<bool> {
    match uplo {
        "L" | "l" => Ok(false),
        "U" | "u" => Ok(true),
        _ => bail!(Runtime, "expected UPLO to be \"L\" or \"U\", got {uplo:?}"),
    }
}

fn order(ord: Scalar) -> Result<MatrixOrder> {
    ensure!(!ord.dtype().is_complex(), Runtime, "expected a real order, got {ord}");
    Ok(MatrixOrder::Number(ord.real()))
}

fn tolerance<'a, T: Into<crate::Operand<'a>>>(absolute: Option<T>, relative: Option<T>) -> Tolerance<'a> {
    Tolerance { absolute: absolute.map(T::into), relative: relative.map(T::into) }
}

fn pivoted(a: &Tensor, pivot: bool, check: bool) -> Result<[Tensor; 3]> {
    ensure!(pivot, Runtime, "expected pivot=True, got False: LU without pivoting is not offered");
    if check { a.lu_factor_checked() } else { a.lu_factor() }
}

fn check_no_driver(driver: Option<&str>) -> Result<()> {
    ensure!(driver.is_none(), Runtime, "expected driver=None, got {driver:?}: the others name CUDA routines");
    Ok(())
}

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

    /// The determinant of each matrix.
    linalg_det(A: Tensor) [Function, Out, CastSingle] => A.det();
    /// The determinant of each matrix.
    det(input: Tensor) [Function, Method, CastSingle] => input.det();
    /// The sign or phase of each determinant, and the logarithm of its magnitude.
    linalg_slogdet(A: Tensor) -> (sign, logabsdet) [Function, Out, CastSingle] => A.slogdet();
    /// The sign or phase of each determinant, and the logarithm of its magnitude.
    slogdet(input: Tensor) -> (sign, logabsdet) [Function, Method, Out, CastSingle] => input.slogdet();
    /// The logarithm of each determinant, which is NaN for a negative one.
    logdet(input: Tensor) [Function, Method, CastSingle] => input.logdet();
    /// The determinant, the packed LU factors and the row swaps.
    _det_lu_based_helper(input: Tensor) -> (_, _, _) [Function, Hidden, CastSingle] => input.det_and_factors();
    /// The gradient of the input of a determinant.
    _det_lu_based_helper_backward_helper(det_grad: Tensor, det: Tensor, input: Tensor, lu: Tensor, pivs: Tensor)
        [Function, Hidden, CastSingle] => input.det_backward(det_grad, det);

    /// The factors of `A = Q @ R`. `mode` is "reduced", "complete", or "r" for an empty Q.
    linalg_qr(A: Tensor, mode: Str = "reduced") -> (Q, R) [Function, Out, CastSingle] => A.qr(mode.parse()?);
    /// The factors of `input = Q @ R`.
    _linalg_qr_helper(input: Tensor, mode: Str) -> (_, _) [Function, Hidden, CastSingle]
        => input.qr(mode.parse::<QrMode>()?);
    /// The leading columns of the product of the Householder reflectors below the diagonal of `input`.
    linalg_householder_product(input: Tensor, tau: Tensor) [Function, Out, CastSingle]
        => input.householder_product(tau);

    /// The ascending eigenvalues, and the eigenvectors, of the Hermitian matrix that one triangle gives.
    linalg_eigh(input: Tensor, UPLO: Str = "L") -> (eigenvalues, eigenvectors) [Function, Out, CastSingle]
        => input.eigh(is_upper(UPLO)?);
    /// The ascending eigenvalues of the Hermitian matrix that one triangle gives.
    linalg_eigvalsh(input: Tensor, UPLO: Str = "L") [Function, Out, CastSingle] => input.eigvalsh(is_upper(UPLO)?);
    /// The complex eigenvalues, in no particular order, and eigenvectors of length 1.
    linalg_eig(input: Tensor) -> (eigenvalues, eigenvectors) [Function, Out, CastSingle] => input.eig();
    /// The complex eigenvalues, in no particular order.
    linalg_eigvals(input: Tensor) [Function, Out, CastSingle] => input.eigvals();
    /// The factors of `A = U @ diag(S) @ Vh`, with `S` descending.
    linalg_svd(A: Tensor, full_matrices: bool = True; driver: Option<Str> = None) -> (U, S, Vh)
        [Function, Out, CastSingle]
        => check_no_driver(driver).and_then(|()| A.svd(full_matrices));
    /// Like `svd`, with empty U and Vh unless `compute_uv`.
    _linalg_svd(A: Tensor, full_matrices: bool = False, compute_uv: bool = True) -> (U, S, Vh)
        [Function, Out, Hidden, CastSingle]
        => if compute_uv { A.svd(full_matrices) } else { Ok([A.new_zeros(&[0])?, A.svdvals()?, A.new_zeros(&[0])?]) };
    /// The descending singular values.
    linalg_svdvals(A: Tensor; driver: Option<Str> = None) [Function, Out, CastSingle]
        => check_no_driver(driver).and_then(|()| A.svdvals());

    /// The least-squares solution of least norm. What `driver` does not report is empty.
    linalg_lstsq(input: Tensor, b: Tensor, rcond: Option<f64> = None; driver: Option<Str> = None)
        -> (solution, residuals, rank, singular_values) [Function, Out, CastSingle]
        => input.lstsq(b, rcond, driver.unwrap_or("gelsy").parse()?);
    /// The pseudo-inverse, from the singular values above both `atol` and `rtol` times the largest.
    linalg_pinv(input: Tensor; atol: Option<Operand> = None, rtol: Option<Operand> = None, hermitian: bool = False)
        [Function, Out, CastSingle] => input.pinv(tolerance(atol, rtol), hermitian);
    /// The pseudo-inverse, with numbers as tolerances.
    linalg_pinv(input: Tensor; atol: Option<f64> = None, rtol: Option<f64> = None, hermitian: bool = False)
        [Function, Out, Hidden, CastSingle] => input.pinv(tolerance(atol, rtol), hermitian);
    /// The pseudo-inverse, from the singular values above `rcond` times the largest.
    linalg_pinv(input: Tensor, rcond: f64, hermitian: bool = False) [Function, Out, CastSingle]
        => input.pinv(tolerance(None, Some(rcond)), hermitian);
    /// The pseudo-inverse, with an `rcond` for each matrix.
    linalg_pinv(input: Tensor, rcond: Tensor, hermitian: bool = False) [Function, Out, CastSingle]
        => input.pinv(tolerance(None, Some(rcond)), hermitian);
    /// The pseudo-inverse, from the singular values above `rcond` times the largest.
    pinverse(input: Tensor, rcond: f64 = 1e-15) [Function, Method, CastSingle]
        => input.pinv(tolerance(None, Some(rcond)), false);
    /// How many singular values are above both `atol` and `rtol` times the largest.
    linalg_matrix_rank(
        input: Tensor; atol: Option<Operand> = None, rtol: Option<Operand> = None, hermitian: bool = False
    ) [Function, Out, CastSingle] => input.matrix_rank(tolerance(atol, rtol), hermitian);
    /// The rank, with numbers as tolerances.
    linalg_matrix_rank(input: Tensor; atol: Option<f64> = None, rtol: Option<f64> = None, hermitian: bool = False)
        [Function, Out, Hidden, CastSingle] => input.matrix_rank(tolerance(atol, rtol), hermitian);
    /// How many singular values are above `tol`.
    linalg_matrix_rank(input: Tensor, tol: f64, hermitian: bool = False) [Function, Out, CastSingle]
        => input.matrix_rank(tolerance(Some(tol), Some(0.0)), hermitian);
    /// How many singular values are above the `tol` of their matrix.
    linalg_matrix_rank(input: Tensor, tol: Tensor, hermitian: bool = False) [Function, Out, CastSingle]
        => input.matrix_rank(Tolerance { absolute: Some(tol.into()), relative: Some(0.into()) }, hermitian);

    /// A vector norm over one dimension, or a matrix norm over two. By default, the length of all the elements.
    linalg_norm(
        input: Tensor, ord: Option<Scalar> = None, dim: Option<Ints> = None, keepdim: bool = False;
        dtype: Option<DType> = None
    ) [Function, Out, CastSingle] => input.norm(ord.map(order).transpose()?, dim, keepdim, dtype);
    /// The "fro" or "nuc" norm of matrices.
    linalg_norm(input: Tensor, ord: Str, dim: Option<Ints> = None, keepdim: bool = False; dtype: Option<DType> = None)
        [Function, Out, CastSingle] => input.norm(Some(ord.parse()?), dim, keepdim, dtype);
    /// The norm of order 1, 2 or inf of each matrix. Their negatives take the least where those take the greatest.
    linalg_matrix_norm(
        input: Tensor, ord: Scalar, dim: Ints = [-2, -1], keepdim: bool = False; dtype: Option<DType> = None
    ) [Function, Out, CastSingle] => input.matrix_norm(order(ord)?, dim, keepdim, dtype);
    /// The "fro" or "nuc" norm of each matrix.
    linalg_matrix_norm(
        input: Tensor, ord: Str = "fro", dim: Ints = [-2, -1], keepdim: bool = False; dtype: Option<DType> = None
    ) [Function, Out, CastSingle] => input.matrix_norm(ord.parse()?, dim, keepdim, dtype);
    /// The condition number of each matrix in the norm of order `p`, by default 2.
    linalg_cond(input: Tensor, p: Option<Scalar> = None) [Function, Out, CastSingle]
        => input.cond(order(p.unwrap_or(2.into()))?);
    /// The condition number of each matrix in the "fro" or "nuc" norm.
    linalg_cond(input: Tensor, p: Str) [Function, Out, CastSingle] => input.cond(p.parse()?);

    /// The matrix product.
    linalg_matmul(input: Tensor, other: Tensor) [Function, Out, CastHalf] => input.matmul(other);
    /// The product of a chain of matrices, in the cheapest order. The first and the last may be vectors.
    linalg_multi_dot(tensors: Tensors) [Function, Out, CastHalf] => multi_dot(tensors);
    /// Sums products over the last dimension of both, for every pair of positions in the others.
    inner(input: Tensor, other: Tensor) [Function, Method, Out, CastWidest] => input.inner(other);
    /// The inner products along `dim`, with `x` conjugated.
    linalg_vecdot(x: Tensor, y: Tensor; dim: i64 = -1) [Function, Out, CastHalf] => x.vecdot(y, dim);
    /// The cross products along `dim`.
    linalg_cross(input: Tensor, other: Tensor; dim: i64 = -1) [Function, Out, CastWidest]
        => input.cross(other, Some(dim));
    /// The cross products along `dim`, or along the first dimension of size 3.
    cross(input: Tensor, other: Tensor, dim: Option<i64> = None) [Function, Method, Out, CastWidest]
        => input.cross(other, dim);
    /// A matrix with the given ones along its diagonal.
    block_diag(tensors: Spread<Tensors> = []) [Function, CastWidest] => block_diag(tensors);
}
