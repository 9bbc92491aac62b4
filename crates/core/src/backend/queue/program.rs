//! Queued calls as steps on values. A step writes whole buffers, and so each write makes a new value.
//!
//! The program holds its results' buffers weakly. They have no memory until it runs, and the value of one that the user
//! has dropped by then need never be stored.

use std::sync::{Arc, Weak};

use rtensor_cuda::Streams;
use rustc_hash::FxHashMap;

use super::accesses;
use crate::backend::{Call, Convolution, Primitive, Role, Source, Window};
use crate::dtype::{DType, Scalar};
use crate::geometry::Geometry;
use crate::storage::{Access, Buffer, Device};
use crate::strided::Snapshot;

const MOST_STEPS: usize = 1024;
/// In elements. A running queue cannot be interrupted.
const MOST_WORK: usize = 1 << 28;
/// Inputs of fewer bytes are not worth watching at every call.
const WATCHED_BYTES: usize = 256 << 10;

/// A primitive that owns its parameters, cannot fail on values, and writes all of its results.
#[derive(Clone, Copy)]
pub enum Op {
    Plain(Primitive<'static>),
    Convolve(Convolution, Role),
    MaxPool(Window),
}

// SAFETY: `Op::of` takes no primitive that refers to a cell.
unsafe impl Send for Op {}

impl Op {
    /// `None` if the call cannot wait.
    pub fn of(call: &Call) -> Option<Op> {
        let op = match call.op {
            Primitive::Convolve { convolution, unknown } => Op::Convolve(*convolution, unknown),
            Primitive::MaxPool(window) => Op::MaxPool(*window),
            Primitive::Copy { conjugate } => Op::Plain(Primitive::Copy { conjugate }),
            Primitive::Map { map, compute } => Op::Plain(Primitive::Map { map, compute }),
            Primitive::Reduce { op, compute } => Op::Plain(Primitive::Reduce { op, compute }),
            Primitive::Softmax { form, dim } => Op::Plain(Primitive::Softmax { form, dim }),
            Primitive::Gemm { alpha, accumulate: false } => Op::Plain(Primitive::Gemm { alpha, accumulate: false }),
            Primitive::Attention(scores) => Op::Plain(Primitive::Attention(scores)),
            Primitive::RowNorm { eps, is_centred } => Op::Plain(Primitive::RowNorm { eps, is_centred }),
            _ => return None,
        };
        let is_whole = |out: &&Snapshot| out.numel() * out.dtype().size() == out.buffer().len() && out.is_dense();
        let is_trackable = |operand: &Snapshot| operand.numel() > 0 && operand.buffer().is_trackable();
        (call.device().is_ok() && call.writes.iter().all(is_whole) && call.tensors().all(is_trackable)).then_some(op)
    }

    pub fn primitive(&self) -> Primitive<'_> {
        match self {
            Op::Plain(primitive) => *primitive,
            Op::Convolve(convolution, unknown) => Primitive::Convolve { convolution, unknown: *unknown },
            Op::MaxPool(window) => Primitive::MaxPool(window),
        }
    }

    pub fn reduces(self) -> bool {
        matches!(self, Op::Plain(Primitive::Reduce { .. } | Primitive::Softmax { .. }))
    }
}

/// Elements of a value.
#[derive(Clone)]
pub struct Operand {
    pub value: usize,
    pub geometry: Geometry,
    pub dtype: DType,
}

pub enum Input {
    Tensor(Operand),
    Number(Scalar),
}

pub struct Step {
    pub op: Op,
    pub device: Device,
    pub writes: Vec<Operand>,
    pub reads: Vec<Input>,
}

impl Step {
    pub fn inputs(&self) -> impl Iterator<Item = &Operand> {
        self.reads.iter().filter_map(|input| if let Input::Tensor(operand) = input { Some(operand) } else { None })
    }
}

/// The contents of a buffer between two writes.
pub struct Value {
    pub home: Weak<Buffer>,
    pub bytes: usize,
    pub is_result: bool,
    /// Whether no later step writes its buffer.
    pub is_latest: bool,
}

impl Value {
    /// Whether it outlives the program, given where it is.
    pub fn is_kept(&self, buffer: &Option<Arc<Buffer>>) -> bool {
        self.is_result && self.is_latest && buffer.is_some()
    }
}

#[derive(Default)]
pub struct Program {
    pub(super) steps: Vec<Step>,
    pub(super) values: Vec<Value>,
    /// Where each value is. Until the program runs, only its inputs are anywhere.
    pub(super) buffers: Vec<Option<Arc<Buffer>>>,
    /// For the address of each buffer that is used.
    latest: FxHashMap<usize, usize>,
    /// The large inputs.
    watched: Vec<usize>,
    /// Those of the thread that queued it, which runs its queue before it changes them.
    pub(super) streams: Streams,
    largest_bytes: usize,
    work: usize,
}

impl Program {
    /// `None` if it is empty.
    pub fn work(&self) -> Option<usize> {
        (!self.steps.is_empty()).then_some(self.work)
    }

    /// Of the large inputs that nothing else holds.
    fn dropped_bytes(&self) -> usize {
        let inputs = self.watched.iter().filter_map(|&value| self.buffers[value].as_ref());
        inputs.filter(|input| Arc::strong_count(input) == 1).map(|input| input.len()).sum()
    }

    /// Why this program must run before it takes the call.
    pub fn obstacle_to(&self, call: &Call) -> Option<&'static str> {
        let is_contested = |(operand, access): (&Snapshot, Access)| {
            let buffer = operand.buffer();
            match self.latest.get(&Arc::as_ptr(buffer).addr()) {
                Some(&value) if self.values[value].is_result => false,
                known => buffer.awaits_queues(access, known.is_some().into()),
            }
        };
        match () {
            _ if accesses(call).any(is_contested) => Some("another thread had queued a call on a tensor"),
            _ if self.steps.len() >= MOST_STEPS || self.work >= MOST_WORK => Some("the queue was full"),
            _ if self.dropped_bytes() > self.largest_bytes => Some("the queue held inputs that had been dropped"),
            _ => None,
        }
    }

    pub fn push(&mut self, op: Op, call: &Call) {
        let mut input = |source: &Source| match *source {
            Source::Tensor(tensor) => Input::Tensor(self.operand(tensor, Access::Read)),
            Source::Number(number) => Input::Number(number),
        };
        let reads = call.reads.iter().map(&mut input).collect();
        let writes = call.writes.iter().map(|out| self.operand(out, Access::Write)).collect();
        // A product does much more work than it has elements.
        let weight = match op {
            // The host only launches it.
            _ if call.writes[0].device() != Device::Cpu => {
                self.streams = Streams::current();
                0
            }
            Op::Convolve(..) | Op::Plain(Primitive::Gemm { .. } | Primitive::Attention(_)) => 8,
            _ => 1,
        };
        self.work =
            self.work.saturating_add(call.tensors().map(|x| x.numel()).max().unwrap_or(0).saturating_mul(weight));
        self.steps.push(Step { op, device: call.writes[0].device(), writes, reads });
    }

    fn operand(&mut self, tensor: &Snapshot, access: Access) -> Operand {
        let (buffer, is_result) = (tensor.buffer(), access == Access::Write);
        let operand = |value| Operand { value, geometry: Geometry::clone(tensor), dtype: tensor.dtype() };
        let (address, value) = (Arc::as_ptr(buffer).addr(), self.values.len());
        match self.latest.get(&address) {
            Some(&known) if !is_result => return operand(known),
            Some(&known) => self.values[known].is_latest = false,
            None => buffer.join_queue(),
        }
        if is_result {
            buffer.note_queued_write();
        } else if buffer.len() >= WATCHED_BYTES {
            self.watched.push(value);
        }
        self.values.push(Value { home: Arc::downgrade(buffer), bytes: buffer.len(), is_result, is_latest: true });
        self.buffers.push((!is_result).then(|| buffer.clone()));
        self.latest.insert(address, value);
        self.largest_bytes = self.largest_bytes.max(if is_result { buffer.len() } else { 0 });
        operand(value)
    }
}
