//! The layers and losses of neural networks.

pub(crate) mod attention;
pub(crate) mod average;
mod bands;
pub(crate) mod batch_norm;
pub(crate) mod convolution;
pub(crate) mod cross_entropy;
pub(crate) mod ctc;
pub(crate) mod dropout;
pub(crate) mod embedding;
pub(crate) mod fractional;
mod fused;
pub(crate) mod grid;
mod groups;
pub(crate) mod lists;
pub(crate) mod loss;
pub(crate) mod norm;
pub(crate) mod patches;
mod planes;
pub(crate) mod pool;
pub(crate) mod recurrent;
pub(crate) mod regions;
pub(crate) mod resample;
pub(crate) mod rows;
pub(crate) mod sliding;
pub(crate) mod suppression;

pub(crate) use attention::Attention;
pub(crate) use ctc::Ctc;
pub(crate) use embedding::{Bags, Embedding};
pub(crate) use patches::Patches;
pub(crate) use regions::RoiAlign;
pub(crate) use resample::Resampling;
