//! Triangles of matrices: their elements, and their positions.

use crate::backend::{Movement, TriangleCut};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::{Geometry, checked_sizes};
use crate::ops::{Options, stack};
use crate::record::{Out, per_input, record};
use crate::strided::Snapshot;
use crate::tensor::Tensor;
use crate::tensor::graph::Context;

/// The rows and the columns of a triangle of a matrix.
pub(crate) fn triangle_indices(sizes: [i64; 2], upper: bool, diagonal: i64, options: Options) -> Result<Tensor> {
    let (dtype, diagonal) = (options.dtype.unwrap_or(DType::I64), diagonal.clamp(-sizes[0].max(0), sizes[1].max(0)));
    checked_sizes(&sizes)?;
    ensure!(matches!(dtype, DType::I32 | DType::I64), Runtime, "expected int32 or int64, got {dtype}");
    let [rows, columns] = sizes.map(i128::from);
    // How many elements lie before a diagonal: a triangle, less the parts of it that stick out.
    let before = |diagonal: i64| {
        let (side, area) = (rows + i128::from(diagonal) - 1, |side: i128| side.max(0) * (side.max(0) + 1) / 2);
        area(side) - area(side - rows) - area(side - columns) + area(side - rows - columns)
    };
    ensure!(rows + columns < 1 << 62, Runtime, "expected sizes that add up to less than 2^62, got {sizes:?}");
    let total = if upper { rows * columns - before(diagonal) } else { before(diagonal + 1) };
    let (total, options) = (total.try_into().unwrap_or(i64::MAX), options.with_dtype(DType::I64));
    let result = options.allocate(Geometry::contiguous(&[2, total as usize])?)?;
    let cut = TriangleCut { upper, diagonal };
    if result.try_movement(Movement::TriangleIndices { cut, sizes: sizes.map(|size| size as usize) }, &[])? {
        return Tensor::from_snapshot(result).to_dtype(dtype);
    }
    drop(result);
    let on_diagonal = Tensor::arange(0.into(), sizes[0].into(), 1.into(), options)?.add(diagonal)?;
    let edge = on_diagonal.add(i64::from(!upper))?.clamp(0, sizes[1])?;
    let (starts, lengths) = if upper { (edge.clone(), edge.neg()?.add(sizes[1])?) } else { (edge.mul(0)?, edge) };
    stack(&starts.expand_runs(&lengths, Some(total))?, 0)?.to_dtype(dtype)
}

/// Zeros what lies outside the triangle in `out`, and copies `values` to the rest, or else leaves it.
fn write_triangle(cut: TriangleCut, out: &Snapshot, values: Option<&Snapshot>) -> Result<()> {
    let &[.., rows, columns] = out.sizes() else {
        bail!(Runtime, "expected at least 2 dimensions, got {}", out.ndim())
    };
    if out.numel() == 0 || out.try_movement(Movement::Triangle(cut), &[values.into()])? {
        return Ok(());
    }
    let (out, values) = (Tensor::from_snapshot(out.clone()), Tensor::from_snapshot(values.unwrap_or(out).clone()));
    let diagonal = cut.diagonal.clamp(-(rows as i64) - 1, columns as i64 + 1);
    let (edges, columns) =
        (Tensor::positions(rows, &out)?.add(diagonal)?.unsqueeze(1)?, Tensor::positions(columns, &out)?);
    let is_outside = if cut.upper { columns.lt(&edges) } else { columns.gt(&edges) }?;
    values.masked_fill_into(&is_outside, false.into(), Out::Into(&out)).map(drop)
}

impl Tensor {
    /// Zeros the elements below a diagonal of each matrix.
    pub fn triu(&self, diagonal: i64) -> Result<Tensor> {
        self.triangle(true, diagonal, Out::New)
    }

    /// Zeros the elements above a diagonal of each matrix.
    pub fn tril(&self, diagonal: i64) -> Result<Tensor> {
        self.triangle(false, diagonal, Out::New)
    }

    pub(crate) fn triangle(&self, upper: bool, diagonal: i64, out: Out) -> Result<Tensor> {
        let (cut, name) = (TriangleCut { upper, diagonal }, if upper { "triu" } else { "tril" });
        let gradient = move |context: &Context, _| context.grad().triangle(upper, diagonal, Out::New);
        if let Out::InPlace(target) = out {
            target.mutate(
                name,
                &[target.into()],
                &[],
                |memory| write_triangle(cut, memory, None),
                || per_input(gradient),
            )?;
            return Ok(target.clone());
        }
        let values = self.snapshot()?;
        let result = values.new_empty(values.sizes(), values.dtype())?;
        // A transpose is faster whole, in tiles, than a row at a time.
        let is_transposed = matches!(values.strides(), [.., pitch, step] if (1..*step).contains(pitch));
        if is_transposed {
            result.assign(&values)?;
        }
        write_triangle(cut, &result, (!is_transposed).then_some(&values))?;
        out.deliver(record(name, &[self.into()], &[], Tensor::from_snapshot(result), gradient)?)
    }
}
