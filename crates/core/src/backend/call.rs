//! The seam: a kernel call is a value, and [`submit`] is the only way from an operator to a device.

pub(crate) use rtensor_cuda::Merging;
use smallvec::SmallVec;

use super::cpu::Cpu;
use super::device::{Backend, Lookup, OutOfRange, SparseRows};
use super::{Factor, IndexedDim, Movement, Primitive, Role, batched, cuda, queue};
use crate::dtype::Scalar;
use crate::error::Result;
use crate::storage::{Device, audit, batch};
use crate::strided::Snapshot;

/// An operand that a call reads.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Tensor(&'a Snapshot),
    Number(Scalar),
}

impl<'a> Source<'a> {
    #[inline]
    pub fn tensor(self) -> Option<&'a Snapshot> {
        if let Source::Tensor(tensor) = self { Some(tensor) } else { None }
    }
}

impl<'a> From<&'a Snapshot> for Source<'a> {
    #[inline]
    fn from(tensor: &'a Snapshot) -> Self {
        Source::Tensor(tensor)
    }
}

/// Stands for an optional operand that is left out.
impl<'a> From<Option<&'a Snapshot>> for Source<'a> {
    #[inline]
    fn from(tensor: Option<&'a Snapshot>) -> Self {
        tensor.map_or(Source::Number(Scalar::Bool(false)), Source::Tensor)
    }
}

/// A primitive and all the memory that it touches.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub op: Primitive<'a>,
    pub writes: &'a [&'a Snapshot],
    pub reads: &'a [Source<'a>],
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub fn new(op: Primitive<'a>, writes: &'a [&'a Snapshot], reads: &'a [Source<'a>]) -> Self {
        Call { op, writes, reads }
    }

    #[inline]
    pub(super) fn read(&self, index: usize) -> &'a Snapshot {
        self.optional(index).expect("the primitive reads a tensor there")
    }

    #[inline]
    pub(super) fn optional(&self, index: usize) -> Option<&'a Snapshot> {
        self.reads.get(index)?.tensor()
    }

    /// The operands of a convolution, in the order of [`Role`].
    pub(super) fn by_role(&self, unknown: Role) -> [&'a Snapshot; 3] {
        let (out, first, second) = (self.writes[0], self.read(0), self.read(1));
        match unknown {
            Role::Input => [out, first, second],
            Role::Weight => [first, out, second],
            Role::Output => [first, second, out],
        }
    }

    #[inline]
    pub(super) fn tensors(&self) -> impl Iterator<Item = &'a Snapshot> {
        self.writes.iter().copied().chain(self.reads.iter().filter_map(|source| source.tensor()))
    }

    /// Where the operands are. They must be together.
    #[inline]
    pub(super) fn device(&self) -> Result<Device> {
        let mut devices = self.tensors().map(Snapshot::device);
        let first = devices.next().expect("a call has an operand");
        devices.try_for_each(|other| first.check_same(other)).map(|()| first)
    }
}

/// Whether the operands' device has an optional primitive; if not, the operator composes it. Only the reads count.
///
/// `meta` answers as the CPU does, so that its results have the CPU's strides. Under `vmap` no other device has any.
pub fn supports(call: &Call) -> Result<bool> {
    Ok(match call.device()? {
        Device::Meta => Cpu.supports(call),
        _ if batch::is_in_use() && batched::must_compose(call) => false,
        Device::Cpu => Cpu.supports(call),
        gpu => gpu.gpu()?.supports(call),
    })
}

/// Runs a call on its operands' device, or under `compile` may queue it. On `meta`, where there is no memory, that takes nothing.
pub fn submit(call: Call) -> Result<()> {
    if batch::is_in_use() { batched::submit(call) } else { submit_plain(call) }
}

pub(super) fn submit_plain(call: Call) -> Result<()> {
    call.check_contract()?;
    super::flops::count(&call);
    if queue::is_involved(&call) { queue::submit(&call) } else { execute(&call) }
}

/// Runs a call that has been checked, on operands that are ready for it.
pub(super) fn execute<'a>(call: &Call<'a>) -> Result<()> {
    let _access = audit::permit();
    if let Primitive::Transfer { overlap } = call.op {
        return transfer(call.writes[0], call.read(0), overlap);
    }
    match call.device()? {
        Device::Cpu => run(&Cpu, call),
        Device::Meta if matches!(call.op, Primitive::Nonzero(_)) => Err(Device::no_values()),
        Device::Meta => Ok(()),
        gpu => {
            let (writes, reads) = (call.writes.iter().copied(), call.reads.iter().filter_map(|read| read.tensor()));
            let (gpu, buffer) = (gpu.gpu()?, |operand: &'a Snapshot| &**operand.buffer());
            // The parts of an assembly say for themselves what they touch.
            match call.writes.is_empty() || matches!(call.op, Primitive::Movement(Movement::Assemble)) {
                true => run(gpu, call),
                false => cuda::touching(writes.map(buffer), reads.map(buffer), None, || run(gpu, call)),
            }?;
            call.writes.iter().for_each(|out| cuda::set_bounds(out, [0, 0]));
            Ok(gpu.wait_if_blocking()?)
        }
    }
}

fn transfer(out: &Snapshot, source: &Snapshot, overlap: bool) -> Result<()> {
    let start = |operand: &Snapshot| operand.offset() * operand.dtype().size();
    let bytes = out.numel() * out.dtype().size();
    crate::parallel::waiting(|| out.buffer().copy_from(start(out), source.buffer(), start(source), bytes, overlap))?;
    cuda::note_bounds(out, source);
    Ok(())
}

#[inline(always)]
fn run(backend: &impl Backend, call: &Call) -> Result<()> {
    let (out, input) = (|| call.writes[0], || call.read(0));
    let lookup = |IndexedDim { dim, allow_negative, is_trusted, is_copy, error }, index| Lookup {
        dim,
        index,
        allow_negative,
        is_trusted,
        is_copy,
        error,
    };
    let refuse = |found: Option<OutOfRange>, along: IndexedDim, table| {
        found.map_or(Ok(()), |bad| Err(along.refusal(bad.0, table)))
    };
    match call.op {
        Primitive::Copy { conjugate } => backend.copy(out(), call.reads[0], conjugate),
        Primitive::Transfer { .. } => unreachable!("it belongs to no one device"),
        Primitive::Map { map, compute } => backend.map(map, compute, out(), call.reads),
        Primitive::Generate(sequence) => backend.generate(out(), sequence),
        Primitive::Reduce { op, compute } => backend.reduce(op, compute, out(), input(), call.optional(1)),
        Primitive::Scan { scan, dim } => backend.scan(scan, out(), input(), dim),
        Primitive::Sort { op, dim } => backend.sort(op, out(), input(), dim),
        Primitive::Softmax { form, dim } => backend.softmax(form, out(), input(), dim),
        Primitive::Distances { p, may_multiply } => backend.distances(p, may_multiply, out(), input(), call.read(1)),
        Primitive::Fft { form, scale, dim } => backend.fft(form, scale, call.optional(1), out(), input(), dim),
        Primitive::Gather(along) => {
            refuse(backend.gather(out(), input(), lookup(along, call.read(1)))?, along, input())
        }
        Primitive::Scatter(along, combiner) => {
            refuse(backend.scatter(out(), lookup(along, input()), call.read(1), combiner)?, along, out())
        }
        Primitive::Convolve { convolution, unknown } => {
            backend.convolve(convolution, unknown, call.by_role(unknown), call.optional(2))
        }
        Primitive::MaxPool(window) => backend.max_pool(window, out(), call.writes.get(1).copied(), input()),
        Primitive::Search { right } => backend.search(out(), input(), call.read(1), right),
        Primitive::Spmm => backend.spmm(
            out(),
            SparseRows { starts: input(), columns: call.read(1), weights: call.read(2) },
            call.read(3),
        ),
        Primitive::Nonzero(result) => backend.nonzero(input()).map(|found| result.set(Some(found))),
        Primitive::Factor(factor) => {
            let mut operands: SmallVec<[&Snapshot; 5]> = call.tensors().collect();
            // The kernels take `info` last.
            if let Factor::Solve | Factor::Invert = factor {
                operands[1..].rotate_left(1);
            }
            backend.factor(factor, &operands)
        }
        Primitive::Gemm { alpha, accumulate } => {
            backend.gemm(out(), input(), call.read(1), call.optional(2), alpha, accumulate)
        }
        Primitive::Sample(..)
        | Primitive::Cross { .. }
        | Primitive::Distance(_)
        | Primitive::Attention(_)
        | Primitive::AttentionBackward(_)
        | Primitive::RowNorm { .. }
        | Primitive::RowNormBackward { .. }
        | Primitive::Movement(_)
        | Primitive::Tally(_)
        | Primitive::Spatial(_)
        | Primitive::Loss(_)
        | Primitive::Layer(_)
        | Primitive::Grouped(..) => backend.optional(call),
    }
}

/// Runs `body` with the launches of GPUs merged where they can be.
#[inline]
pub(crate) fn gather<T>(merging: Merging, body: impl FnOnce() -> Result<T>) -> Result<T> {
    let (result, sent) = rtensor_cuda::gather(merging, body);
    result.and_then(|result| Ok(sent.map(|()| result)?))
}
