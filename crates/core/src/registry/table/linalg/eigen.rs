//! Eigenvalues and eigenvectors.

use crate::registry::table::prelude::*;

fn is_upper(uplo: &str) -> Result<bool> {
    match uplo {
        "L" | "l" => Ok(false),
        "U" | "u" => Ok(true),
        _ => bail!(Runtime, "expected UPLO to be \"L\" or \"U\", got {uplo:?}"),
    }
}

ops! {
    /// The ascending eigenvalues, and the eigenvectors, of the Hermitian matrix that one triangle gives.
    linalg_eigh(input: Tensor, UPLO: Str = "L") -> (eigenvalues, eigenvectors) [Function, Out, CastSingle]
        => input.eigh(is_upper(UPLO)?);
    /// The ascending eigenvalues of the Hermitian matrix that one triangle gives.
    linalg_eigvalsh(input: Tensor, UPLO: Str = "L") [Function, Out, CastSingle] => input.eigvalsh(is_upper(UPLO)?);
    /// The complex eigenvalues, in no particular order, and eigenvectors of length 1.
    linalg_eig(input: Tensor) -> (eigenvalues, eigenvectors) [Function, Out, CastSingle] => input.eig();
    /// The complex eigenvalues, in no particular order.
    linalg_eigvals(input: Tensor) [Function, Out, CastSingle] => input.eigvals();
}
