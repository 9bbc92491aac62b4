//! What only sparse, quantized and mkldnn tensors have.

pub(super) mod grouped;
pub(super) mod mkldnn;
pub(super) mod quantized;
pub(super) mod sparse;

topics!(grouped, mkldnn, quantized, sparse);
