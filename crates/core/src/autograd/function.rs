//! Operations whose backward step the user supplies.

use crate::error::Result;
use crate::tensor::graph::{Edge, Formula, Node, Rule};
use crate::tensor::saved::{Saved, SavedHistory};
use crate::tensor::{Tensor, ViewOf, ViewOrigin};

/// A forward computation that ran unrecorded. `None` stands for an argument or result that is not a tensor.
pub struct CustomCall<'a> {
    pub inputs: &'a [Option<Tensor>],
    pub outputs: &'a [Option<Tensor>],
    pub saved: &'a [Tensor],
    /// Inputs that it changed in place, and returns.
    pub dirty: &'a [Tensor],
    pub non_differentiable: &'a [Tensor],
}

/// `output` as a view of the tensor whose memory it shows, so that a later write to that is noticed.
fn custom_view(output: &Tensor, shared: &Tensor) -> Result<Tensor> {
    output.check_dense()?;
    let base = shared.base().unwrap_or_else(|| shared.clone());
    let base_history = base.meta().history();
    Ok(Tensor::new(output.data(), Some(ViewOf { base, base_history, origin: ViewOrigin::CustomFunction })))
}

/// Records `call` with `formula` as its backward step, and returns the outputs to hand on.
pub fn record_custom(call: CustomCall, formula: impl Formula) -> Result<Vec<Option<Tensor>>> {
    let among = |tensors: &[Tensor], tensor: &Tensor| tensors.iter().any(|other| other.is(tensor));
    let position = |tensors: &[Option<Tensor>], tensor: &Tensor| {
        tensors.iter().position(|other| other.as_ref().is_some_and(|other| other.is(tensor)))
    };
    let differentiable = |output: &Tensor| output.dtype().is_inexact() && !among(call.non_differentiable, output);
    for dirty in call.dirty {
        ensure!(
            position(call.outputs, dirty).is_some(),
            Runtime,
            "expected every tensor marked dirty to be returned, got one that is not"
        );
        dirty.check_mutable(true)?;
        dirty.base().as_ref().unwrap_or(dirty).check_source_mutable()?;
        dirty.bump_version();
    }
    let inputs = call.inputs.iter().map(|input| input.as_ref()?.as_input()).collect();
    let saved = call.saved.iter().map(|tensor| {
        let is_unchanged_input = position(call.inputs, tensor).is_some() && !among(call.dirty, tensor);
        Saved::new(
            tensor,
            match position(call.outputs, tensor).filter(|_| differentiable(tensor) && !is_unchanged_input) {
                Some(output) => SavedHistory::OwnOutput(output),
                None => tensor.edge().map_or(SavedHistory::Constant, SavedHistory::Edge),
            },
        )
    });
    let (count, rule) = (call.outputs.len(), Rule::Formula(Box::new(formula)));
    let node = Node::new("a custom Function", inputs, count, rule, saved.collect());

    let attach = |output: usize, tensor: &Tensor| {
        let edge = Edge { node: node.clone(), output };
        if among(call.dirty, tensor) {
            return Ok(tensor.clone());
        }
        if !differentiable(tensor) {
            return Ok(if tensor.edge().is_some() { tensor.detach() } else { tensor.clone() });
        }
        // A tensor that existed before keeps its own history, and a write to memory shared with one would bypass
        // the formula.
        let storage = tensor.storage().id();
        let input = call.inputs.iter().flatten().find(|input| input.storage().id() == storage);
        let result = match (input.or(tensor.edge().map(|_| tensor)), tensor.base()) {
            (Some(shared), _) => custom_view(tensor, shared)?,
            (None, Some(_)) => tensor.detach(),
            (None, None) => tensor.clone(),
        };
        result.set_history(edge);
        Ok(result)
    };
    let attached = call.outputs.iter().enumerate().map(|(at, tensor)| tensor.as_ref().map(|tensor| attach(at, tensor)));
    let results = attached.map(Option::transpose).collect::<Result<Vec<_>>>()?;

    // The formula finds the tangents from the outputs as they now are, with their history.
    let swap_in = |dirty: &Tensor| {
        let output = position(call.outputs, dirty).filter(|_| differentiable(dirty));
        // A stale view would otherwise find itself a new edge.
        dirty.edge();
        std::mem::replace(&mut dirty.meta().edge, output.map(|output| Edge { node: node.clone(), output }))
    };
    let former: Vec<_> = call.dirty.iter().map(swap_in).collect();
    let kept = node.clone().settle(&[]);
    call.dirty.iter().zip(former).rev().for_each(|(dirty, edge)| dirty.meta().edge = edge);
    let kept = kept?;
    for (output, result) in results.iter().enumerate().filter_map(|(at, result)| Some((at, result.as_ref()?))) {
        let edge = kept.clone().map(|node| Edge { node, output });
        if among(call.dirty, result) {
            if differentiable(result) && position(call.outputs, result) == Some(output) {
                result.rebase(edge, result.levels())?;
            }
        } else if result.meta().edge.as_ref().is_some_and(|own| own.node.sequence == node.sequence) {
            let _unsettled = std::mem::replace(&mut result.meta().edge, edge);
        }
    }
    Ok(results)
}
