//! Copies that follow a pattern, with no index tensor.

use crate::backend::{Call, Movement};
use crate::error::Result;

pub fn supports(op: &Movement, _call: &Call) -> bool {
    match *op {}
}

pub fn run(op: &Movement, _call: &Call) -> Result<()> {
    match *op {}
}
