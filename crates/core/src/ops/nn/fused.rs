//! What the layers share that run as one kernel each way.

use crate::backend::{Call, Primitive, supports};
use crate::dtype::DType;
use crate::error::Result;
use crate::record::{Recording, is_recorded, with_grad};
use crate::strided::Snapshot;
use crate::tensor::graph::{Context, Formula, Gradients, Rule};
use crate::tensor::{Operand, Tensor};

impl Tensor {
    /// A contiguous snapshot in `dtype`, which is a copy only if it must be.
    pub(crate) fn packed_in(&self, dtype: DType) -> Result<Snapshot> {
        self.snapshot()?.packed_in(dtype)
    }

    /// Whether its device has an optional primitive for it, of those that judge by one operand.
    pub(crate) fn suits(&self, op: Primitive) -> Result<bool> {
        supports(&Call::new(op, &[], &[(&self.raw_snapshot()?.0).into()]))
    }
}

/// The gradients of the first saved tensors, from all of them.
type Backward = Box<dyn Fn(&[Tensor], &Context) -> Result<Gradients> + Send + Sync>;
/// The outputs, from the saved tensors.
type Composite = Box<dyn Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send + Sync>;

struct Fused {
    backward: Backward,
    composite: Composite,
}

/// Gives a kernel's outputs their history, and saves the inputs and what else it left for `backward`. That has no
/// derivative itself, so a pass that is recorded or batched runs the composite and differentiates that instead.
pub(super) fn record_fused(
    name: &'static str,
    saved: &[Operand],
    outputs: &[Tensor],
    backward: impl Fn(&[Tensor], &Context) -> Result<Gradients> + Send + Sync + 'static,
    composite: impl Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send + Sync + 'static,
) -> Result<()> {
    if !is_recorded(saved) {
        return Ok(());
    }
    let rule = Fused { backward: Box::new(backward), composite: Box::new(composite) };
    let reads = vec![(1 << saved.len()) - 1; saved.len()];
    Recording::new(name, saved, &reads, None)?.finish(outputs, Rule::Formula(Box::new(rule)))
}

impl Formula for Fused {
    fn backward(&self, context: &Context) -> Result<Gradients> {
        let needed = context.needed();
        let mut saved = (0..needed.len()).map(|at| context.input(at)).collect::<Result<Vec<_>>>()?;
        if !context.differentiable {
            return (self.backward)(&saved, context);
        }
        // Each gets a node of its own, so that the inner pass stops there even if one tensor was given twice.
        let mut variables = Vec::new();
        for (input, _) in saved.iter_mut().zip(needed).filter(|(_, needed)| **needed) {
            *input = with_grad(true, || input.variable())?;
            variables.push(input.clone());
        }
        let roots = with_grad(true, || (self.composite)(&saved))?.into_iter().zip(context.grads().iter().cloned());
        let roots: Vec<_> = roots.filter(|(output, grad)| grad.is_some() && output.requires_grad()).collect();
        let mut found = (context.differentiate)(&roots, &variables)?.into_iter();
        Ok(needed.iter().map(|&needed| if needed { found.next().flatten() } else { None }).collect())
    }
}
