//! Builds the autograd graph as operators run. Every view and every write passes through here.

mod history;
pub mod journal;
mod links;
pub(crate) mod mode;
pub(crate) mod tangents;
mod views;
mod write;

use std::sync::Arc;

pub use mode::{is_grad_enabled, is_recording, unrecorded, with_grad};
use smallvec::smallvec;
pub use write::Out;

use crate::error::Result;
use crate::geometry::dims_of;
use crate::tensor::graph::{Context, Edge, Formula, Gradients, Input, Inputs, Node, Rule};
use crate::tensor::saved::{Saved, SavedHistory};
use crate::tensor::{Operand, Tensor};

/// The values that one input's gradient reads, as a union of [`input`]s and [`OUTPUT`].
pub type Reads = u32;
pub const NOTHING: Reads = 0;
pub const OUTPUT: Reads = 1 << 31;

pub const fn input(index: usize) -> Reads {
    1 << index
}

/// A formula that gives one input's gradient at a time, and is asked only for those that are needed.
struct PerInput<F>(F);

impl<F: Fn(&Context, usize) -> Result<Tensor> + Send + Sync + 'static> Formula for PerInput<F> {
    fn backward(&self, context: &Context) -> Result<Gradients> {
        context.each_needed(&self.0)
    }
}

pub fn per_input(gradient: impl Fn(&Context, usize) -> Result<Tensor> + Send + Sync + 'static) -> Rule {
    Rule::Formula(Box::new(PerInput(gradient)))
}

/// A formula of one output with a rule of its own for the tangent.
struct WithTangent<F, T>(PerInput<F>, T);

impl<F, T> Formula for WithTangent<F, T>
where
    PerInput<F>: Formula,
    F: 'static,
    T: Fn(&Context, &[Option<Tensor>]) -> Result<Tensor> + Send + Sync + 'static,
{
    fn backward(&self, context: &Context) -> Result<Gradients> {
        self.0.backward(context)
    }

    fn tangents(&self, context: &Context, given: &[Option<Tensor>]) -> Option<Result<Gradients>> {
        Some(self.1(context, given).map(|tangent| smallvec![Some(tangent)]))
    }
}

/// For an operator whose tangent is much cheaper than the transpose of its gradient, or is not that transpose.
pub fn with_tangent(
    gradient: impl Fn(&Context, usize) -> Result<Tensor> + Send + Sync + 'static,
    tangent: impl Fn(&Context, &[Option<Tensor>]) -> Result<Tensor> + Send + Sync + 'static,
) -> Rule {
    Rule::Formula(Box::new(WithTangent(PerInput(gradient), tangent)))
}

/// That of the first input, where no other can have one.
pub fn only_tangent(given: &[Option<Tensor>]) -> &Tensor {
    given[0].as_ref().expect("a tangent is asked for only if an input has one")
}

#[inline]
pub fn is_recorded(inputs: &[Operand]) -> bool {
    inputs.iter().any(|operand| operand.tensor().is_some_and(Tensor::is_tracked))
}

/// Gives `output` its history, if any input requires grad. `reads` says what each input's gradient needs saved.
///
/// A gradient may be returned broadcast, or in a wider dtype; the engine brings it to its input's.
#[inline]
pub fn record(
    name: &'static str,
    inputs: &[Operand],
    reads: &[Reads],
    output: Tensor,
    gradient: impl Fn(&Context, usize) -> Result<Tensor> + Send + Sync + 'static,
) -> Result<Tensor> {
    record_rule(name, inputs, reads, output, || per_input(gradient))
}

#[inline]
pub fn record_rule(
    name: &'static str,
    inputs: &[Operand],
    reads: &[Reads],
    output: Tensor,
    rule: impl FnOnce() -> Rule,
) -> Result<Tensor> {
    if is_recorded(inputs) && output.dtype().is_inexact() {
        Recording::new(name, inputs, reads, None)?.finish(std::slice::from_ref(&output), rule())?;
    }
    Ok(output)
}

/// [`record`] for several outputs, which are all saved. The gradient finds theirs in [`Context::grads`].
pub fn record_all<const N: usize>(
    name: &'static str,
    input: &Tensor,
    outputs: [Tensor; N],
    gradient: impl Fn(&Context) -> Result<Tensor> + Send + Sync + 'static,
) -> Result<[Tensor; N]> {
    if is_recorded(&[input.into()]) {
        Recording::new(name, &[input.into()], &[OUTPUT], None)?
            .finish(&outputs, per_input(move |context, _| gradient(context)))?;
    }
    Ok(outputs)
}

/// The inputs' side of a node, captured before a write can change them.
pub struct Recording {
    name: &'static str,
    inputs: Inputs,
    saved: Vec<Saved>,
    saves_output: bool,
}

impl Recording {
    /// Inputs that share memory with the tensor about to be `overwritten` are saved as copies.
    pub fn new(
        name: &'static str,
        operands: &[Operand],
        reads: &[Reads],
        overwritten: Option<&Tensor>,
    ) -> Result<Recording> {
        let inputs: Inputs = operands.iter().map(|operand| operand.tensor()?.as_input()).collect();
        let read = inputs.iter().zip(reads).filter(|(input, _)| input.is_some()).fold(0, |all, (_, reads)| all | reads);
        let mut saved = Vec::with_capacity(if read == NOTHING { 0 } else { operands.len() + 1 });
        for (index, operand) in operands.iter().enumerate().filter(|_| read != NOTHING) {
            saved.push(match *operand {
                Operand::Number(number) => Saved::Number(number),
                Operand::Tensor(_) if read & input(index) == 0 => Saved::Nothing,
                Operand::Tensor(tensor) => {
                    let history = inputs[index]
                        .as_ref()
                        .map_or(SavedHistory::Constant, |input| SavedHistory::Edge(input.edge.clone()));
                    match overwritten.is_some_and(|target| target.storage().id() == tensor.storage().id()) {
                        true => Saved::new(
                            &Tensor::from_snapshot(tensor.snapshot()?.duplicate(tensor.dtype(), false)?),
                            history,
                        ),
                        false => Saved::new(tensor, history),
                    }
                }
            });
        }
        Ok(Recording { name, inputs, saved, saves_output: read & OUTPUT != 0 })
    }

    fn into_node(mut self, outputs: &[Tensor], rule: Rule) -> Result<Option<Arc<Node>>> {
        if self.saves_output {
            self.saved
                .extend(outputs.iter().enumerate().map(|(i, output)| Saved::new(output, SavedHistory::OwnOutput(i))));
        }
        Node::new(self.name, self.inputs, outputs.len(), rule, self.saved).settle(outputs)
    }

    /// Attaches the node to fresh outputs.
    pub fn finish(self, outputs: &[Tensor], rule: Rule) -> Result<()> {
        let Some(node) = self.into_node(outputs, rule)? else { return Ok(()) };
        for (output, tensor) in outputs.iter().enumerate() {
            tensor.meta().edge = Some(Edge { node: node.clone(), output });
        }
        Ok(())
    }
}

impl Tensor {
    pub(crate) fn as_input(&self) -> Option<Input> {
        self.edge().map(|edge| self.input_at(edge))
    }

    #[inline]
    fn input_at(&self, edge: Edge) -> Input {
        let (levels, data) = (self.levels(), &self.meta().data);
        Input { edge, sizes: dims_of(data.geometry.sizes()), dtype: data.dtype, device: data.storage.device(), levels }
    }
}
