//! The QR factorisation, and products of Householder reflectors.

use std::str::FromStr;

use super::{Matrices, factor, or_zeros, unwanted};
use crate::backend::{Factor, Triangle};
use crate::error::{Error, Result};
use crate::geometry::Dims;
use crate::ops::cat;
use crate::record::{is_recorded, record_all};
use crate::tensor::Tensor;

/// How much of Q is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum QrMode {
    Reduced,
    Complete,
    OnlyR,
}

impl FromStr for QrMode {
    type Err = Error;

    fn from_str(name: &str) -> Result<QrMode> {
        match name {
            "reduced" => Ok(QrMode::Reduced),
            "complete" => Ok(QrMode::Complete),
            "r" => Ok(QrMode::OnlyR),
            _ => bail!(Runtime, "expected mode to be \"reduced\", \"complete\" or \"r\", got {name:?}"),
        }
    }
}

impl Tensor {
    pub fn qr(&self, mode: QrMode) -> Result<[Tensor; 2]> {
        let matrices = Matrices::of(self)?;
        let Matrices { rows, cols, dtype, .. } = matrices;
        if rows < cols && mode != QrMode::OnlyR && is_recorded(&[self.into()]) {
            let [q, r] = self.narrow(-1, 0, rows as i64)?.qr(mode)?;
            let rest = q.adjoint()?.matmul(&self.slice(-1, Some(rows as i64), None, 1)?)?;
            return Ok([q, cat(&[r, rest], -1)?]);
        }
        let inner = if mode == QrMode::Complete { rows } else { rows.min(cols) };
        let (r, q) = (
            matrices.working_copy(self)?,
            matrices.allocate(rows, if mode == QrMode::OnlyR { 0 } else { inner }, dtype)?,
        );
        factor(Factor::Qr { steps: rows.min(cols) }, &[&r, &q], &[])?;
        let r = if inner < rows { r.narrowed(r.ndim() - 2, 0..inner)?.duplicate(dtype, false)? } else { r };
        let q = if mode == QrMode::OnlyR { unwanted(self)? } else { Tensor::from_snapshot(q) };
        record_all("qr", self, [q, Tensor::from_snapshot(r)], move |context| {
            let is_unique = mode != QrMode::OnlyR && inner == cols;
            ensure!(is_unique, Runtime, "expected the reduced QR factors for a gradient, got those of another mode");
            let [q, r] = context.outputs()?;
            let (of_q, of_r, (q, _), (r, _)) = (or_zeros(&q)?, or_zeros(&r)?, q, r);
            let inner = of_r.matmul(&r.adjoint()?)?.sub(&q.adjoint()?.matmul(&of_q)?)?.triu(0)?;
            let hermitian = inner.add(&inner.adjoint()?)?.with_diagonal(Some(&inner.main_diagonal()?.real()?))?;
            r.adjoint()?.solve_triangular(&q.matmul(&hermitian)?.add(&of_q)?, false, false, false)
        })
    }

    /// The leading columns of the product of the reflectors below this diagonal, with the factors `taus`.
    pub fn householder_product(&self, taus: &Tensor) -> Result<Tensor> {
        let Matrices { batch, rows, cols, .. } = Matrices::of(self)?;
        self.check_same_dtype(taus)?;
        ensure!(rows >= cols, Runtime, "expected at least as many rows as columns, got shape {:?}", self.sizes());
        let mut sizes: Dims = taus.sizes();
        let Some(count) = sizes.pop().filter(|&count| count <= cols && sizes == batch) else {
            bail!(
                Runtime,
                "expected at most {cols} factors for each matrix of the batch {batch:?}, got shape {:?}",
                taus.sizes()
            )
        };
        // The product is 1 - v t v^H, where t solves a unit triangular system.
        let v = self.narrow(-1, 0, count as i64)?.tril(-1)?.add(&Tensor::eye(rows, count, self.options())?)?;
        let weighted = v.adjoint()?.mul(&taus.unsqueeze(-1)?)?;
        let images = weighted
            .matmul(&v)?
            .substituted(&weighted.narrow(-1, 0, cols as i64)?, Triangle { upper: true, unit: true })?;
        Tensor::eye(rows, cols, self.options())?.sub(&v.matmul(&images)?)
    }
}
