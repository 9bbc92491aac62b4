//! What only sparse, quantized and mkldnn tensors have.

pub(super) mod mkldnn;
pub(super) mod quantized;
pub(super) mod sparse;

topics!(mkldnn, quantized, sparse);
