//! Losses, fused with their gradients.

use crate::backend::{Call, Loss};
use crate::error::Result;

pub fn supports(op: &Loss, _call: &Call) -> bool {
    match *op {}
}

pub fn run(op: &Loss, _call: &Call) -> Result<()> {
    match *op {}
}
