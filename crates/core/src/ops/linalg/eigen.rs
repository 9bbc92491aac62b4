//! Eigenvalues and eigenvectors.

use super::{Matrices, check_converged, factor, finished, or_zeros};
use crate::backend::Factor;
use crate::dtype::DType;
use crate::error::Result;
use crate::record::{is_recorded, record_all};
use crate::tensor::Tensor;

impl Tensor {
    /// The values and vectors in `dtypes`, with no history. Unless wanted, there are no vectors.
    fn eigenpairs(&self, kind: Factor, dtypes: [DType; 2], with_vectors: bool) -> Result<[Tensor; 2]> {
        let wide = Matrices::square(self)?.upcast();
        let (n, info) = (wide.rows, wide.statuses()?);
        let values = wide.allocate(n, 1, dtypes[0].widest())?;
        let vectors = wide.allocate(n, if with_vectors { n } else { 0 }, dtypes[1].widest())?;
        factor(kind, &[&wide.working_copy(self)?, &values, &vectors, &info], &[])?;
        check_converged(info)?;
        Ok([finished(values, 1, dtypes[0])?, finished(vectors, 0, dtypes[1])?])
    }

    fn hermitian_eigenpairs(&self, upper: bool, with_vectors: bool) -> Result<[Tensor; 2]> {
        let dtype = Matrices::square(self)?.dtype;
        let lower = if upper { self.detach().adjoint()? } else { self.detach() };
        record_all("eigh", self, lower.eigenpairs(Factor::Eigh, [dtype.real(), dtype], with_vectors)?, |context| {
            let [(values, of_values), (vectors, of_vectors)] = context.outputs()?;
            let adjoint = vectors.adjoint()?;
            let Some(of_vectors) = of_vectors else {
                return vectors.times_columns(&or_zeros(&(values, of_values))?)?.matmul(&adjoint);
            };
            let inner = adjoint.matmul(&of_vectors)?.skew()?.div(&values.gaps()?.mul(2)?)?;
            vectors.matmul(&inner.with_diagonal(of_values.as_ref())?)?.matmul(&adjoint)
        })
    }

    /// The ascending eigenvalues, and the eigenvectors, of the Hermitian matrix that one triangle gives.
    pub fn eigh(&self, upper: bool) -> Result<[Tensor; 2]> {
        self.hermitian_eigenpairs(upper, true)
    }

    pub fn eigvalsh(&self, upper: bool) -> Result<Tensor> {
        self.hermitian_eigenpairs(upper, is_recorded(&[self.into()])).map(|[values, _]| values)
    }

    fn general_eigenpairs(&self, with_vectors: bool) -> Result<[Tensor; 2]> {
        record_all("eig", self, self.eigenpairs(Factor::Eig, [self.dtype().complex(); 2], with_vectors)?, |context| {
            let [(values, of_values), vectors] = context.outputs()?;
            let adjoint = vectors.0.adjoint()?;
            let mut inner = adjoint.matmul(&or_zeros(&vectors)?)?;
            if vectors.1.is_some() {
                // The vectors keep length 1, so the part of their gradient along them does not count.
                let along = vectors.0.times_columns(&inner.main_diagonal()?.real()?)?;
                inner = inner.sub(&adjoint.matmul(&along)?)?.div_conj(&values.gaps()?)?;
            }
            let [gradient, _] = adjoint.solve_matrices(&inner.with_diagonal(of_values.as_ref())?.matmul(&adjoint)?)?;
            Ok(gradient)
        })
    }

    /// The complex eigenvalues, in no particular order, and eigenvectors of length 1.
    pub fn eig(&self) -> Result<[Tensor; 2]> {
        self.general_eigenpairs(true)
    }

    pub fn eigvals(&self) -> Result<Tensor> {
        self.general_eigenpairs(is_recorded(&[self.into()])).map(|[values, _]| values)
    }
}
