//! Dense factorisations.

mod elimination;
mod host;
mod householder;
mod spectral;
mod stack;

use rtensor_cuda::Gpu;

use super::launch::address;
use crate::backend::Factor;
use crate::error::Result;
use crate::parallel::waiting;
use crate::strided::Snapshot;

pub fn factor(gpu: &Gpu, factor: Factor, operands: &[&Snapshot]) -> Result<()> {
    operands.iter().try_for_each(|operand| address(gpu, operand).map(drop))?;
    match (factor, operands) {
        (Factor::Lu, &[a, pivots, info]) => elimination::lu(gpu, a, pivots, info),
        (Factor::Solve, &[x, a, b, info]) => elimination::solve(gpu, x, a, b, info),
        (Factor::SwapRows, &[b, pivots]) => elimination::swap_rows(gpu, b, pivots),
        (Factor::Triangular(triangle), &[b, a]) => elimination::substitute(gpu, b, a, triangle),
        (Factor::Cholesky, &[a, info]) => elimination::cholesky(gpu, a, info),
        (Factor::Qr { steps }, &[a, q]) => householder::qr(gpu, a, q, steps),
        (Factor::Eigh, &[a, values, vectors, info]) => waiting(|| spectral::eigh(gpu, [a, values, vectors, info])),
        (Factor::Svd, &[a, u, values, v, info]) => waiting(|| spectral::svd(gpu, [a, u, values, v, info])),
        (Factor::Eig, &[a, values, vectors, info]) => spectral::eig(a, [values, vectors, info]),
        (Factor::Reflectors | Factor::Ldl { .. }, _) => host::factor(factor, operands, &[]),
        (Factor::LdlSolve { .. }, &[b, a, pivots]) => host::factor(factor, &[b], &[a, pivots]),
        _ => unreachable!("each factorisation has a fixed number of operands"),
    }
}
