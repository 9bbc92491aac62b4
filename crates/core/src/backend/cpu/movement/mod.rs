//! Copies that follow a pattern, with no index tensor.

mod accumulate;
mod assemble;
mod combinations;
mod copy;
mod masks;
mod positions;
mod rectangle;
mod repeat;
mod slices;
mod splice;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod squares;
mod triangle;
mod walk;

pub(super) use copy::try_copy;
pub(super) use rectangle::move_elements;
pub(super) use walk::Walk;

use crate::backend::{Call, Movement};
use crate::error::Result;

pub fn supports(op: &Movement, call: &Call) -> bool {
    match op {
        Movement::Accumulate => accumulate::takes(call.read(0).dtype()),
        Movement::Concatenate { dim } => assemble::are_short_runs(call.reads, *dim),
        Movement::CombineSlices(along, _) => slices::fit(call.read(0), call.read(1), call.read(2), along.dim),
        Movement::Splice { .. } => splice::has_short_rows(call.read(0)),
        Movement::Check { .. } => false,
        _ => true,
    }
}

pub fn run(op: &Movement, call: &Call) -> Result<()> {
    let out = || call.writes[0];
    match op {
        Movement::Check { .. } => check(false),
        Movement::Assemble => assemble::assemble(call.writes, call.reads),
        Movement::Splice { runs, constant } => splice::splice(call.writes, call.reads, runs, *constant),
        Movement::Concatenate { dim } => assemble::concatenate(out(), call.reads, *dim),
        Movement::CombineSlices(along, combiner) => {
            slices::combine(out(), call.read(1), call.read(2), *along, *combiner)
        }
        Movement::Accumulate => accumulate::accumulate(out(), call.read(0)),
        Movement::Repeat => repeat::repeat(out(), call.read(0), call.read(1)),
        Movement::Compress(result) => masks::compress(call.read(0), call.read(1)).map(|out| result.set(Some(out))),
        Movement::Expand => masks::expand(out(), call.read(0), call.read(1)),
        Movement::Positions(dims) => positions::positions(out(), call.reads, dims),
        Movement::Combinations { with_replacement } => {
            combinations::combinations(out(), call.read(0), *with_replacement)
        }
        Movement::Triangle(cut) => triangle::keep(*cut, out(), call.optional(0)),
        Movement::TriangleIndices { cut, sizes } => triangle::indices(*cut, *sizes, out()),
    }
}

/// Operators have checked their tensors, so this fails only if another thread has changed one since.
fn check(operands_agree: bool) -> Result<()> {
    ensure!(operands_agree, Runtime, "expected operands that agree, got others; did a tensor change during the call?");
    Ok(())
}
