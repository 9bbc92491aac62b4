//! The layers and losses of neural networks that are composed of other operators, and so run on every device.

mod attention;
mod average;
mod ctc;
mod embedding;
mod grid;
mod losses;
mod norm;
mod patches;
mod resample;
mod rows;

pub(crate) use attention::Attention;
pub(crate) use ctc::Ctc;
pub(crate) use embedding::{Bags, Embedding};
pub(crate) use patches::Patches;
pub(crate) use resample::Resampling;
