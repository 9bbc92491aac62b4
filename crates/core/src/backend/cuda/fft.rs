use super::*;
pub fn fft(_: &Gpu, _: Fourier, _: f64, _: Option<&Pinned>, _: &Pinned, _: &Pinned, _: usize) -> Result<()> {
    bail!(Runtime, "expected the cpu device, got a GPU")
}
