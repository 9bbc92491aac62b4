//! Determinants, from the diagonal of the LU factorisation.

use super::{Matrices, or_zeros};
use crate::dtype::{C128, Element};
use crate::error::Result;
use crate::record::{OUTPUT, Recording, input, is_recorded, per_input, record};
use crate::tensor::Tensor;

impl Tensor {
    /// The pivots of these packed factors, each negated if it took a swap, so that their product is the determinant.
    fn signed_pivots(&self, swaps: &Tensor) -> Result<Tensor> {
        let (diagonal, places) = (self.main_diagonal()?, Tensor::positions(swaps.size(-1)?, self)?.add(1)?);
        swaps.eq(&places)?.where_(&diagonal, &diagonal.neg()?)
    }

    /// The determinant, with the packed factors and the row swaps that it came from.
    pub fn det_and_factors(&self) -> Result<[Tensor; 3]> {
        Matrices::square(self)?;
        let [packed, swaps, _] = self.detach().lu_factor()?;
        let det = packed.signed_pivots(&swaps)?.prod(&[-1], false, None)?;
        let det = record("det", &[self.into()], &[input(0) | OUTPUT], det, |context, _| {
            context.input(0)?.det_backward(context.grad(), &context.output()?)
        })?;
        Ok([det, packed, swaps])
    }

    pub fn det(&self) -> Result<Tensor> {
        self.det_and_factors().map(|[det, ..]| det)
    }

    /// The gradient of this matrix, from the gradient `grad` of its determinant `det`.
    pub fn det_backward(&self, grad: &Tensor, det: &Tensor) -> Result<Tensor> {
        let matrices = Matrices::square(self)?;
        for tensor in [grad, det] {
            ensure!(
                tensor.sizes() == matrices.batch,
                Runtime,
                "expected shape {:?}, got {:?}",
                matrices.batch,
                tensor.sizes()
            );
        }
        let per_matrix = |values: Tensor| values.unsqueeze(-1)?.unsqueeze(-1);
        let by_inverse = |a: &Tensor| a.inv_ex(false)?[0].adjoint()?.mul(&per_matrix(grad.mul_conj(det)?)?);
        let is_extreme = det.eq(0)?.logical_or(&det.isinf()?)?;
        if !is_extreme.may_hold()? {
            return by_inverse(self);
        }
        if matrices.dtype != matrices.dtype.widest() {
            // A determinant that is only out of single precision's range still scales the inverse.
            let [packed, swaps, _] = self.lu_factor()?;
            let wide = packed.signed_pivots(&swaps)?.prod(&[-1], false, Some(matrices.dtype.widest()))?;
            let [inverse, _] = self.inv_ex(false)?;
            let is_finite = inverse.isfinite()?.all(&[-2, -1], false)?.logical_and(&wide.isfinite()?)?;
            if !is_finite.logical_and(&wide.ne(0)?)?.logical_not()?.may_hold()? {
                return inverse.adjoint()?.mul(&per_matrix(grad.mul_conj(&wide)?)?)?.to_dtype(matrices.dtype);
            }
        }
        let needs_svd = per_matrix(is_extreme.logical_and(&self.isfinite()?.all(&[-2, -1], false)?)?)?;
        // Each formula gets this in place of the other's matrices: it is regular, and has distinct singular values.
        let harmless = matrices.identity(matrices.rows)?.mul(&Tensor::positions(matrices.rows, self)?.add(1)?)?;
        // In the cofactors, each singular value gives way to the product of the others.
        let [u, values, vh] = needs_svd.where_(self, &harmless)?.svd(false)?;
        let factors = per_matrix(grad.mul_conj(&u.det()?.mul(&vh.det()?)?)?)?;
        let by_svd = u.times_columns(&values.product_beside()?)?.matmul(&vh)?.mul(&factors)?;
        needs_svd.where_(&by_svd, &by_inverse(&needs_svd.where_(&harmless, self)?)?)
    }

    /// The sign or phase of the determinant, and the logarithm of its magnitude.
    pub fn slogdet(&self) -> Result<[Tensor; 2]> {
        Matrices::square(self)?;
        let [packed, swaps, _] = self.detach().lu_factor()?;
        let pivots = packed.signed_pivots(&swaps)?;
        // Adding zero turns the sign -0 of a singular matrix into 0.
        let results = [pivots.sgn()?.prod(&[-1], false, None)?.add(0)?, pivots.abs()?.log()?.sum(&[-1], false, None)?];
        if is_recorded(&[self.into()]) {
            let rule = per_input(|context, _| {
                let ([(sign, of_sign), magnitude], a) = (context.outputs()?, context.input(0)?);
                let mut of_logarithm = or_zeros(&magnitude)?;
                if let Some(of_sign) = of_sign.filter(|_| a.dtype().is_complex()) {
                    of_logarithm = of_sign.mul_conj(&sign)?.imag()?.mul(C128::I.to_scalar())?.add(&of_logarithm)?;
                }
                a.inv_ex(false)?[0].adjoint()?.mul(&of_logarithm.unsqueeze(-1)?.unsqueeze(-1)?)
            });
            Recording::new("slogdet", &[self.into()], &[input(0) | OUTPUT], None)?.finish(&results, rule)?;
        }
        Ok(results)
    }

    /// NaN for a negative determinant.
    pub fn logdet(&self) -> Result<Tensor> {
        let [sign, magnitude] = self.slogdet()?;
        magnitude.add(&if self.dtype().is_complex() { sign } else { sign.detach() }.log()?)
    }
}
