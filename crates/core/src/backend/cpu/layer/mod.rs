//! Bags of embeddings and steps of recurrent layers.

use crate::backend::{Call, Layer};
use crate::error::Result;

pub fn supports(op: &Layer, _call: &Call) -> bool {
    match *op {}
}

pub fn run(op: &Layer, _call: &Call) -> Result<()> {
    match *op {}
}
