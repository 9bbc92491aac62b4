//! Linear systems and inverses, and the Cholesky factorisation.

use super::{Matrices, check_info, factor, finished, offers, record_system};
use crate::backend::{Factor, Triangle};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::{Dims, broadcast_shapes};
use crate::record::{NOTHING, OUTPUT, input, is_recorded, record};
use crate::tensor::Tensor;
use crate::tensor::graph::Context;

/// Up to this side, `Factor::Solve` takes less time than any use of kept factors.
const TINY: usize = 4;

fn check_regular(info: &Tensor) -> Result<()> {
    check_info(info, |pivot| format!("expected an invertible matrix, got a singular one: pivot {pivot} is zero"))
}

/// The shapes of the systems `a x = b`, once their batches are broadcast.
pub(super) fn systems(a: &Tensor, b: &Tensor) -> Result<[Matrices; 2]> {
    let (left, right) = (Matrices::square(a)?, Matrices::of(b)?);
    a.check_same_dtype(b)?;
    ensure!(
        left.rows == right.rows,
        Runtime,
        "expected shapes that form a system, got {:?} and {:?}",
        a.sizes(),
        b.sizes()
    );
    let batch = broadcast_shapes([&left.batch, &right.batch])?;
    Ok([Matrices { batch: batch.clone(), ..left }, Matrices { batch, ..right }])
}

/// Turns `x a = b` into a system with `x` on the right, unless it is `left` already.
fn on_side(left: bool, tensor: &Tensor) -> Result<Tensor> {
    if left { Ok(tensor.clone()) } else { Matrices::of(tensor).and_then(|_| tensor.mt()) }
}

/// The gradient of a system's matrix, from that of its right side.
fn of_matrix(context: &Context, of_b: &Tensor) -> Result<Tensor> {
    of_b.neg()?.matmul(&context.output()?.adjoint()?)
}

impl Tensor {
    /// The solution of `self @ x = b` and its `info`, with no history.
    fn solved(&self, b: &Tensor) -> Result<[Tensor; 2]> {
        let [left, right] = systems(self, b)?;
        let own = Matrices::of(self)?;
        if own.batch != left.batch {
            let [lu, pivots, info] = self.detach().lu_factor()?;
            return Ok([lu.solve_factored(&pivots, &b.detach(), false)?, info]);
        }
        let (solution, info) = (right.allocate(right.rows, right.cols, right.dtype)?, left.statuses()?);
        factor(Factor::Solve, &[&solution, &info], &[(&self.snapshot()?).into(), (&b.snapshot()?).into()])?;
        Ok([Tensor::from_snapshot(solution), finished(info, 2, DType::I32)?])
    }

    /// Solves `self @ x = b`, or `x @ self = b` unless `left`. Also gives the position of each first zero pivot, or 0.
    pub fn solve_ex(&self, b: &Tensor, left: bool, check: bool) -> Result<[Tensor; 2]> {
        let [solution, info] = self.solve_on_side(b, left)?;
        if check {
            check_regular(&info)?;
        }
        Ok([solution, info])
    }

    fn solve_on_side(&self, b: &Tensor, left: bool) -> Result<[Tensor; 2]> {
        let matrices = Matrices::square(self)?;
        if b.ndim() == 1 || b.sizes() == matrices.shape(&[matrices.rows]) {
            ensure!(
                left,
                Runtime,
                "expected matrices on the right side with left=False, got vectors of shape {:?}",
                b.sizes()
            );
            let [solution, info] = self.solve_matrices(&b.unsqueeze(-1)?)?;
            return Ok([solution.squeeze(Some(&[-1]))?, info]);
        }
        let [solution, info] = on_side(left, self)?.solve_matrices(&on_side(left, b)?)?;
        Ok([on_side(left, &solution)?, info])
    }

    pub(super) fn solve_matrices(&self, b: &Tensor) -> Result<[Tensor; 2]> {
        let afresh =
            |context: &Context| context.input(0)?.adjoint()?.solve_matrices(context.grad()).map(|[of_b, _]| of_b);
        if !is_recorded(&[self.into(), b.into()]) || systems(self, b)?[0].rows <= TINY {
            let ([solution, info], reads) = (self.solved(b)?, [input(0) | OUTPUT, input(0)]);
            return Ok([record_system("solve", &[self.into(), b.into()], &reads, solution, afresh, of_matrix)?, info]);
        }
        let [lu, pivots, info] = self.detach().lu_factor()?;
        let solution = lu.solve_factored(&pivots, &b.detach(), false)?;
        let (inputs, all) = ([self.into(), b.into(), (&lu).into(), (&pivots).into()], input(0) | input(2) | input(3));
        // The factors have no history, so a higher derivative starts from the matrix.
        let of_b = move |context: &Context| match context.differentiable {
            true => afresh(context),
            false => context.input(2)?.solve_factored(&context.input(3)?, context.grad(), true),
        };
        Ok([record_system("solve", &inputs, &[all | OUTPUT, all, NOTHING, NOTHING], solution, of_b, of_matrix)?, info])
    }

    pub fn solve(&self, b: &Tensor, left: bool) -> Result<Tensor> {
        self.solve_ex(b, left, true).map(|[solution, _]| solution)
    }

    /// The inverse, and the position of each first zero pivot, or 0.
    pub fn inv_ex(&self, check: bool) -> Result<[Tensor; 2]> {
        let matrices = Matrices::square(self)?;
        let [inverse, info] = if matrices.rows > TINY && offers(Factor::Invert, self)? {
            let (inverse, info) =
                (matrices.allocate(matrices.rows, matrices.rows, matrices.dtype)?, matrices.statuses()?);
            factor(Factor::Invert, &[&inverse, &info], &[(&self.snapshot()?).into()])?;
            [Tensor::from_snapshot(inverse), finished(info, 2, DType::I32)?]
        } else {
            self.solved(&matrices.identity(matrices.rows)?.mt()?)?
        };
        if check {
            check_regular(&info)?;
        }
        let inverse = record("inv", &[self.into()], &[OUTPUT], inverse, |context, _| {
            let adjoint = context.output()?.adjoint()?;
            adjoint.matmul(context.grad())?.matmul(&adjoint)?.neg()
        })?;
        Ok([inverse, info])
    }

    pub fn inv(&self) -> Result<Tensor> {
        self.inv_ex(true).map(|[inverse, _]| inverse)
    }

    /// Solves `self @ x = b`, or `x @ self = b` unless `left`, reading one triangle of this matrix.
    pub fn solve_triangular(&self, b: &Tensor, upper: bool, left: bool, unit: bool) -> Result<Tensor> {
        let triangle = Triangle { upper: upper == left, unit };
        on_side(left, &on_side(left, self)?.substituted(&on_side(left, b)?, triangle)?)
    }

    pub(super) fn substituted(&self, b: &Tensor, triangle: Triangle) -> Result<Tensor> {
        let solution = systems(self, b)?[1].working_copy(b)?;
        factor(Factor::Triangular(triangle), &[&solution], &[(&self.snapshot()?).into()])?;
        let (inputs, reads) = ([self.into(), b.into()], [input(0) | OUTPUT, input(0)]);
        let of_b = move |context: &Context| {
            context.input(0)?.adjoint()?.substituted(context.grad(), Triangle { upper: !triangle.upper, ..triangle })
        };
        record_system(
            "solve_triangular",
            &inputs,
            &reads,
            Tensor::from_snapshot(solution),
            of_b,
            move |context, of_b| {
                let (whole, offset) = (of_matrix(context, of_b)?, i64::from(triangle.unit));
                if triangle.upper { whole.triu(offset) } else { whole.tril(-offset) }
            },
        )
    }

    /// The Cholesky factor, and for each matrix the order of the first minor that is not positive definite, or 0.
    pub fn cholesky_ex(&self, upper: bool, check: bool) -> Result<[Tensor; 2]> {
        let matrices = Matrices::square(self)?;
        let source = if upper { self.adjoint()? } else { self.clone() };
        let (lower, info) = (matrices.working_copy(&source)?, matrices.statuses()?);
        factor(Factor::Cholesky, &[&lower, &info], &[])?;
        let info = finished(info, 2, DType::I32)?;
        if check {
            check_info(&info, |order| {
                format!("expected a positive-definite matrix, got one whose leading minor of order {order} is not")
            })?;
        }
        let lower = record("cholesky", &[self.into()], &[OUTPUT], Tensor::from_snapshot(lower), |context, _| {
            let lower = context.output()?;
            let inner = lower.adjoint()?.matmul(context.grad())?.tril(0)?;
            let inner = inner.add(&inner.tril(-1)?.adjoint()?)?.mul(0.5)?;
            lower.solve_triangular(&lower.adjoint()?.substituted(&inner, Triangle::UPPER)?, false, false, false)
        })?;
        Ok([if upper { lower.adjoint()?.resolve_conj()? } else { lower }, info])
    }

    /// Solves `a @ x = b`, where this is the Cholesky factor of `a`.
    pub fn cholesky_solve(&self, b: &Tensor, upper: bool) -> Result<Tensor> {
        Matrices::square(self)?;
        let lower = if upper { self.adjoint()? } else { self.clone() };
        let plain = lower.detach();
        let solution =
            plain.adjoint()?.substituted(&plain.substituted(&b.detach(), Triangle::LOWER)?, Triangle::UPPER)?;
        // As in PyTorch, the gradient is that of solving with `lower @ lower^H`, and so fills both triangles.
        let (inputs, reads) = ([(&lower).into(), b.into()], [input(0) | OUTPUT, input(0)]);
        let of_b = |context: &Context| context.input(0)?.cholesky_solve(context.grad(), false);
        record_system("cholesky_solve", &inputs, &reads, solution, of_b, |context, of_b| {
            let outer = of_matrix(context, of_b)?;
            outer.add(&outer.adjoint()?)?.matmul(&context.input(0)?)
        })
    }

    /// The inverse of the matrix whose Cholesky factor this is.
    pub fn cholesky_inverse(&self, upper: bool) -> Result<Tensor> {
        let matrices = Matrices::square(self)?;
        let zeros = self.main_diagonal()?.eq(0)?.any(&[-1], false)?;
        check_info(&zeros, |_| "expected an invertible factor, got a zero on its diagonal".into())?;
        if !offers(Factor::CholeskyInverse, self)? {
            return self.cholesky_solve(&matrices.identity(matrices.rows)?, upper);
        }
        let lower = if upper { self.adjoint()? } else { self.clone() };
        let inverse = matrices.allocate(matrices.rows, matrices.rows, matrices.dtype)?;
        factor(Factor::CholeskyInverse, &[&inverse], &[(&lower.snapshot()?).into()])?;
        let (inputs, inverse) = ([(&lower).into()], Tensor::from_snapshot(inverse));
        record("cholesky_inverse", &inputs, &[input(0) | OUTPUT], inverse, |context, _| {
            let (grad, inverse) = (context.grad(), context.output()?);
            inverse.matmul(&grad.add(&grad.adjoint()?)?.neg()?.matmul(&inverse.matmul(&context.input(0)?)?)?)
        })
    }

    /// The inverse under a contraction over the first `count` dimensions.
    pub fn tensorinv(&self, count: i64) -> Result<Tensor> {
        ensure!(count > 0, Runtime, "expected ind above zero, got {count}");
        let sizes = self.sizes();
        let (first, rest) = sizes.split_at(sizes.len().min(count as usize));
        let [rows, cols] = [first, rest].map(|sizes| sizes.iter().product::<usize>());
        ensure!(rows == cols, Runtime, "expected as many elements in {first:?} as in {rest:?}, got {rows} and {cols}");
        self.reshaped(&[rows, cols])?.inv()?.reshaped(&[rest, first].concat())
    }

    /// The `x` whose contraction with the last dimensions of this tensor, once `dims` are moved there, is `b`.
    pub fn tensorsolve(&self, b: &Tensor, dims: &[i64]) -> Result<Tensor> {
        let moved = self.movedim(dims, &(-(dims.len() as i64)..0).collect::<Dims<i64>>())?;
        let sizes = moved.sizes();
        let (first, rest) = sizes.split_at(sizes.len().min(b.ndim()));
        let [rows, cols] = [first, rest].map(|sizes| sizes.iter().product::<usize>());
        let fits = rows == cols && rows == b.numel();
        ensure!(
            fits,
            Runtime,
            "expected a square system for a right side of shape {:?}, got shape {sizes:?}",
            b.sizes()
        );
        moved.reshaped(&[rows, cols])?.solve(&b.flat()?, true)?.reshaped(rest)
    }
}
