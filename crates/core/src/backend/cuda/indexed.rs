//! Gather and scatter.

use rtensor_cuda::{Address, Arguments, Gpu, Kernel};

use super::launch::{
    WithLoops, address, address_or_null, blocks, depth, lanes, layout, opaque, plan, saturation, step, stored,
};
use super::map::{PACKET, copy, map};
use super::sort::sort;
use crate::backend::{Combiner, Lookup, SortOp, Source};
use crate::dtype::DType;
use crate::error::{BadIndex, ErrorKind, Result};
use crate::geometry::Geometry;
use crate::strided::{Axis, LoopNest, Snapshot};

/// A thread scatters a lane of up to this many values by itself.
const IN_TURN: usize = 16;
const CHECKED_PER_THREAD: usize = 32;
const LEAST_CHUNK: usize = 64;

/// The index without its repeats along broadcast dimensions, other than `kept`.
pub fn distinct(index: &Snapshot, kept: Option<usize>) -> Result<Snapshot> {
    index.view(|geometry| {
        for dim in (0..geometry.ndim()).filter(|&dim| Some(dim) != kept && index.strides[dim] == 0) {
            geometry.sizes[dim] = geometry.sizes[dim].min(1);
        }
        Ok(())
    })
}

/// Appends the fields of a kernel's `Range`.
fn add_range(gpu: &Gpu, arguments: &mut Arguments, lookup: Lookup, size: usize) -> Result<()> {
    super::uploaded::refuse_suspect(gpu, lookup, size)?;
    arguments.strides([if lookup.allow_negative { -(size as isize) } else { 0 }]).sizes([size]);
    Ok(gpu.add_reporter(arguments, BadIndex::of(lookup.error) as u8, lookup.dim)?)
}

/// Has a bad index reported, and gives a word that says whether there was one, unless the indices need no check.
fn check(gpu: &Gpu, lookup: Lookup, size: usize) -> Result<Option<Snapshot>> {
    if lookup.index.numel() == 0 || lookup.is_trusted && size > 0 {
        return Ok(None);
    }
    let (index, stops) = (distinct(lookup.index, None)?, lookup.index.new_empty(&[], DType::I64)?);
    let (loops, mut arguments) = (plan([&index]), Arguments::default());
    let (count, depth) = (blocks(loops.steps(0).div_ceil(CHECKED_PER_THREAD)), depth(loops.axes.len())?);
    if count > 1 {
        copy(gpu, &stops, Source::Number(0.into()), false)?;
    }
    add_range(gpu, arguments.words([address(gpu, &index)?, address(gpu, &stops)?]).sizes([count]), lookup, size)?;
    arguments.loops(&loops, depth, 0..1);
    // SAFETY: the loops were planned from the snapshot of the index.
    unsafe { gpu.launch(&Kernel::new("indexed.cuh", "FindBadIndex").numbers([depth]), count, &arguments) }?;
    Ok(Some(stops))
}

pub fn check_subscript(gpu: &Gpu, index: &Snapshot, dim: usize, size: usize) -> Result<()> {
    let lookup =
        Lookup { dim, index, allow_negative: true, is_trusted: false, is_copy: false, error: ErrorKind::Index };
    super::launch::check(index.dtype() == DType::I64).and_then(|()| check(gpu, lookup, size)).map(drop)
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

pub fn gather(gpu: &Gpu, out: &Snapshot, table: &Snapshot, lookup: Lookup) -> Result<()> {
    let addresses = [address(gpu, out)?, address(gpu, lookup.index)?, address(gpu, table)?];
    if out.numel() == 0 {
        return check(gpu, lookup, table.sizes[lookup.dim]).map(drop);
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
    add_range(gpu, arguments.words(addresses).strides(along), lookup, table.sizes[lookup.dim])?;
    arguments.loops(&loops, depth, 0..3);
    let kernel = Kernel::new("indexed.cuh", "Gather").numbers([depth]).types([stored(moved)]);
    // SAFETY: the loops were planned from these snapshots, and the kernel clamps each index to the table.
    unsafe { gpu.launch(&kernel, blocks(loops.steps(0)), &arguments) }?;
    Ok(())
}

pub fn scatter(gpu: &Gpu, table: &Snapshot, lookup: Lookup, values: &Snapshot, combiner: Combiner) -> Result<()> {
    let addresses = [address(gpu, values)?, address(gpu, lookup.index)?, address(gpu, table)?];
    let flag = check(gpu, lookup, table.sizes[lookup.dim])?;
    let stops = address_or_null(gpu, flag.as_ref())?;
    if values.numel() == 0 {
        return Ok(());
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
        return scatter_sorted(gpu, types, table, lookup, values, stops);
    }
    let (depth, mut arguments) = (depth(lanes.axes.len())?, Arguments::default());
    arguments.words(addresses).words([stops]).strides(along(table, dim)).sizes([count]);
    arguments.strides([step(values, dim), step(lookup.index, dim)]).loops(&lanes, depth, 0..3);
    let kernel = Kernel::new("indexed.cuh", "ScatterInTurn").numbers([depth]).types(types);
    // SAFETY: the lanes were planned from these snapshots, and the kernel clamps each index to the table.
    unsafe { gpu.launch(&kernel, blocks(lanes.steps(0)), &arguments) }?;
    Ok(())
}

/// Each lane of the index in the stable order of the places that it names, and where each of those came from.
fn sort_index(
    gpu: &Gpu,
    lookup @ Lookup { dim, index, .. }: Lookup,
    count: usize,
    size: usize,
) -> Result<[Snapshot; 2]> {
    let mut sizes = index.sizes.clone();
    sizes[dim] = count;
    let index = distinct(&index.view(|geometry| geometry.expand(&sizes))?, Some(dim))?;
    let places = index.new_empty(index.sizes(), if i32::try_from(size).is_ok() { DType::I32 } else { DType::I64 })?;
    map(gpu, "x < 0 ? x + y : x", [DType::I64; 3], &places, &[Source::Tensor(&index), Source::Number(size.into())])?;
    let (sorted, order) = (index.new_empty(index.sizes(), DType::I64)?, index.new_empty(index.sizes(), DType::I64)?);
    sort(gpu, SortOp::Leading { descending: false }, &order, &places, dim)?;
    gather(gpu, &sorted, &index, Lookup { index: &order, is_trusted: true, ..lookup })?;
    Ok([sorted, order])
}

fn scatter_sorted(
    gpu: &Gpu,
    types: [&'static str; 2],
    table: &Snapshot,
    lookup: Lookup,
    values: &Snapshot,
    stops: Address,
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
        arguments.words([address(gpu, &totals)?, stops]).strides(along(table, dim)).sizes([count, chunk]);
        arguments.strides([values, &sorted, &totals].map(|operand| step(operand, dim))).loops(&loops, depth, 0..5);
        let kernel = Kernel::new("indexed.cuh", "ScatterSorted").numbers([depth]).types(types);
        // SAFETY: the loops were planned from these snapshots, `order` is a permutation of each lane, and the
        // kernel clamps each index to the table.
        unsafe { gpu.launch(&kernel, blocks(loops.steps(0)), &arguments) }?;
    }
    Ok(())
}
