//! Differentiation, in reverse and in forward mode.

mod accumulate;
mod engine;
mod forward;
mod function;
mod hooks;
mod ownership;
mod window;

use std::cell::LazyCell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use function::{CustomCall, record_custom};
pub use hooks::HookHandle;
pub use ownership::{Callback, Frontier};
use rustc_hash::FxHashSet;

use crate::error::Result;
use crate::geometry::MemoryFormat;
pub use crate::record::journal::Journal;
pub use crate::record::mode::{is_grad_enabled, set_forward_levels, set_grad_enabled, unrecorded, with_grad};
pub use crate::record::tangents::DualLevel;
use crate::tensor::Tensor;
pub use crate::tensor::graph::{Context, Formula, Gradients, Hook, HookStage, Node};
pub use crate::tensor::saved::{Pack, Unpack, is_packing, set_pack_hook};

static DETECT_ANOMALY: AtomicBool = AtomicBool::new(false);

/// Whether a backward pass fails at the first gradient that holds NaN.
pub fn is_anomaly_enabled() -> bool {
    DETECT_ANOMALY.load(Relaxed)
}

pub fn set_anomaly_enabled(enabled: bool) {
    DETECT_ANOMALY.store(enabled, Relaxed);
}

/// How to run a backward pass.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pass {
    /// Keep the saved values for another pass.
    pub retain_graph: bool,
    /// Record the pass itself, for higher derivatives.
    pub create_graph: bool,
}

/// A tensor to differentiate and its gradient, which a real tensor of one element may omit.
pub type Root = (Tensor, Option<Tensor>);

/// Adds gradients to the `grad` of `inputs`, or of every leaf if none are given.
pub fn backward(roots: &[Root], inputs: &[Tensor], pass: Pass) -> Result<()> {
    let run = || {
        let graph = engine::Graph::new(roots, inputs)?;
        inputs.iter().try_for_each(Tensor::retain_grad)?;
        graph.run(pass, true)
    };
    run().map(drop).map_err(|error| error.during("backward"))
}

/// Whether anyone could want a backward pass from `outputs` that does not pass through one of `ends`: whether it
/// reaches a user's leaf, or one of the variables of the transforms that are `running`.
pub fn leads_beyond(outputs: &[Tensor], ends: &[Tensor], running: &[Tensor]) -> bool {
    let nodes = |tensors: &[Tensor]| tensors.iter().filter_map(|tensor| Some(tensor.reverse_edge()?.node)).collect();
    let [mut waiting, ends, running]: [Vec<_>; 3] = [outputs, ends, running].map(nodes);
    let running: FxHashSet<u64> = running.iter().map(|node| node.sequence).collect();
    let mut seen: FxHashSet<u64> = ends.iter().map(|node| node.sequence).collect();
    while let Some(node) = waiting.pop() {
        if seen.insert(node.sequence) {
            if node.is_leaf() && !node.is_variable() || running.contains(&node.sequence) {
                return true;
            }
            waiting.extend(node.next().flatten().map(|(earlier, _)| earlier.clone()));
        }
    }
    false
}

/// The gradient of each of `inputs`. One that the roots do not depend on is an error unless `allow_unused`.
pub fn grad(roots: &[Root], inputs: &[Tensor], pass: Pass, allow_unused: bool) -> Result<Vec<Option<Tensor>>> {
    let run = || {
        ensure!(!inputs.is_empty(), Value, "expected at least one input, got none");
        let graph = engine::Graph::new(roots, inputs)?;
        if let Some(unused) = graph.first_unused().filter(|_| !allow_unused) {
            bail!(
                Runtime,
                "expected every input to be used in the graph, got unused input {unused}; pass allow_unused=True"
            );
        }
        // The gradient of a contiguous input can be viewed as that can, on every device alike. Any other needs only its
        // own memory. A view of a given gradient lies as the caller chose: a copy would cost more than the whole pass.
        let given = LazyCell::new(|| -> FxHashSet<_> {
            roots.iter().filter_map(|(_, grad)| Some(grad.as_ref()?.storage().id())).collect()
        });
        let stays = |grad: &Tensor, input: &Tensor| {
            grad.has_format(MemoryFormat::Contiguous)
                || !input.has_format(MemoryFormat::Contiguous) && grad.geometry().is_dense()
                || given.contains(&grad.storage().id())
        };
        let like_input = |(found, input): (Option<Tensor>, &Tensor)| match found {
            Some(grad) if !grad.is_special() && !input.is_special() && !stays(&grad, input) => {
                grad.in_order_of(&input.geometry()).map(Some)
            }
            other => Ok(other),
        };
        let found = graph.run(pass, false)?;
        with_grad(pass.create_graph, || found.into_iter().zip(inputs).map(like_input).collect())
    };
    run().map_err(|error| error.during("grad"))
}
