//! Gives a `_backward` function to an operator that is composed of others, by running it again.

use crate::autograd::{Pass, grad, is_grad_enabled, with_grad};
use crate::error::Result;
use crate::tensor::Tensor;

/// The gradient of each of `inputs`, given `grads` of the outputs of `forward`. One that is missing counts as zeros.
pub fn replayed_gradients(
    inputs: &[Tensor],
    grads: &[Option<&Tensor>],
    forward: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>,
) -> Result<Vec<Tensor>> {
    let recorded = is_grad_enabled() && inputs.iter().chain(grads.iter().copied().flatten()).any(Tensor::requires_grad);
    // Each input gets a node of its own, so that the pass stops there even if one tensor is given twice.
    let variables = with_grad(true, || inputs.iter().map(Tensor::variable).collect::<Result<Vec<_>>>())?;
    let mut roots = Vec::new();
    for (output, given) in with_grad(true, || forward(&variables))?.into_iter().zip(grads) {
        if let Some(given) = given {
            given.check_is_gradient_of(&output.sizes(), output.dtype())?;
            roots.push((output, Some(Tensor::clone(given))));
        }
    }
    let found = grad(&roots, &variables, Pass { retain_graph: recorded, create_graph: recorded }, true)?;
    // The pass may hand one tensor to several inputs.
    let owned = |(found, input): (Option<Tensor>, &Tensor)| match found {
        Some(gradient) => gradient.copied(),
        None => input.new_zeros(&input.sizes()),
    };
    found.into_iter().zip(inputs).map(owned).collect()
}
