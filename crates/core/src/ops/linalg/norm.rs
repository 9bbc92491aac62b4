//! Matrix norms and condition numbers.

use super::Matrices;
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::DimSet;
use crate::ops::reduce::ReducedDims;
use crate::tensor::Tensor;

#[derive(Clone, Copy, PartialEq)]
pub enum MatrixOrder {
    Frobenius,
    Nuclear,
    /// 1, 2 or infinity; or their negatives, which take the least where those take the greatest.
    Number(f64),
}

impl std::str::FromStr for MatrixOrder {
    type Err = crate::Error;

    fn from_str(name: &str) -> Result<MatrixOrder> {
        match name {
            "fro" => Ok(MatrixOrder::Frobenius),
            "nuc" => Ok(MatrixOrder::Nuclear),
            _ => bail!(Runtime, "expected a number, \"fro\" or \"nuc\" as the order, got {name:?}"),
        }
    }
}

impl MatrixOrder {
    fn check(self) -> Result<()> {
        let MatrixOrder::Number(order) = self else { return Ok(()) };
        let is_known = [1.0, 2.0, f64::INFINITY].contains(&order.abs());
        ensure!(is_known, Runtime, "expected a matrix norm of order 1, 2, inf or their negatives, got {order}");
        Ok(())
    }
}

impl Tensor {
    pub fn matrix_norm(&self, order: MatrixOrder, dims: &[i64], keepdim: bool, dtype: Option<DType>) -> Result<Tensor> {
        ensure!(self.ndim() >= 2, Runtime, "expected a matrix or a batch of matrices, got shape {:?}", self.sizes());
        ensure!(dims.len() == 2, Runtime, "expected two dimensions for a matrix norm, got {dims:?}");
        DimSet::new(dims, self.ndim())?;
        order.check()?;
        let matrices = self.upcast_for_norm(dtype)?.movedim(dims, &[-2, -1])?;
        let norms = match order {
            MatrixOrder::Frobenius => return self.vector_norm(2.0, dims, keepdim, dtype),
            MatrixOrder::Nuclear => matrices.svdvals()?.sum(&[-1], false, None)?,
            MatrixOrder::Number(order) => {
                let sizes = match order.abs() {
                    2.0 => matrices.svdvals()?,
                    other => matrices.vector_norm(1.0, &[if other == 1.0 { -2 } else { -1 }], false, None)?,
                };
                match sizes.size(-1)? == 0 && order > 0.0 {
                    true => sizes.sum(&[-1], false, None)?,
                    false => sizes.dominant(order, &[-1], false)?,
                }
            }
        };
        norms.reshaped(&ReducedDims::new(dims, keepdim, self.ndim())?.shape(&self.sizes()))
    }

    /// A vector norm over one dimension, and a matrix norm over two. With neither order nor `dims`, the length.
    pub fn norm(
        &self,
        order: Option<MatrixOrder>,
        dims: Option<&[i64]>,
        keepdim: bool,
        dtype: Option<DType>,
    ) -> Result<Tensor> {
        let count = dims.map_or(self.ndim(), <[i64]>::len);
        let is_defined = (1..=2).contains(&count) || order.is_none() && dims.is_none();
        ensure!(is_defined, Runtime, "expected one or two dimensions to take the norm over, got {count}");
        match order {
            None => self.vector_norm(2.0, dims.unwrap_or(&[]), keepdim, dtype),
            Some(MatrixOrder::Number(order)) if count == 1 => {
                self.vector_norm(order, dims.unwrap_or(&[]), keepdim, dtype)
            }
            Some(order) => self.matrix_norm(order, dims.unwrap_or(&[0, 1]), keepdim, dtype),
        }
    }

    /// The norm of each matrix times that of its inverse, which is infinite for a singular one.
    pub fn cond(&self, order: MatrixOrder) -> Result<Tensor> {
        let matrices = Matrices::of(self)?;
        order.check()?;
        let is_spectral = matches!(order, MatrixOrder::Number(2.0 | -2.0));
        if !is_spectral {
            Matrices::square(self)?;
        }
        if self.numel() == 0 {
            return self.real()?.new_zeros(&matrices.batch);
        } else if is_spectral {
            let values = self.svdvals()?;
            let (greatest, least) = (values.select(-1, 0)?, values.select(-1, -1)?);
            return if order == MatrixOrder::Number(2.0) { greatest.div(&least) } else { least.div(&greatest) };
        }
        let [inverse, info] = self.inv_ex(false)?;
        let is_singular = info.ne(0)?;
        let inverse = inverse.masked_fill(&is_singular.unsqueeze(-1)?.unsqueeze(-1)?, 0)?;
        let [own, others] = [self, &inverse].map(|matrix| matrix.matrix_norm(order, &[-2, -1], false, None));
        own?.mul(&others?)?.masked_fill(&is_singular, f64::INFINITY)
    }

    /// The norm of each slice along `dim`, with this tensor's rank; or for a `dim` of -1, that of the whole.
    pub fn slice_norms(&self, order: f64, dim: i64) -> Result<Tensor> {
        if dim == -1 {
            return self.vector_norm(order, &[], false, None);
        }
        let kept = crate::ops::shape::view::existing_dim(dim, self.ndim())? as i64;
        if self.ndim() == 1 && order != 0.0 && self.dtype().is_inexact() {
            return self.abs();
        }
        // The added dimension leaves a vector something to reduce.
        let others: Vec<i64> = (0..=self.ndim() as i64).filter(|&dim| dim != kept).collect();
        self.unsqueeze(-1)?.vector_norm(order, &others, true, None)?.squeeze(Some(&[-1]))
    }
}
