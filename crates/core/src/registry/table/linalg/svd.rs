//! The singular value decomposition.

use crate::registry::table::prelude::*;

fn check_no_driver(driver: Option<&str>) -> Result<()> {
    ensure!(driver.is_none(), Runtime, "expected driver=None, got {driver:?}: the others name CUDA routines");
    Ok(())
}

ops! {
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
    /// `linalg.svd`, with V in place of its adjoint. Without `compute_uv`, U and V are square and hold zeros.
    svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> (U, S, V) [Function, Method, Out, CastSingle] => {
        if compute_uv {
            input.svd(!some).and_then(|[u, values, vh]| Ok([u, values, vh.adjoint()?.resolve_conj()?.contiguous()?]))
        } else {
            let (values, sizes) = (input.svdvals()?, input.sizes());
            let zeros = |size: usize| input.new_zeros(&[&sizes[..sizes.len() - 2], &[size, size]].concat());
            Ok([zeros(input.size(-2)?)?, values, zeros(input.size(-1)?)?])
        }
    };
}
