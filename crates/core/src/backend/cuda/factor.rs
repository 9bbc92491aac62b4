use super::*;
pub fn factor(_: &Gpu, _: Factor, _: &[&Pinned]) -> Result<()> {
    bail!(Runtime, "expected the cpu device, got a GPU")
}
