//! Copies that follow a pattern, with no index tensor.

mod accumulate;
mod copy;
mod rectangle;
mod repeat;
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
        _ => true,
    }
}

pub fn run(op: &Movement, call: &Call) -> Result<()> {
    let out = call.writes[0];
    match *op {
        Movement::Assemble => copy::assemble(call.writes, call.reads),
        Movement::Accumulate => accumulate::accumulate(out, call.read(0)),
        Movement::Repeat => repeat::repeat(out, call.read(0), call.read(1)),
        Movement::Triangle(cut) => triangle::keep(cut, out, call.optional(0)),
        Movement::TriangleIndices { cut, sizes } => triangle::indices(cut, sizes, out),
    }
}

/// Operators have checked their tensors, so this fails only if another thread has changed one since.
fn check(operands_agree: bool) -> Result<()> {
    ensure!(operands_agree, Runtime, "expected operands that agree, got others; did a tensor change during the call?");
    Ok(())
}
