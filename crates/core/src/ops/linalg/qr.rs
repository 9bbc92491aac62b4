//! The QR factorisation, and products of Householder reflectors.

use std::str::FromStr;

use super::{Matrices, factor, finished, no_derivative, offers, or_zeros, unwanted};
use crate::backend::{Factor, Triangle};
use crate::error::{Error, Result};
use crate::geometry::Dims;
use crate::ops::cat;
use crate::record::{is_recorded, record_all};
use crate::strided::Snapshot;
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

    /// R with the reflectors of Q below it, and their factors, as LAPACK's `geqrf` leaves them.
    pub fn reflectors(&self) -> Result<[Tensor; 2]> {
        let matrices = Matrices::of(self)?;
        let Matrices { rows, cols, dtype, .. } = matrices;
        let (packed, taus) = (matrices.working_copy(self)?, matrices.allocate(rows.min(cols), 1, dtype)?);
        factor(Factor::Reflectors, &[&packed, &taus], &[])?;
        record_all("geqrf", self, [Tensor::from_snapshot(packed), finished(taus, 1, dtype)?], |_| {
            no_derivative("geqrf")
        })
    }

    /// The columns whose reflectors have a factor in `taus`.
    fn reflector_columns(&self, taus: &Tensor) -> Result<Tensor> {
        let Matrices { batch, rows, cols, .. } = Matrices::of(self)?;
        self.check_same_dtype(taus)?;
        let (mut sizes, most): (Dims, _) = (taus.sizes(), rows.min(cols));
        let Some(count) = sizes.pop().filter(|&count| count <= most && sizes == batch) else {
            bail!(
                Runtime,
                "expected at most {most} factors for each matrix of the batch {batch:?}, got shape {:?}",
                taus.sizes()
            )
        };
        self.device().check_same(taus.device())?;
        self.narrow(-1, 0, count as i64)
    }

    /// The vectors of the reflectors below this diagonal.
    fn reflector_vectors(&self) -> Result<Tensor> {
        self.tril(-1)?.add(&Tensor::eye(self.size(-2)?, self.size(-1)?, self.options())?)
    }

    /// Runs a kernel that takes `result`, and copies of these reflectors and their factors.
    fn run_reflectors(&self, kind: Factor, taus: &Tensor, result: Snapshot, batch: &Matrices) -> Result<Tensor> {
        let packed = Matrices { rows: self.size(-2)?, cols: self.size(-1)?, ..batch.clone() };
        let factors = Matrices { rows: packed.cols, cols: 1, ..batch.clone() }.working_copy(&taus.unsqueeze(-1)?)?;
        factor(kind, &[&result, &packed.working_copy(self)?, &factors], &[])?;
        Ok(Tensor::from_snapshot(result))
    }

    /// The leading columns of the product of the reflectors below this diagonal, with the factors `taus`.
    pub fn householder_product(&self, taus: &Tensor) -> Result<Tensor> {
        let matrices = Matrices::of(self)?;
        let Matrices { rows, cols, dtype, .. } = matrices;
        ensure!(rows >= cols, Runtime, "expected at least as many rows as columns, got shape {:?}", self.sizes());
        let (packed, kind) = (self.reflector_columns(taus)?, Factor::ReflectorProduct);
        if !is_recorded(&[self.into(), taus.into()]) && offers(kind, self)? {
            return packed.run_reflectors(kind, taus, matrices.allocate(rows, cols, dtype)?, &matrices);
        }
        // The product is 1 - v t v^H, where t solves a unit triangular system.
        let v = packed.reflector_vectors()?;
        let weighted = v.adjoint()?.mul(&taus.unsqueeze(-1)?)?;
        let images = weighted
            .matmul(&v)?
            .substituted(&weighted.narrow(-1, 0, cols as i64)?, Triangle { upper: true, unit: true })?;
        Tensor::eye(rows, cols, self.options())?.sub(&v.matmul(&images)?)?.by_columns()
    }

    /// `other` multiplied, from the `left` or the right, by the whole product of these reflectors or its `adjoint`.
    pub fn reflect(&self, taus: &Tensor, other: &Tensor, left: bool, adjoint: bool) -> Result<Tensor> {
        let (own, others) = (Matrices::of(self)?, Matrices::of(other)?);
        self.check_same_dtype(other)?;
        let fits = own.batch == others.batch && own.rows == if left { others.rows } else { others.cols };
        ensure!(
            fits,
            Runtime,
            "expected matrices that reflectors of shape {:?} fit, got {:?}",
            self.sizes(),
            other.sizes()
        );
        if !left {
            return self.reflect(taus, &other.adjoint()?, true, !adjoint)?.adjoint()?.resolve_conj();
        }
        let (packed, kind) = (self.reflector_columns(taus)?, Factor::Reflect { adjoint });
        if !is_recorded(&[self.into(), taus.into(), other.into()]) && offers(kind, self)? {
            self.device().check_same(other.device())?;
            return packed.run_reflectors(kind, taus, others.working_copy(other)?, &others);
        }
        let v = packed.reflector_vectors()?;
        let weighted = v.adjoint()?.mul(&if adjoint { taus.conj()? } else { taus.clone() }.unsqueeze(-1)?)?;
        let triangle = Triangle { upper: !adjoint, unit: true };
        other.sub(&v.matmul(&weighted.matmul(&v)?.substituted(&weighted.matmul(other)?, triangle)?)?)?.by_columns()
    }
}
