//! Max pooling.

use rtensor_cuda::{Arguments, Gpu, Kernel};

use super::convolve::add_window;
use super::launch::{address, address_or_null, blocks, stored};
use crate::backend::Window;
use crate::error::Result;
use crate::strided::Snapshot;

pub fn max_pool(
    gpu: &Gpu,
    window: &Window,
    values: &Snapshot,
    indices: Option<&Snapshot>,
    input: &Snapshot,
) -> Result<()> {
    let channels = if input.is_contiguous() { 1 } else { input.sizes()[1] };
    let mut arguments = Arguments::default();
    arguments.words([address(gpu, input)?, address(gpu, values)?, address_or_null(gpu, indices)?]);
    arguments.sizes([input.numel() / window.count(|axis| axis.input) / channels]).divisor(channels);
    add_window(&mut arguments, window, [0; 3]);
    let kernel = Kernel::new("pool.cuh", "MaxPool").types([stored(input.dtype())]);
    // SAFETY: the operands have one dense layout and the window's shapes, and only taps inside the input are read.
    Ok(unsafe { gpu.launch(&kernel, blocks(values.numel()), &arguments) }?)
}
