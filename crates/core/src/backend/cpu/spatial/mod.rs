//! Resizing, sampling and pooling of images.

use crate::backend::{Call, Spatial};
use crate::error::Result;

pub fn supports(op: &Spatial, _call: &Call) -> bool {
    match *op {}
}

pub fn run(op: &Spatial, _call: &Call) -> Result<()> {
    match *op {}
}
