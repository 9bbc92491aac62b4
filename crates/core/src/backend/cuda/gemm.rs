use super::*;
pub fn gemm(_: &Gpu, _: &Pinned, _: &Pinned, _: &Pinned, _: Scalar, _: bool) -> Result<()> {
    bail!(Runtime, "expected the cpu device, got a GPU")
}
