//! Ranks, pseudo-inverses and least squares.

use std::str::FromStr;

use super::{Matrices, QrMode, check_info, factor, offers, unwanted};
use crate::backend::{Factor, Triangle};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::geometry::broadcast_shapes;
use crate::record::{OUTPUT, input, is_recorded, record};
use crate::tensor::{Operand, Tensor};

/// The normal equations serve matrices of at least so many columns, and at most this condition number.
const LEAST_NORMAL_COLUMNS: usize = 64;
const MOST_NORMAL_CONDITION: f64 = 8192.0;

/// A singular value counts if it exceeds both `absolute`, and `relative` times the largest of its matrix.
#[derive(Clone, Copy, Default)]
pub struct Tolerance<'a> {
    pub absolute: Option<Operand<'a>>,
    /// By default epsilon times the larger size, or 0 where `absolute` is positive.
    pub relative: Option<Operand<'a>>,
}

impl Matrices {
    fn epsilon(&self) -> f64 {
        if self.dtype.real() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON }
    }

    fn default_tolerance(&self) -> f64 {
        self.epsilon() * self.rows.max(self.cols) as f64
    }
}

impl Tolerance<'_> {
    /// Which of the magnitudes of these matrices' `values` count.
    fn keeps(self, values: &Tensor, matrices: &Matrices) -> Result<Tensor> {
        let per_matrix = |bound: Operand| {
            ensure!(!bound.dtype().is_complex(), Runtime, "expected a real tolerance, got {}", bound.dtype());
            match bound {
                Operand::Number(number) => Tensor::full(&[1], number, values.options().with_dtype(DType::F64)),
                Operand::Tensor(tensor) => tensor.detach().to_dtype(DType::F64)?.unsqueeze(-1),
            }
        };
        let absolute = per_matrix(self.absolute.unwrap_or(0.into()))?;
        let by_default = || absolute.le(0)?.to_dtype(DType::F64)?.mul(matrices.default_tolerance());
        let (relative, magnitudes) = (self.relative.map_or_else(by_default, per_matrix)?, values.abs()?);
        let largest = if values.size(-1)? == 0 { magnitudes.clone() } else { magnitudes.amax(&[-1], true)? };
        magnitudes.gt(&largest.mul(&relative)?.maximum(&absolute)?)
    }
}

/// LAPACK's least-squares routines. Here they choose what is reported; the SVD decides a doubtful rank.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Driver {
    /// QR, for matrices of full rank.
    Gels,
    Gelsy,
    Gelsd,
}

impl FromStr for Driver {
    type Err = Error;

    fn from_str(name: &str) -> Result<Driver> {
        match name.to_lowercase().as_str() {
            "gels" => Ok(Driver::Gels),
            "gelsy" => Ok(Driver::Gelsy),
            "gelsd" | "gelss" => Ok(Driver::Gelsd),
            _ => bail!(Runtime, "expected driver to be gels, gelsy, gelsd or gelss, got {name:?}"),
        }
    }
}

/// A pseudo-inverse as `v * reciprocals @ u^H`.
struct Factored {
    u: Tensor,
    values: Tensor,
    kept: Tensor,
    v: Tensor,
}

impl Factored {
    fn new(a: &Tensor, tolerance: Tolerance, hermitian: bool) -> Result<Factored> {
        let (u, values, v) = match hermitian {
            true => a.detach().eigh(false).map(|[values, vectors]| (vectors.clone(), values, vectors))?,
            false => a.detach().svd(false).and_then(|[u, values, vh]| Ok((u, values, vh.adjoint()?)))?,
        };
        Ok(Factored { kept: tolerance.keeps(&values, &Matrices::of(a)?)?, u, values, v })
    }

    /// The pseudo-inverse times `b`, given `u^H b`.
    fn finish(&self, projected: &Tensor) -> Result<Tensor> {
        self.v.matmul(&projected.div_or_zero(&self.kept.where_(&self.values, 0)?.unsqueeze(-1)?)?)
    }

    fn pseudo_inverse(&self, a: &Tensor) -> Result<Tensor> {
        record("pinv", &[a.into()], &[input(0) | OUTPUT], self.finish(&self.u.adjoint()?)?, |context, _| {
            let (a, inverse, grad) = (context.input(0)?, context.output()?, context.grad().clone());
            // Written for a tall matrix, so that no square of its height appears.
            let is_wide = a.size(-2)? < a.size(-1)?;
            let turned = |matrix: Tensor| if is_wide { matrix.adjoint() } else { Ok(matrix) };
            let (a, inverse, grad) = (turned(a)?, turned(inverse)?, turned(grad)?);
            let (inverse_h, grad_h) = (inverse.adjoint()?, grad.adjoint()?);
            let (small, off_range) = (inverse.matmul(&grad_h)?, grad_h.matmul(&inverse.matmul(&inverse_h)?)?);
            let off_range = off_range.sub(&a.matmul(&inverse.matmul(&off_range)?)?)?;
            let inner = small.sub(&small.matmul(&inverse.matmul(&a)?)?)?.sub(&small.adjoint()?)?;
            turned(inverse_h.matmul(&inner)?.add(&off_range)?)
        })
    }
}

enum Q {
    Matrix(Tensor),
    Reflectors(Tensor, Tensor),
}

/// A least-squares problem that QR has brought to a square triangular system.
struct Reduced {
    r: Tensor,
    /// For a tall matrix, multiplied by the adjoint of Q.
    sides: Tensor,
    /// That of a wide matrix's adjoint.
    q: Option<Q>,
}

impl Reduced {
    /// Works in the dtype of `matrices`, whose batch `b` must broadcast to, and records nothing for a tall `a`.
    fn new(a: &Tensor, b: &Tensor, matrices: &Matrices) -> Result<Reduced> {
        let Matrices { rows, cols, dtype, .. } = *matrices;
        if rows < cols && !offers(Factor::ReflectorProduct, a)? {
            return Reduced::with_q(&a.to_dtype(dtype)?, &b.to_dtype(dtype)?);
        } else if rows < cols {
            let [packed, taus] = a.adjoint()?.to_dtype(dtype)?.reflectors()?;
            let r = packed.narrow(-2, 0, rows as i64)?.triu(0)?;
            return Ok(Reduced { r, sides: b.to_dtype(dtype)?, q: Some(Q::Reflectors(packed, taus)) });
        }
        // Factoring `b` along with the matrix saves forming Q.
        let count = b.size(-1)?;
        let both = Tensor::from_snapshot(matrices.allocate(rows, cols + count, dtype)?);
        let parts = |both: &Tensor| Ok([both.narrow(-1, 0, cols as i64)?, both.narrow(-1, cols as i64, count as i64)?]);
        parts(&both).and_then(|[left, right]| left.copy_from(a).and(right.copy_from(b)))?;
        factor(Factor::Qr { steps: cols }, &[&both.snapshot()?, &matrices.allocate(rows, 0, dtype)?], &[])?;
        parts(&both.narrow(-2, 0, cols as i64)?).map(|[r, sides]| Reduced { r, sides, q: None })
    }

    /// The same from the normal equations in double precision, for a tall `a` of single precision. They square the
    /// condition number, so this gives `None` unless that leaves the error below a rounding of the result.
    fn by_cholesky(a: &Tensor, b: &Tensor, matrices: &Matrices, relative: f64) -> Result<Option<Reduced>> {
        let (a, cols) = (a.to_dtype(matrices.dtype)?, matrices.cols as i64);
        let (adjoint, gram) = (a.adjoint()?, a.new_zeros(&matrices.shape(&[matrices.cols; 2]))?);
        // In bands, which skip most of the lower triangle.
        let band = (cols / 8).max(LEAST_NORMAL_COLUMNS as i64);
        for start in (0..cols).step_by(band as usize) {
            let len = band.min(cols - start);
            let product = adjoint.narrow(-2, 0, start + len)?.matmul(&a.narrow(-1, start, len)?)?;
            gram.narrow(-2, 0, start + len)?.narrow(-1, start, len)?.copy_from(&product)?;
        }
        let [r, info] = gram.cholesky_ex(true, false)?;
        if info.ne(0)?.may_hold()? {
            return Ok(None);
        }
        let sides = r.adjoint()?.substituted(&adjoint.matmul(&b.to_dtype(matrices.dtype)?)?, Triangle::LOWER)?;
        let reduced = Reduced { r, sides, q: None };
        Ok(reduced.is_regular(relative.max(0.5 / MOST_NORMAL_CONDITION))?.then_some(reduced))
    }

    /// The same from an explicit Q, which has a gradient and serves any batch.
    fn with_q(a: &Tensor, b: &Tensor) -> Result<Reduced> {
        let matrices = Matrices::of(a)?;
        if matrices.rows < matrices.cols {
            let [q, r] = a.adjoint()?.qr(QrMode::Reduced)?;
            return Ok(Reduced { r, sides: b.clone(), q: Some(Q::Matrix(q)) });
        }
        let [q, r] = a.qr(QrMode::Reduced)?;
        Ok(Reduced { r, sides: q.adjoint()?.matmul(b)?, q: None })
    }

    /// Whether the norms of R and its inverse show every singular value to be above `relative` times the largest.
    fn is_regular(&self, relative: f64) -> Result<bool> {
        let matrices = Matrices::of(&self.r)?;
        let inverse = if offers(Factor::InvertLower, &self.r)? {
            let transposed = matrices.allocate(matrices.rows, matrices.rows, matrices.dtype)?;
            factor(Factor::InvertLower, &[&transposed], &[(&self.r.mt()?.snapshot()?).into()])?;
            Tensor::from_snapshot(transposed)
        } else {
            self.r.substituted(&matrices.identity(matrices.rows)?, Triangle::UPPER)?
        };
        let [own, others] = [&self.r, &inverse].map(|matrix| matrix.vector_norm(2.0, &[-2, -1], false, None));
        Ok(!own?.mul(&others?)?.mul(relative)?.lt(0.5)?.logical_not()?.may_hold()?)
    }

    /// The singular values, if all are above `relative` times the largest, and clear of rounding errors.
    fn values_if_regular(&self, relative: f64) -> Result<Option<Tensor>> {
        let values = self.r.svdvals()?;
        let bound = values.slice(-1, None, Some(1), 1)?.mul(relative.max(1e-13))?;
        Ok((!values.le(&bound)?.may_hold()?).then_some(values))
    }

    /// The solution of least norm for a matrix of full rank.
    fn solution(&self) -> Result<Tensor> {
        let Some(q) = &self.q else { return self.r.substituted(&self.sides, Triangle::UPPER) };
        let reduced = self.r.adjoint()?.substituted(&self.sides, Triangle::LOWER)?;
        match q {
            Q::Matrix(q) => q.matmul(&reduced),
            Q::Reflectors(packed, taus) => {
                let missing = packed.size(-2)? - reduced.size(-2)?;
                packed.reflect(taus, &reduced.extended(-2, 0, missing as i64, "constant")?, true, false)
            }
        }
    }
}

impl Tensor {
    /// With `hermitian`, from the lower triangle.
    pub fn matrix_rank(&self, tolerance: Tolerance, hermitian: bool) -> Result<Tensor> {
        let values = if hermitian { self.detach().eigvalsh(false)? } else { self.detach().svdvals()? };
        tolerance.keeps(&values, &Matrices::of(self)?)?.count_nonzero(&[-1], false)
    }

    pub fn pinv(&self, tolerance: Tolerance, hermitian: bool) -> Result<Tensor> {
        Factored::new(self, tolerance, hermitian)?.pseudo_inverse(self)
    }

    /// Least squares in double precision, if the rank is certainly full; with the singular values if wanted.
    fn solve_if_regular(&self, b: &Tensor, relative: f64, with_values: bool) -> Result<Option<[Tensor; 2]>> {
        let (matrices, dtype) = (Matrices::of(self)?.upcast(), self.dtype());
        let is_normal =
            !with_values && dtype != matrices.dtype && (LEAST_NORMAL_COLUMNS..matrices.rows).contains(&matrices.cols);
        if is_normal && let Some(reduced) = Reduced::by_cholesky(self, b, &matrices, relative)? {
            return Ok(Some([reduced.solution()?.to_dtype(dtype)?, unwanted(&self.real()?)?]));
        }
        let reduced = Reduced::new(self, b, &matrices)?;
        let values = match with_values {
            true => reduced.values_if_regular(relative)?,
            false => reduced.is_regular(relative)?.then(|| unwanted(&self.real()?)).transpose()?,
        };
        let results = |values: Tensor| Ok([reduced.solution()?.to_dtype(dtype)?, values.to_dtype(dtype.real())?]);
        values.map(results).transpose()
    }

    /// The solution of least norm, the squared residuals, the rank and the singular values. What the driver does not
    /// report is empty.
    pub fn lstsq(&self, b: &Tensor, rcond: Option<f64>, driver: Driver) -> Result<[Tensor; 4]> {
        let matrices = Matrices::of(self)?;
        let Matrices { rows, cols, .. } = matrices;
        self.check_same_dtype(b)?;
        self.device().check_same(b.device())?;
        let has_vectors = b.ndim() + 1 == self.ndim();
        let right = if has_vectors { b.unsqueeze(-1)? } else { b.clone() };
        let fits = right.ndim() == self.ndim() && right.size(-2)? == rows;
        ensure!(
            fits,
            Runtime,
            "expected vectors or matrices that match shape {:?}, got shape {:?}",
            self.sizes(),
            b.sizes()
        );
        let batch = broadcast_shapes([&matrices.batch, &Matrices::of(&right)?.batch])?;

        let relative = match rcond {
            None => matrices.default_tolerance(),
            Some(rcond) if rcond >= 0.0 => rcond,
            // As in LAPACK, a negative one stands for the unit roundoff.
            Some(_) => matrices.epsilon() / 2.0,
        };
        let is_plain = matrices.batch == batch && !is_recorded(&[self.into(), b.into()]);
        let (mut rank, mut values) = (Tensor::positions(0, self)?, unwanted(&self.real()?)?);
        let mut residuals = values.copied()?;
        let solution = if driver == Driver::Gels {
            let reduced =
                if is_plain { Reduced::new(self, &right, &matrices)? } else { Reduced::with_q(self, &right)? };
            let zeros = reduced.r.main_diagonal()?.eq(0)?.any(&[-1], false)?;
            check_info(&zeros, |_| "expected a matrix of full rank for the driver gels, got a deficient one".into())?;
            reduced.solution()?
        } else if is_plain
            && let Some([solution, found]) = self.solve_if_regular(&right, relative, driver == Driver::Gelsd)?
        {
            (rank, values) = (rank.new_full(&batch, rows.min(cols).into())?, found);
            solution.by_columns()?
        } else {
            let factored = Factored::new(self, Tolerance { absolute: None, relative: Some(relative.into()) }, false)?;
            rank = factored.kept.count_nonzero(&[-1], false)?;
            if driver == Driver::Gelsd {
                values = factored.values.clone();
            }
            let solution = match is_recorded(&[self.into()]) {
                true => factored.pseudo_inverse(self)?.matmul(&right)?,
                false => factored.finish(&factored.u.adjoint()?.matmul(&right)?)?,
            };
            // By columns, as from QR, so that the strides do not depend on the values.
            if is_plain { solution.by_columns()? } else { solution }
        };
        if rows > cols && driver != Driver::Gelsy && (driver == Driver::Gels || rank.eq(cols)?.all_true()?) {
            residuals = self.matmul(&solution)?.sub(&right)?.abs()?.square()?.sum(&[-2], false, None)?;
        }
        Ok([if has_vectors { solution.squeeze(Some(&[-1]))? } else { solution }, residuals, rank, values])
    }
}
