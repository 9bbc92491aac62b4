//! The QR factorisation.

use rtensor_cuda::{Address, Gpu, Stack};

use super::super::matrices::{precision, shape};
use super::stack::{Form, Scales, allocate, assign, corner, count, impose, impose_on_columns};
use super::stack::{is_worth_batching, kernel, launch, stacks};
use crate::error::Result;
use crate::strided::Snapshot;

/// The reflectors that have made the first columns of `a` triangular, stored below its diagonal as LAPACK stores them.
pub struct Reflectors<'a> {
    gpu: &'a Gpu,
    a: &'a Snapshot,
    taus: Snapshot,
    together: bool,
}

impl<'a> Reflectors<'a> {
    /// Factors the first `steps` columns, and multiplies the rest by the adjoint of Q.
    pub fn new(gpu: &'a Gpu, a: &'a Snapshot, steps: usize) -> Result<Reflectors<'a>> {
        let ([rows, columns], precision) = (shape(a), precision(a.dtype()));
        assert!((1..=rows.min(columns)).contains(&steps));
        let (taus, together) = (allocate(a, [steps, 1], a.dtype())?, is_worth_batching(count(a), shape(a)));
        let [whole, of_taus] = stacks(gpu, [a, &taus])?;
        let first = Stack { columns: of_taus.rows, ..whole };
        let address = whole.address + (rows * steps * a.dtype().size()) as Address;
        let operands = [Stack { address, columns: whole.columns - first.columns, ..whole }, first, of_taus];
        // SAFETY: the stacks are the two parts of a snapshots, and a tau for each column of the first.
        unsafe {
            if together {
                gpu.qr_together(precision, [first, of_taus])?;
                launch(gpu, &kernel("Reflect", [1], a.dtype()), columns - steps, &operands)?;
            } else {
                gpu.qr(precision, [first, of_taus])?;
                if columns > steps {
                    gpu.undo_q(precision, operands)?;
                }
            }
        }
        Ok(Reflectors { gpu, a, taus, together })
    }

    /// Multiplies `c` by Q, in a kernel that suits many small matrices.
    pub fn apply(&self, c: &Snapshot) -> Result<()> {
        assert!(shape(c)[0] == shape(self.a)[0] && c.dtype() == self.a.dtype());
        let operands = stacks(self.gpu, [c, self.a, &self.taus])?;
        // SAFETY: the operands are snapshots, and `c` is as tall as the reflectors.
        unsafe { launch(self.gpu, &kernel("Reflect", [0], c.dtype()), shape(c)[1], &operands) }
    }

    /// Turns the leading columns of the identity into those of Q.
    fn form(&self, q: &Snapshot) -> Result<()> {
        if self.together {
            return self.apply(q);
        }
        let used = [shape(q)[0], shape(&self.taus)[0]];
        assign(self.gpu, &corner(q, used)?, &corner(self.a, used)?)?;
        // SAFETY: the operands are snapshots, and `q` has a column for each reflector.
        Ok(unsafe { self.gpu.form_q(precision(q.dtype()), stacks(self.gpu, [q, &self.taus])?) }?)
    }
}

pub fn qr(gpu: &Gpu, a: &Snapshot, q: &Snapshot, steps: usize) -> Result<()> {
    impose(gpu, Form::Identity, q)?;
    if a.numel() == 0 || steps == 0 {
        return Ok(());
    }
    let scales = Scales::of(gpu, a, shape(a)[1])?;
    scales.apply(gpu, "is_finite(y) ? x / y : x", a)?;
    let reflectors = Reflectors::new(gpu, a, steps)?;
    if q.numel() > 0 {
        reflectors.form(q)?;
    }
    impose_on_columns(gpu, Form::Upper, a, steps)?;
    scales.apply(gpu, "is_finite(y) ? x * y : x", a)
}
