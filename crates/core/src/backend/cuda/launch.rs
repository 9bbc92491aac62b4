//! Operands as the kernels name and address them.

use rtensor_cuda::{Address, Arguments, BLOCK, Gpu};

use super::map::PACKET;
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::Geometry;
use crate::storage::Device;
use crate::strided::{Axis, LoopNest, Snapshot};

/// Kernels are compiled for one of two depths of loops.
const SHALLOW: usize = 4;
const DEEP: usize = 40;

/// The type in `element.cuh` that stores a dtype.
pub fn stored(dtype: DType) -> &'static str {
    static NAMES: [&str; DType::ALL.len()] = [
        "Bool", "u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64", "Half", "BFloat16", "float", "double", "c64",
        "c128", "c32", "E4M3Fn", "E4M3Fnuz", "E5M2", "E5M2Fnuz", "E8M0Fnu",
    ];
    NAMES[dtype as usize]
}

/// One dtype for each size, for kernels that only move elements.
pub fn opaque(dtype: DType) -> DType {
    [DType::U8, DType::U16, DType::U32, DType::U64, DType::C128][dtype.size().ilog2() as usize]
}

/// The first element of an operand, which must be on this GPU.
#[inline]
pub fn address(gpu: &Gpu, operand: &Snapshot) -> Result<Address> {
    Device::Cuda(Some(gpu.index)).check_same(operand.device())?;
    let (address, dtype) = (operand.address(), operand.dtype());
    let is_aligned = address.is_multiple_of(dtype.size());
    ensure!(is_aligned, Runtime, "expected memory aligned for {dtype}, got address {address:#x}");
    operand.buffer().note_use(gpu).map(|()| address as Address)
}

/// The kernels rest on such checks, and not on the operator's: another thread may have replaced a tensor's data since.
pub fn check(fits: bool) -> Result<()> {
    ensure!(fits, Runtime, "expected operands that agree, got others; did a tensor's data change during the call?");
    Ok(())
}

/// The elements that one load can take along `dim` of each operand: 1, unless all have contiguous and aligned lanes.
pub fn packet_width(operands: &[&Snapshot], dim: usize) -> usize {
    let (len, width) = (operands[0].sizes[dim], (PACKET / operands[0].dtype().size()).min(8));
    let is_aligned = |x: &&Snapshot| {
        let others = (0..x.ndim()).filter(|&other| other != dim).map(|other| step(x, other).unsigned_abs());
        let unit = PACKET.min(width * x.dtype().size());
        x.strides[dim] == 1 && others.chain([x.address()]).all(|bytes| bytes.is_multiple_of(unit))
    };
    if len >= 4 * width && len.is_multiple_of(width) && operands.iter().all(is_aligned) { width } else { 1 }
}

pub fn address_or_null(gpu: &Gpu, operand: Option<&Snapshot>) -> Result<Address> {
    operand.map_or(Ok(0), |operand| address(gpu, operand))
}

/// The bytes between neighbours along `dim`.
pub fn step(operand: &Snapshot, dim: usize) -> isize {
    if operand.sizes()[dim] == 1 { 0 } else { operand.strides()[dim] * operand.dtype().size() as isize }
}

/// The blocks that hold this many threads.
pub fn blocks(threads: usize) -> usize {
    threads.div_ceil(BLOCK)
}

/// Enough threads to keep the GPU busy.
pub fn saturation(gpu: &Gpu) -> usize {
    gpu.multiprocessors * 2048
}

/// Loops over the first operand's shape.
pub fn plan<const N: usize>(operands: [&Snapshot; N]) -> LoopNest {
    LoopNest::new(operands[0].sizes(), &operands.map(layout))
}

/// Loops over every dimension of the first operand but `dim`.
pub fn lanes<const N: usize>(operands: [&Snapshot; N], dim: usize) -> LoopNest {
    let mut sizes = operands[0].sizes.clone();
    sizes[dim] = 1;
    LoopNest::new(&sizes, &operands.map(layout))
}

pub fn layout(operand: &Snapshot) -> (&Geometry, usize) {
    (operand, operand.dtype().size())
}

/// The `DEPTH` of a kernel with this many loops or dimensions.
#[inline]
pub fn depth(count: usize) -> Result<usize> {
    ensure!(count <= DEEP, Runtime, "expected at most {DEEP} dimensions that a GPU must walk apart, got {count}");
    Ok(if count <= SHALLOW { SHALLOW } else { DEEP })
}

pub trait WithLoops {
    /// A `Loops<depth, N>`, with the strides of these `N` operands of the plan.
    fn loops(&mut self, plan: &LoopNest, depth: usize, operands: impl Iterator<Item = usize> + Clone) -> &mut Self;
}

impl WithLoops for Arguments {
    #[inline]
    fn loops(&mut self, plan: &LoopNest, depth: usize, operands: impl Iterator<Item = usize> + Clone) -> &mut Self {
        self.sizes([plan.steps(0), plan.axes.len()]);
        for Axis { size, strides } in (0..depth).map(|level| plan.axis(level)) {
            self.divisor(size).strides(operands.clone().map(|operand| strides[operand]));
        }
        self
    }
}
