//! Counts, sets and segments.

use crate::backend::{Call, Tally};
use crate::error::Result;

pub fn supports(op: &Tally, _call: &Call) -> bool {
    match *op {}
}

pub fn run(op: &Tally, _call: &Call) -> Result<()> {
    match *op {}
}
