//! What each primitive's loops assume of its operands' shapes.
//!
//! Operators have checked all this, but on tensors, whose data another thread may replace before the snapshots are taken.

use super::{Axis, Call, Factor, Fourier, Primitive, Role, Window};
use crate::error::Result;
use crate::storage::Device;
use crate::strided::Snapshot;

fn broadcasts(sizes: &[usize], to: &[usize]) -> bool {
    sizes.len() <= to.len() && sizes.iter().rev().zip(to.iter().rev()).all(|(&size, &to)| size == to || size == 1)
}

fn agree_off(dim: usize, a: &Snapshot, b: &Snapshot) -> bool {
    a.ndim() == b.ndim() && dim < a.ndim() && (0..a.ndim()).all(|at| at == dim || a.sizes[at] == b.sizes[at])
}

/// The batch, and the rows and columns of each matrix.
fn matrices(operand: &Snapshot) -> Option<(&[usize], [usize; 2])> {
    operand.sizes().split_last_chunk().map(|(batch, &sizes)| (batch, sizes))
}

fn is_indexed(table: &Snapshot, index: &Snapshot, values: &Snapshot, dim: usize) -> bool {
    [table.ndim(), index.ndim()] == [values.ndim(); 2]
        && dim < table.ndim()
        && table.dtype() == values.dtype()
        && broadcasts(index.sizes(), values.sizes())
        && (0..table.ndim()).all(|at| at == dim || table.sizes[at] >= values.sizes[at])
}

/// Whether the last dimensions of `operand` are the window's planes.
fn has_planes(operand: &Snapshot, window: &Window, size: fn(&Axis) -> usize) -> bool {
    let planes = window.0.iter().map(size).rev().zip(operand.sizes().iter().rev());
    planes.clone().take_while(|&(wanted, &got)| wanted == got).map(|(size, _)| size).product::<usize>()
        == window.count(size)
}

impl Call<'_> {
    #[inline]
    pub(super) fn check_contract(&self) -> Result<()> {
        ensure!(
            self.keeps_contract(),
            Runtime,
            "expected operands whose shapes agree, got {:?}; did a tensor's data change during the call?",
            self.tensors().map(|operand| operand.sizes()).collect::<Vec<_>>()
        );
        Ok(())
    }

    /// Pointwise calls, reductions and products are left out, since they take their shapes from the snapshots
    /// themselves; and so are the optional primitives, which check their own.
    #[inline]
    fn keeps_contract(&self) -> bool {
        match self.op {
            Primitive::Map { .. } | Primitive::Reduce { .. } | Primitive::Gemm { .. } => true,
            Primitive::Copy { .. } => {
                self.optional(0).is_none_or(|source| broadcasts(source.sizes(), self.writes[0].sizes()))
            }
            _ => self.shapes_agree().unwrap_or(false),
        }
    }

    fn shapes_agree(&self) -> Option<bool> {
        let (Some(&out), Some(input)) = (self.writes.first(), self.optional(0)) else { return Some(true) };
        Some(match self.op {
            Primitive::Scan { dim, .. } | Primitive::Sort { dim, .. } | Primitive::Softmax { dim, .. } => {
                agree_off(dim, out, input)
            }
            Primitive::Fft { form, dim, .. } => {
                agree_off(dim, out, input)
                    && match form {
                        Fourier::Complex { .. } => out.sizes[dim] == input.sizes[dim],
                        Fourier::FromReal { len } => {
                            let least = if input.device() == Device::Cpu { 1 } else { len };
                            out.sizes[dim] == len / 2 + 1 && (least..=len).contains(&input.sizes[dim])
                        }
                        Fourier::ToReal { len } => input.sizes[dim] == len / 2 + 1,
                    }
            }
            Primitive::Gather(along) => is_indexed(input, self.read(1), out, along.dim),
            Primitive::Scatter(along, _) => is_indexed(out, input, self.read(1), along.dim),
            Primitive::Convolve { convolution, unknown } => {
                let (window, [images, weight, output]) = (&convolution.window, self.by_role(unknown));
                let channels = if unknown == Role::Input { images } else { output }.sizes().get(1)?;
                let (&[batch, inputs], &[outputs, per_group]) =
                    (images.sizes().first_chunk()?, weight.sizes().first_chunk()?);
                output.sizes().starts_with(&[batch, outputs])
                    && inputs == per_group * convolution.groups
                    && [weight.ndim(), output.ndim()] == [images.ndim(); 2]
                    && outputs.is_multiple_of(convolution.groups)
                    && has_planes(images, window, |axis| axis.input)
                    && has_planes(weight, window, |axis| axis.kernel)
                    && has_planes(output, window, |axis| axis.output)
                    && images.numel() == batch * inputs * window.count(|axis| axis.input)
                    && weight.numel() == outputs * per_group * window.count(|axis| axis.kernel)
                    && output.numel() == batch * outputs * window.count(|axis| axis.output)
                    && self.optional(2).is_none_or(|bias| bias.sizes() == [*channels])
            }
            Primitive::MaxPool(window) => has_planes(input, window, |axis| axis.input),
            Primitive::Search { .. } => input.sizes[0] == self.read(1).sizes[0] && out.numel() == self.read(1).numel(),
            Primitive::Distances { .. } => match (out.sizes(), input.sizes(), self.read(1).sizes()) {
                (&[batch, rows, columns], &[.., features], others) => {
                    input.sizes() == [batch, rows, features] && others == [batch, columns, features]
                }
                _ => false,
            },
            Primitive::Cross { dim } => [out, input, self.read(1)].iter().all(|operand| {
                (operand.ndim(), operand.dtype()) == (out.ndim(), out.dtype())
                    && operand.sizes().get(dim) == Some(&3)
                    && broadcasts(operand.sizes(), out.sizes())
            }),
            Primitive::Grouped(op, packing) => op.fits(packing, self),
            Primitive::Factor(factor) => {
                let ((batch, [rows, columns]), (own_batch, first)) = (matrices(out)?, matrices(input)?);
                broadcasts(own_batch, batch)
                    && match factor {
                        Factor::SwapRows => first[0] <= rows,
                        Factor::Solve => {
                            let (of_sides, sides) = matrices(self.read(1))?;
                            first == [rows, rows] && sides == [rows, columns] && broadcasts(of_sides, batch)
                        }
                        Factor::LdlSolve { .. } | Factor::LuSolve { .. } => {
                            let (of_pivots, pivots) = matrices(self.read(1))?;
                            first == [rows, rows] && pivots == [rows, 1] && broadcasts(of_pivots, batch)
                        }
                        _ => first == [rows, rows],
                    }
            }
            _ => true,
        })
    }
}
