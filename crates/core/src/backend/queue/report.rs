//! What `compiler.explain` shows.

use std::time::Duration;

use super::program::Step;
use crate::backend::{Call, Primitive};
use crate::geometry::Dims;

/// One run of a queue.
pub struct Run {
    pub reason: &'static str,
    pub groups: Vec<Group>,
}

/// Calls that ran as one pass over memory.
pub struct Group {
    pub calls: Vec<&'static str>,
    /// The shape of its largest result.
    pub sizes: Dims,
    /// How many of its results were written to memory.
    pub stored: usize,
    pub time: Duration,
}

impl Group {
    pub(super) fn of(steps: &[Step], stored: usize, time: Duration) -> Group {
        let results = steps.iter().map(|step| &step.writes[0].geometry);
        let sizes = results.max_by_key(|result| result.numel()).map_or_else(Dims::new, |result| result.sizes.clone());
        Group { calls: steps.iter().map(|step| name(step.op.primitive())).collect(), sizes, stored, time }
    }
}

fn name(op: Primitive) -> &'static str {
    match op {
        Primitive::Map { map, .. } => map.name,
        Primitive::Reduce { .. } => "reduction",
        Primitive::Softmax { .. } => "softmax",
        Primitive::Gemm { .. } => "product",
        Primitive::Convolve { .. } => "convolution",
        Primitive::MaxPool(_) => "max_pool",
        Primitive::Attention(_) => "attention",
        Primitive::RowNorm { .. } => "row_norm",
        _ => "copy",
    }
}

/// Why a call that cannot be queued made the queue run.
pub(super) fn obstacle(call: &Call) -> &'static str {
    match call.op {
        _ if !call.tensors().all(|operand| operand.buffer().is_trackable()) => "a call used shared or exported memory",
        Primitive::Gather(_) | Primitive::Scatter(..) | Primitive::Nonzero(_) => "a tensor was indexed",
        Primitive::Generate(_) | Primitive::Sample(..) => "a large tensor was filled or drawn",
        Primitive::Copy { .. } | Primitive::Map { .. } => "part of a tensor was written",
        Primitive::Transfer { .. } => "a tensor went to another device or storage",
        Primitive::Movement(_) => "tensors were joined or rearranged",
        _ => "an operator with a kernel of its own ran",
    }
}
