//! Gather and scatter.

use rtensor_cuda::{Arguments, Gpu, Kernel};

use super::launch::{WithLoops, address, blocks, depth, lanes, layout, opaque, plan, saturation, step, stored};
use super::map::{PACKET, copy, map};
use super::sort::sort;
use crate::backend::{BadIndex, Combiner, Lookup, SortOp, Source};
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::geometry::Geometry;
use crate::strided::{Axis, LoopNest, Snapshot};

/// A thread scatters a lane of up to this many values by itself.
const IN_TURN: usize = 16;
const LEAST_CHUNK: usize = 64;

/// The index without its repeats along broadcast dimensions, other than `kept`.
fn distinct(index: &Snapshot, kept: Option<usize>) -> Result<Snapshot> {
    index.view(|geometry| {
        for dim in (0..geometry.ndim()).filter(|&dim| Some(dim) != kept && index.strides[dim] == 0) {
            geometry.sizes[dim] = geometry.sizes[dim].min(1);
        }
        Ok(())
    })
}

/// Waits for the answer, so that the error comes from the call that caused it, before anything is written.
fn find_bad_index(gpu: &Gpu, table: &Snapshot, lookup: Lookup) -> Result<Option<BadIndex>> {
    let size = table.sizes()[lookup.dim] as i64;
    if lookup.index.numel() == 0 || lookup.is_trusted && size > 0 {
        return Ok(None);
    }
    let (index, found) = (distinct(lookup.index, None)?, table.new_empty(&[], DType::I64)?);
    copy(gpu, &found, Source::Number(0.into()), false)?;
    let loops = plan([&index]);
    let (depth, low) = (depth(loops.axes.len())?, if lookup.allow_negative { -size } else { 0 });
    let mut arguments = Arguments::default();
    arguments.words([address(gpu, &index)?, address(gpu, &found)?, low as u64, size as u64]).loops(&loops, depth, 0..1);
    let kernel = Kernel::new("indexed.cuh", "FindBadIndex").numbers([depth]);
    // SAFETY: the loops were planned from the snapshot of the index.
    unsafe { gpu.launch(&kernel, blocks(loops.steps(0)), &arguments) }?;
    let found = i64::from_scalar(found.only_value()?);
    Ok((found != 0 || size == 0).then_some(BadIndex(found)))
}

/// The geometry of an operand that stays at the start of `dim`.
fn held(operand: &Snapshot, dim: usize) -> Geometry {
    let mut geometry = Geometry::clone(operand);
    geometry.sizes[dim] = 1;
    geometry
}

/// The fields of the kernels' `Along`.
fn along(table: &Snapshot, dim: usize) -> [isize; 2] {
    [table.sizes()[dim] as isize, step(table, dim)]
}

pub fn gather(gpu: &Gpu, out: &Snapshot, table: &Snapshot, lookup: Lookup) -> Result<Option<BadIndex>> {
    let addresses = [address(gpu, out)?, address(gpu, lookup.index)?, address(gpu, table)?];
    if let Some(bad) = find_bad_index(gpu, table, lookup)? {
        return Ok(Some(bad));
    }
    let (size, along) = (out.dtype().size(), along(table, lookup.dim));
    let mut loops = LoopNest::new(out.sizes(), &[layout(out), layout(lookup.index), (&held(table, lookup.dim), size)]);
    // Aligned rows, such as embeddings, move in whole packets.
    let inner = loops.axis(0);
    let outer = loops.axes.iter().skip(1).flat_map(|axis| [axis.strides[0], axis.strides[2]]);
    let starts = [addresses[0] as isize, addresses[2] as isize, along[1], (inner.size * size) as isize];
    let packs = inner.strides[..3] == [size as isize, 0, size as isize]
        && outer.chain(starts).all(|bytes| bytes % PACKET as isize == 0);
    if packs {
        let width = PACKET / size;
        loops.axes[0] = Axis { size: inner.size / width, strides: inner.strides.map(|step| step * width as isize) };
    }
    let (moved, depth) = (opaque(if packs { DType::C128 } else { out.dtype() }), depth(loops.axes.len())?);
    let mut arguments = Arguments::default();
    arguments.words(addresses).strides(along).loops(&loops, depth, 0..3);
    let kernel = Kernel::new("indexed.cuh", "Gather").numbers([depth]).types([stored(moved)]);
    // SAFETY: the loops were planned from these snapshots, and the kernel clamps each index to the table.
    unsafe { gpu.launch(&kernel, blocks(loops.steps(0)), &arguments) }?;
    Ok(None)
}

pub fn scatter(
    gpu: &Gpu,
    table: &Snapshot,
    lookup: Lookup,
    values: &Snapshot,
    combiner: Combiner,
) -> Result<Option<BadIndex>> {
    let addresses = [address(gpu, values)?, address(gpu, lookup.index)?, address(gpu, table)?];
    let bad = find_bad_index(gpu, table, lookup)?;
    if bad.is_some() || values.numel() == 0 {
        return Ok(bad);
    }
    let types = match combiner {
        Combiner::Replace => ["Latest", stored(opaque(table.dtype()))],
        Combiner::Add => ["Sum", stored(table.dtype())],
        Combiner::Multiply => ["Product", stored(table.dtype())],
        Combiner::Extreme { largest } => [if largest { "Max" } else { "Min" }, stored(table.dtype())],
    };
    let (dim, count) = (lookup.dim, values.sizes()[lookup.dim]);
    let lanes = lanes([values, lookup.index, table], dim);
    if count > IN_TURN && lanes.steps(0) < saturation(gpu) {
        return scatter_sorted(gpu, types, table, lookup, values).map(|()| None);
    }
    let (depth, mut arguments) = (depth(lanes.axes.len())?, Arguments::default());
    arguments.words(addresses).strides(along(table, dim)).sizes([count]);
    arguments.strides([step(values, dim), step(lookup.index, dim)]).loops(&lanes, depth, 0..3);
    let kernel = Kernel::new("indexed.cuh", "ScatterInTurn").numbers([depth]).types(types);
    // SAFETY: the lanes were planned from these snapshots, and the kernel clamps each index to the table.
    unsafe { gpu.launch(&kernel, blocks(lanes.steps(0)), &arguments) }?;
    Ok(None)
}

/// Each lane of the index in the stable order of the places that it names, and where each of those came from.
fn sort_index(gpu: &Gpu, Lookup { dim, index, .. }: Lookup, count: usize, size: usize) -> Result<[Snapshot; 2]> {
    let mut sizes = index.sizes.clone();
    sizes[dim] = count;
    let index = distinct(&index.view(|geometry| geometry.expand(&sizes))?, Some(dim))?;
    let places = index.new_empty(index.sizes(), if i32::try_from(size).is_ok() { DType::I32 } else { DType::I64 })?;
    map(gpu, "x < 0 ? x + y : x", [DType::I64; 3], &places, &[Source::Tensor(&index), Source::Number(size.into())])?;
    let (sorted, order) = (index.new_empty(index.sizes(), DType::I64)?, index.new_empty(index.sizes(), DType::I64)?);
    sort(gpu, SortOp::Leading { descending: false }, &order, &places, dim)?;
    gather(
        gpu,
        &sorted,
        &index,
        Lookup { dim, index: &order, allow_negative: false, is_trusted: true, is_copy: false },
    )?;
    Ok([sorted, order])
}

fn scatter_sorted(
    gpu: &Gpu,
    types: [&'static str; 2],
    table: &Snapshot,
    lookup: Lookup,
    values: &Snapshot,
) -> Result<()> {
    let (dim, count) = (lookup.dim, values.sizes()[lookup.dim]);
    let [sorted, order] = sort_index(gpu, lookup, count, table.sizes()[dim])?;
    let (chunk, mut sizes) = (count.isqrt().next_power_of_two().max(LEAST_CHUNK), values.sizes.clone());
    sizes[dim] = count.div_ceil(chunk);
    let totals = values.new_empty(&sizes, DType::C128)?;
    // An operand whose offset is the position along `dim`.
    let mut ranks = Geometry { strides: crate::Dims::from_elem(0, values.ndim()), ..Geometry::clone(values) };
    ranks.strides[dim] = 1;

    for (spacing, table_address) in
        [(chunk, 0), (1, address(gpu, table)?)].into_iter().skip(usize::from(count <= chunk))
    {
        let mut spaced = [Geometry::clone(values), Geometry::clone(&sorted), ranks.clone()];
        spaced.iter_mut().try_for_each(|geometry| geometry.slice(dim, None, None, spacing as i64))?;
        let (size, still) = (values.dtype().size(), [held(table, dim), held(&totals, dim)]);
        let layouts = [(&spaced[0], size), (&spaced[1], 8), (&still[0], size), (&still[1], 16), (&spaced[2], 1)];
        let loops = LoopNest::new(spaced[0].sizes(), &layouts);
        let (depth, mut arguments) = (depth(loops.axes.len())?, Arguments::default());
        arguments.words([address(gpu, values)?, address(gpu, &sorted)?, address(gpu, &order)?, table_address]);
        arguments.words([address(gpu, &totals)?]).strides(along(table, dim)).sizes([count, chunk]);
        arguments.strides([values, &sorted, &totals].map(|operand| step(operand, dim))).loops(&loops, depth, 0..5);
        let kernel = Kernel::new("indexed.cuh", "ScatterSorted").numbers([depth]).types(types);
        // SAFETY: the loops were planned from these snapshots, `order` is a permutation of each lane, and the
        // kernel clamps each index to the table.
        unsafe { gpu.launch(&kernel, blocks(loops.steps(0)), &arguments) }?;
    }
    Ok(())
}
