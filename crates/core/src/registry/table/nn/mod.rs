//! The layers and losses of neural networks.

pub(super) mod attention;
pub(super) mod average;
pub(super) mod batch_norm;
pub(super) mod convolution;
pub(super) mod cross_entropy;
pub(super) mod ctc;
pub(super) mod dropout;
pub(super) mod embedding;
pub(super) mod fractional;
pub(super) mod grid;
pub(super) mod loss;
pub(super) mod norm;
pub(super) mod patches;
pub(super) mod pool;
pub(super) mod recurrent;
pub(super) mod regions;
pub(super) mod resample;

topics!(
    attention,
    average,
    batch_norm,
    convolution,
    cross_entropy,
    ctc,
    dropout,
    embedding,
    fractional,
    grid,
    loss,
    norm,
    patches,
    pool,
    recurrent,
    regions,
    resample
);
