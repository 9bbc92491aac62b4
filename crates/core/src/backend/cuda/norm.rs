//! Normalising the rows of a matrix, and its gradient.

use rtensor_cuda::{Arguments, Gpu, Kernel};

use super::launch::{address, address_or_null, blocks, check, lanes, packet_width, step, stored};
use super::teams::Teams;
use crate::backend::{Call, SUMMED_ROWS};
use crate::dtype::DType;
use crate::error::Result;
use crate::strided::Snapshot;

/// The sums of `float64` would have no room for their squares.
pub fn supports(values: &Snapshot) -> bool {
    matches!(values.dtype(), DType::F16 | DType::BF16 | DType::F32) && values.numel() > 0
}

/// Launches a kernel whose fields are the matrices, the parameters and the statistics, and then what `finish` appends.
/// That is given the teams, and gives the number of blocks.
fn launch(
    gpu: &Gpu,
    template: &'static str,
    matrices: &[&Snapshot],
    parameters: &[Option<&Snapshot>],
    statistics: &Snapshot,
    finish: impl FnOnce(&mut Arguments, Teams) -> Result<usize>,
) -> Result<()> {
    let (values, given) = (matrices[0], parameters.iter().copied().flatten());
    let (&[rows, len], dtype) = (values.sizes(), given.clone().next().unwrap_or(values).dtype()) else {
        return check(false);
    };
    let is_packed =
        |x: &Snapshot, sizes: [usize; 2], dtype| x.sizes() == sizes && x.dtype() == dtype && x.is_contiguous();
    check(
        supports(values)
            && matrices.iter().all(|x| (x.sizes(), x.dtype()) == (values.sizes(), values.dtype()))
            && given.clone().all(|x| is_packed(x, [1, len], dtype))
            && is_packed(statistics, [rows, 2], DType::F64),
    )?;
    let (width, mut arguments) =
        (packet_width(&matrices.iter().copied().chain(given).collect::<Vec<_>>(), 1), Arguments::default());
    for matrix in matrices {
        arguments.words([address(gpu, matrix)?]).strides([step(matrix, 0), step(matrix, 1)]);
    }
    for operand in parameters.iter().copied().chain([Some(statistics)]) {
        arguments.words([address_or_null(gpu, operand)?]);
    }
    let count = finish(&mut arguments, Teams::new(gpu, &lanes([values], 1), len / width, step(values, 1)))?;
    let kernel = Kernel::new("norm.cuh", template).numbers([width]).types([values.dtype(), dtype].map(stored));
    // SAFETY: the shapes have been checked.
    Ok(unsafe { gpu.launch(&kernel, count, &arguments) }?)
}

pub fn forward(gpu: &Gpu, eps: f64, is_centred: bool, call: &Call) -> Result<()> {
    let (values, parameters) = (call.read(0), [call.optional(1), call.optional(2)]);
    launch(gpu, "RowNorm", &[values, call.writes[0]], &parameters, call.writes[1], |arguments, teams| {
        arguments.sizes(teams.fields()).sizes([values.sizes[0], values.sizes[1], is_centred.into()]).floats([eps]);
        Ok(teams.blocks(1))
    })
}

pub fn backward(gpu: &Gpu, is_centred: bool, call: &Call) -> Result<()> {
    let (values, sums) = (call.read(1), &call.writes[1..]);
    let finish = |arguments: &mut Arguments, teams: Teams| {
        let (rows, len, row_blocks) = (values.sizes[0], values.sizes[1], teams.blocks(1));
        check(sums.iter().all(|x| x.sizes() == [rows.div_ceil(SUMMED_ROWS), len] && x.dtype() == DType::F32))?;
        arguments.words([address_or_null(gpu, sums.first().copied())?, address_or_null(gpu, sums.get(1).copied())?]);
        arguments.sizes(teams.fields()).sizes([rows, len, is_centred.into(), row_blocks, SUMMED_ROWS]);
        Ok(row_blocks + sums.first().map_or(0, |sums| blocks(sums.numel())))
    };
    launch(gpu, "RowNormBackward", &[values, call.read(0), call.writes[0]], &[call.optional(3)], call.read(2), finish)
}
