//! Chooses the layout of the images that only a program sees.
//!
//! Convolutions take and give either layout. The images that pointwise calls and pooling join must share one, and it is
//! channels-last if that suits the convolutions around them. Any other call that reads one gets a contiguous copy, and
//! so does the user who holds one.

use std::sync::{Arc, Weak};

use super::program::{Input, Op, Operand, Step, Value};
use crate::backend::cpu::channels_last_gain;
use crate::backend::{Primitive, Role};
use crate::geometry::MemoryFormat;
use crate::storage::{Buffer, Device};

/// Roughly the cycles that copying an element to the other layout takes.
const COPY_COST: f32 = 0.6;
/// The same for a copy that outlives the program, whose memory is not in the cache.
const KEPT_COST: f32 = 1.2;

/// Sets of values that must lie alike.
struct Sets(Vec<usize>);

impl Sets {
    fn root(&mut self, mut value: usize) -> usize {
        while self.0[value] != value {
            (self.0[value], value) = (self.0[self.0[value]], self.0[value]);
        }
        value
    }

    fn join(&mut self, a: usize, b: usize) {
        let roots = [self.root(a), self.root(b)];
        self.0[roots[0]] = roots[1];
    }
}

/// Whether a step takes this input in either layout, if it is all of a value.
fn is_flexible(step: &Step, input: &Operand) -> bool {
    match step.op {
        Op::Convolve(_, Role::Output) => step.inputs().next().is_some_and(|images| std::ptr::eq(images, input)),
        Op::MaxPool(_) => true,
        Op::Plain(Primitive::Map { .. } | Primitive::Copy { .. }) => {
            input.geometry.sizes() == step.writes[0].geometry.sizes()
        }
        _ => false,
    }
}

pub fn choose(steps: &mut Vec<Step>, values: &mut Vec<Value>, buffers: &mut Vec<Option<Arc<Buffer>>>) {
    if !steps.iter().any(|step| matches!(step.op, Op::Convolve(..)))
        || steps.iter().any(|step| step.device != Device::Cpu)
    {
        return;
    }
    let is_kept: Vec<bool> = values.iter().zip(&*buffers).map(|(value, own)| value.is_kept(own)).collect();
    let choice = decide(steps, values, &is_kept);
    rewrite(choice, &is_kept, steps, values, buffers);
}

struct Choice {
    /// The plain form of each value that becomes channels-last.
    changed: Vec<Option<Operand>>,
    /// The step and the position among its inputs of each read that needs the contiguous layout.
    plain_reads: Vec<(usize, usize)>,
}

fn decide(steps: &[Step], values: &[Value], is_kept: &[bool]) -> Choice {
    let (mut sets, mut gains) = (Sets((0..values.len()).collect()), vec![0f32; values.len()]);
    let mut made: Vec<Option<&Operand>> = vec![None; values.len()];
    let mut is_fixed: Vec<bool> = values.iter().map(|value| !value.is_result).collect();
    let (mut plain_reads, mut is_copied) = (Vec::new(), is_kept.to_vec());
    for (at, step) in steps.iter().enumerate() {
        let (out, mut is_bound) = (&step.writes[0], false);
        for (position, input) in step.inputs().enumerate() {
            let Operand { value, ref geometry, dtype } = *input;
            let is_whole = |made: &Operand| (made.geometry.sizes(), made.dtype) == (geometry.sizes(), dtype);
            if made[value].is_some_and(is_whole) && geometry.is_contiguous() && is_flexible(step, input) {
                if !matches!(step.op, Op::Convolve(..)) {
                    sets.join(value, out.value);
                }
                continue;
            }
            is_bound |= is_flexible(step, input) && !matches!(step.op, Op::Convolve(..));
            plain_reads.push((at, position));
            if !std::mem::replace(&mut is_copied[value], true) {
                gains[value] -= COPY_COST * made[value].map_or(0, |made| made.geometry.numel()) as f32;
            }
        }
        match (step.op, &step.reads[..]) {
            (Op::Convolve(convolution, Role::Output), [Input::Tensor(images), Input::Tensor(weight), ..]) => {
                let gain = channels_last_gain(&convolution, out.geometry.sizes()[0], weight.geometry.sizes())
                    * out.geometry.numel() as f32;
                [images, out].into_iter().for_each(|operand| gains[operand.value] += gain);
            }
            (Op::MaxPool(_) | Op::Plain(Primitive::Map { .. } | Primitive::Copy { .. }), _) => {}
            _ => is_bound = true,
        }
        for own in &step.writes {
            made[own.value] = Some(own);
            sets.join(own.value, out.value);
            gains[own.value] -= if is_kept[own.value] { KEPT_COST * own.geometry.numel() as f32 } else { 0.0 };
            is_fixed[own.value] |= is_bound || own.geometry.ndim() != 4 || !own.geometry.is_contiguous();
        }
    }
    let mut totals = vec![0f32; values.len()];
    for value in 0..values.len() {
        totals[sets.root(value)] += if is_fixed[value] { f32::NEG_INFINITY } else { gains[value] };
    }
    let plain = |(value, made): (usize, &Option<&Operand>)| made.filter(|_| totals[sets.root(value)] > 0.0).cloned();
    Choice { changed: made.iter().enumerate().map(plain).collect(), plain_reads }
}

fn rewrite(
    Choice { changed, plain_reads }: Choice,
    is_kept: &[bool],
    steps: &mut Vec<Step>,
    values: &mut Vec<Value>,
    buffers: &mut Vec<Option<Arc<Buffer>>>,
) {
    let (mut plain_reads, mut copies) = (plain_reads.into_iter().peekable(), vec![None; changed.len()]);
    for (at, mut step) in std::mem::take(steps).into_iter().enumerate() {
        let inputs = step.reads.iter_mut().filter_map(|x| if let Input::Tensor(x) = x { Some(x) } else { None });
        for (position, input) in inputs.enumerate() {
            match (plain_reads.next_if_eq(&(at, position)), &changed[input.value]) {
                (_, None) => {}
                (None, Some(plain)) => *input = turned(plain),
                (Some(_), Some(plain)) => {
                    input.value = *copies[plain.value].get_or_insert_with(|| copy(plain, steps, values, buffers))
                }
            }
        }
        let results: Vec<&Operand> = step.writes.iter().filter_map(|out| changed[out.value].as_ref()).collect();
        step.writes.iter_mut().filter(|out| changed[out.value].is_some()).for_each(|out| *out = turned(out));
        steps.push(step);
        for plain in results {
            if is_kept[plain.value] {
                // The copy takes over the user's buffer.
                let copy = copy(plain, steps, values, buffers);
                values.swap(plain.value, copy);
                buffers.swap(plain.value, copy);
                copies[plain.value] = Some(copy);
            }
            buffers[plain.value] = None;
        }
    }
}

fn turned(plain: &Operand) -> Operand {
    Operand {
        geometry: plain.geometry.packed_as(MemoryFormat::ChannelsLast).expect("it has four dimensions"),
        ..*plain
    }
}

/// Adds a step that makes a new temporary, which is `plain` again.
fn copy(
    plain: &Operand,
    steps: &mut Vec<Step>,
    values: &mut Vec<Value>,
    buffers: &mut Vec<Option<Arc<Buffer>>>,
) -> usize {
    let (value, bytes) = (values.len(), values[plain.value].bytes);
    values.push(Value { home: Weak::new(), bytes, is_result: true, is_latest: false });
    buffers.push(None);
    let (writes, reads) = (vec![Operand { value, ..plain.clone() }], vec![Input::Tensor(turned(plain))]);
    steps.push(Step { op: Op::Plain(Primitive::Copy { conjugate: false }), device: Device::Cpu, writes, reads });
    value
}
