//! Chooses the layout of the images that only a program sees.
//!
//! Convolutions take and give either layout. The images that pointwise calls and pooling join must share one, and it is
//! channels-last if that suits the convolutions around them.

use std::sync::Arc;

use super::program::{Input, Op, Operand, Step};
use crate::backend::cpu::channels_last_gain;
use crate::backend::{Primitive, Role};
use crate::geometry::{Geometry, MemoryFormat};
use crate::storage::{Buffer, Device};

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

/// Only a value with no buffer yet may change.
pub fn choose(steps: &mut [Step], buffers: &[Option<Arc<Buffer>>]) {
    if !steps.iter().any(|step| matches!(step.op, Op::Convolve(..)))
        || steps.iter().any(|step| step.device != Device::Cpu)
    {
        return;
    }
    let (mut sets, mut gains) = (Sets((0..buffers.len()).collect()), vec![0f32; buffers.len()]);
    let mut made: Vec<Option<&Geometry>> = vec![None; buffers.len()];
    let mut is_fixed: Vec<bool> = buffers.iter().map(Option::is_some).collect();
    for step in steps.iter() {
        let out = &step.writes[0];
        step.writes.iter().for_each(|out| made[out.value] = Some(&out.geometry));
        for Operand { value, geometry, .. } in step.inputs().chain(&step.writes) {
            let is_whole = made[*value].is_some_and(|made| made.sizes() == geometry.sizes()) && geometry.offset() == 0;
            is_fixed[*value] |= !(is_whole && geometry.ndim() == 4 && geometry.is_contiguous());
        }
        match (step.op, &step.reads[..]) {
            (Op::Convolve(convolution, Role::Output), [Input::Tensor(images), Input::Tensor(weight), ..]) => {
                let gain = channels_last_gain(&convolution, out.geometry.sizes()[0], weight.geometry.sizes())
                    * out.geometry.numel() as f32;
                [images, out].into_iter().for_each(|operand| gains[operand.value] += gain);
                is_fixed[weight.value] = true;
            }
            (Op::MaxPool(_) | Op::Plain(Primitive::Map { .. } | Primitive::Copy { .. }), _) => {
                let is_image = |input: &&Operand| {
                    matches!(step.op, Op::MaxPool(_)) || input.geometry.sizes() == out.geometry.sizes()
                };
                step.inputs().filter(is_image).chain(&step.writes).for_each(|other| sets.join(other.value, out.value));
            }
            _ => step.inputs().chain(&step.writes).for_each(|operand| is_fixed[operand.value] = true),
        }
    }
    let mut totals = vec![0f32; buffers.len()];
    for value in (0..buffers.len()).filter(|&value| is_fixed[value] || made[value].is_some()) {
        totals[sets.root(value)] += if is_fixed[value] { f32::NEG_INFINITY } else { gains[value] };
    }
    for step in steps {
        let inputs = step.reads.iter_mut().filter_map(|x| if let Input::Tensor(x) = x { Some(x) } else { None });
        for Operand { geometry, .. } in inputs.chain(&mut step.writes).filter(|x| totals[sets.root(x.value)] > 0.0) {
            *geometry = geometry.packed_as(MemoryFormat::ChannelsLast).expect("it has four dimensions");
        }
    }
}
