//! Linear algebra on batches of matrices, which are the last two dimensions.

mod determinant;
mod eigen;
mod ldl;
mod least_squares;
mod lu;
pub(crate) mod matrix_function;
mod norm;
mod products;
mod qr;
mod solve;
mod svd;

pub use least_squares::{Driver, Tolerance};
pub use norm::MatrixOrder;
pub use products::{block_diag, multi_dot};
pub use qr::QrMode;

use crate::backend::{Call, Factor, Primitive, Source, submit, supports};
use crate::dtype::{DType, Element};
use crate::error::{Error, Result};
use crate::geometry::{Dims, Geometry};
use crate::record::{Reads, Recording, is_recorded};
use crate::strided::Snapshot;
use crate::tensor::graph::{Context, Formula, Gradients, Rule};
use crate::tensor::{Operand, Tensor};

/// The shape and dtype of a batch of matrices.
#[derive(Clone)]
struct Matrices {
    batch: Dims,
    rows: usize,
    cols: usize,
    dtype: DType,
    device: crate::Device,
}

impl Matrices {
    fn of(tensor: &Tensor) -> Result<Matrices> {
        let (sizes, dtype) = (tensor.sizes(), tensor.dtype());
        let &[ref batch @ .., rows, cols] = &sizes[..] else {
            bail!(Runtime, "expected a matrix or a batch of matrices, got shape {sizes:?}")
        };
        let is_supported = dtype.is_inexact() && dtype == dtype.computed();
        ensure!(is_supported, Runtime, "expected float32, float64, complex64 or complex128, got {dtype}");
        ensure!(
            rows.max(cols) <= i32::MAX as usize,
            Runtime,
            "expected fewer than 2^31 rows and columns, got {sizes:?}"
        );
        Ok(Matrices { batch: Dims::from_slice(batch), rows, cols, dtype, device: tensor.device() })
    }

    fn square(tensor: &Tensor) -> Result<Matrices> {
        let matrices = Matrices::of(tensor)?;
        ensure!(matrices.rows == matrices.cols, Runtime, "expected square matrices, got shape {:?}", tensor.sizes());
        Ok(matrices)
    }

    /// The iterative factorisations work in double precision.
    fn upcast(&self) -> Matrices {
        Matrices { dtype: self.dtype.widest(), ..self.clone() }
    }

    fn shape(&self, last: &[usize]) -> Dims {
        self.batch.iter().chain(last).copied().collect()
    }

    /// Uninitialised column-major matrices for each position in the batch.
    fn allocate(&self, rows: usize, cols: usize, dtype: DType) -> Result<Snapshot> {
        let ndim = self.batch.len();
        let order = [ndim, ndim + 1].into_iter().chain((0..ndim).rev());
        Snapshot::allocate(Geometry::packed(&self.shape(&[rows, cols]), order)?, dtype, self.device)
    }

    fn statuses(&self) -> Result<Snapshot> {
        self.allocate(1, 1, DType::I32)
    }

    /// A column-major copy of `tensor`, broadcast to these matrices, for a factorisation to overwrite.
    fn working_copy(&self, tensor: &Tensor) -> Result<Snapshot> {
        let (copy, (values, conj)) = (self.allocate(self.rows, self.cols, self.dtype)?, tensor.raw_snapshot()?);
        copy.receive(&values, conj, false)?;
        Ok(copy)
    }

    fn identity(&self, size: usize) -> Result<Tensor> {
        Tensor::eye(
            size,
            size,
            super::Options { dtype: Some(self.dtype), device: Some(self.device), ..Default::default() },
        )
    }
}

fn factor(factor: Factor, writes: &[&Snapshot], reads: &[Source]) -> Result<()> {
    // A batch of empty matrices takes no memory, so it may be too long to visit.
    if writes.iter().any(|operand| operand.numel() > 0) {
        submit(Call::new(Primitive::Factor(factor), writes, reads))?;
    }
    Ok(())
}

/// Whether the device of `operand` has an optional kind of factorisation.
fn offers(factor: Factor, operand: &Tensor) -> Result<bool> {
    supports(&Call::new(Primitive::Factor(factor), &[], &[(&operand.raw_snapshot()?.0).into()]))
}

/// The gradients of a system: that of its right side, the second input, and from it that of its matrix, the first.
struct OfSystem<B, A>(B, A);

impl<B, A> Formula for OfSystem<B, A>
where
    B: Fn(&Context) -> Result<Tensor> + Send + Sync + 'static,
    A: Fn(&Context, &Tensor) -> Result<Tensor> + Send + Sync + 'static,
{
    fn backward(&self, context: &Context) -> Result<Gradients> {
        let (of_b, needed) = (self.0(context)?, context.needed());
        let of_a = needed[0].then(|| self.1(context, &of_b)).transpose()?;
        Ok([of_a, needed[1].then_some(of_b)].into_iter().chain(needed[2..].iter().map(|_| None)).collect())
    }
}

/// `record` for the solution of a system, whose two gradients share their work.
fn record_system(
    name: &'static str,
    inputs: &[Operand],
    reads: &[Reads],
    solution: Tensor,
    of_b: impl Fn(&Context) -> Result<Tensor> + Send + Sync + 'static,
    of_a: impl Fn(&Context, &Tensor) -> Result<Tensor> + Send + Sync + 'static,
) -> Result<Tensor> {
    if is_recorded(inputs) {
        let rule = Rule::Formula(Box::new(OfSystem(of_b, of_a)));
        Recording::new(name, inputs, reads, None)?.finish(std::slice::from_ref(&solution), rule)?;
    }
    Ok(solution)
}

/// A result in `dtype`, without the last `dropped` dimensions, which have size 1.
fn finished(result: Snapshot, dropped: usize, dtype: DType) -> Result<Tensor> {
    let kept = result.view(|geometry| {
        geometry.pick(0..geometry.ndim() - dropped);
        Ok(())
    })?;
    drop(result);
    kept.converted(dtype).map(Tensor::from_snapshot)
}

/// What a result that was not asked for holds.
fn unwanted(like: &Tensor) -> Result<Tensor> {
    like.new_zeros(&[0])
}

/// Raises for the first matrix whose `info` is not zero. `problem` says what was expected and found.
fn check_info(info: &Tensor, problem: impl FnOnce(i64) -> String) -> Result<()> {
    let info = &info.across_batch()?;
    let is_clear = info.numel() == 1 && info.known_item()?.is_none_or(|status| !status.is_nonzero());
    if is_clear || !super::host::is_violated(&info.eq(0)?)? {
        return Ok(());
    }
    let (position, status) =
        info.scalars()?.map(i64::from_scalar).enumerate().find(|(_, status)| *status != 0).unwrap_or_default();
    let place = if info.ndim() == 0 { String::new() } else { format!(" (batch element {position})") };
    Err(Error::new(crate::ErrorKind::LinAlg, format_args!("{}{place}", problem(status))))
}

/// The gradient of a factorisation that has none in PyTorch either.
fn no_derivative(of: &str) -> Result<Tensor> {
    bail!(NotImplemented, "expected an operation with a derivative, got {of}")
}

fn check_converged(info: Snapshot) -> Result<()> {
    check_info(&finished(info, 2, DType::I32)?, |_| {
        "expected a finite matrix, got one with NaN or infinity, or on which the algorithm failed to converge".into()
    })
}

impl Tensor {
    fn main_diagonal(&self) -> Result<Tensor> {
        self.diagonal(0, -2, -1)
    }

    /// Scales each column by its element of `factors`.
    fn times_columns(&self, factors: &Tensor) -> Result<Tensor> {
        self.mul(&factors.unsqueeze(-2)?)
    }

    /// For each pair of these values, the column's less the row's, and 1 on the diagonal.
    fn gaps(&self) -> Result<Tensor> {
        let gaps = self.unsqueeze(-2)?.sub(&self.unsqueeze(-1)?)?;
        gaps.main_diagonal()?.fill(1)?;
        Ok(gaps)
    }

    /// A copy with `values`, or else zeros, on the diagonal.
    fn with_diagonal(&self, values: Option<&Tensor>) -> Result<Tensor> {
        let result = self.copied()?;
        result.main_diagonal()?.copy_from(values.map_or(0.into(), Operand::from))?;
        Ok(result)
    }

    /// These matrices with contiguous columns, as the kernels give theirs.
    fn by_columns(&self) -> Result<Tensor> {
        self.mt()?.contiguous()?.mt()
    }

    /// `self - self^H`.
    fn skew(&self) -> Result<Tensor> {
        self.sub(&self.adjoint()?)
    }
}

/// The gradient of an output, with zeros in place of none.
fn or_zeros((output, grad): &(Tensor, Option<Tensor>)) -> Result<Tensor> {
    grad.clone().map_or_else(|| output.zero_gradient(), Ok)
}
