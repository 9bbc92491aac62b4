//! Runs a program: drops what nothing needs, fuses neighbouring steps, and holds each temporary only while it is used.

use std::sync::Arc;
use std::time::Instant;

use smallvec::SmallVec;

use super::program::{Input, Op, Operand, Program, Step, Value};
use super::report::Group;
use crate::backend::call::execute;
use crate::backend::chain::{Argument, Chain, Memory, Tensor};
use crate::backend::{Call, Primitive, Source, cpu, cuda};
use crate::error::Result;
use crate::storage::{Buffer, Device, audit};
use crate::strided::Snapshot;

/// The last use of a value that outlives the program.
const KEPT: usize = usize::MAX;

struct Machine {
    values: Vec<Value>,
    buffers: Vec<Option<Arc<Buffer>>>,
    /// For each value, the last step that reads it.
    last_uses: Vec<Option<usize>>,
    /// For each result, the step that makes it.
    makers: Vec<usize>,
    /// The steps that have run.
    done: usize,
}

/// How many steps ran as one pass, and how many results they stored.
struct Ran {
    steps: usize,
    stored: usize,
}

impl Program {
    pub fn run(self, mut log: Option<&mut Vec<Group>>) -> Result<()> {
        let (mut machine, steps) = Machine::new(self);
        let _access = audit::permit();
        while machine.done < steps.len() {
            let (rest, start) = (&steps[machine.done..], log.is_some().then(Instant::now));
            let Ran { steps: count, stored } = machine.run_next(rest)?;
            log.iter_mut()
                .zip(start)
                .for_each(|(log, start)| log.push(Group::of(&rest[..count], stored, start.elapsed())));
            machine.finish(&rest[..count]);
        }
        Ok(())
    }
}

impl Machine {
    /// Also gives the steps that are needed.
    fn new(Program { mut steps, mut values, mut buffers, .. }: Program) -> (Machine, Vec<Step>) {
        for (value, buffer) in values.iter().zip(&mut buffers).filter(|(value, _)| value.is_result) {
            *buffer = value.home.upgrade();
        }
        let kept = |values: &[Value], buffers: &[Option<Arc<Buffer>>]| -> Vec<_> {
            values.iter().zip(buffers).map(|(value, own)| value.is_kept(own).then_some(KEPT)).collect()
        };
        let mut last_uses = kept(&values, &buffers);
        steps.reverse();
        steps.retain(|step| {
            let is_needed = step.writes.iter().any(|out| last_uses[out.value].is_some());
            step.inputs().filter(|_| is_needed).for_each(|input| _ = last_uses[input.value].get_or_insert(0));
            is_needed
        });
        steps.reverse();
        super::layout::choose(&mut steps, &mut values, &mut buffers);
        let (mut last_uses, mut makers) = (kept(&values, &buffers), vec![0; values.len()]);
        for (at, step) in steps.iter().enumerate() {
            step.inputs().for_each(|input| last_uses[input.value] = last_uses[input.value].max(Some(at)));
            step.writes.iter().for_each(|out| makers[out.value] = at);
        }
        (Machine { values, buffers, last_uses, makers, done: 0 }, steps)
    }

    /// Runs the first of these steps, and those that fuse with it.
    fn run_next(&mut self, steps: &[Step]) -> Result<Ran> {
        let (first, is_followed) = (&steps[0], steps.get(1).is_some_and(|next| Chain::takes(next.op.primitive())));
        let ran = match first.op {
            _ if !is_followed => None,
            Op::Convolve(..) | Op::Plain(Primitive::Gemm { .. }) => self.run_with_epilogue(first, &steps[1..])?,
            _ => self.run_chain(steps)?,
        };
        ran.map_or_else(
            || self.with_call(first, |_, call| execute(call)).map(|()| Ran { steps: 1, stored: first.writes.len() }),
            Ok,
        )
    }

    /// The longest run of these steps that fuses.
    fn chain(&self, steps: &[Step]) -> Chain {
        let chain = self.longest_chain(steps);
        // Unrelated steps gain nothing from a GPU's kernel that merging their launches would not, and make it one of a kind.
        match if steps[0].device == Device::Cpu { chain.len() } else { chain.connected_len() } {
            len if len == chain.len() => chain,
            len => self.longest_chain(&steps[..len]),
        }
    }

    fn longest_chain(&self, steps: &[Step]) -> Chain {
        let mut chain = Chain::new(steps[0].device != Device::Cpu);
        for step in steps.iter().take_while(|step| step.device == steps[0].device && Chain::takes(step.op.primitive()))
        {
            let arguments = step.reads.iter().map(|input| match *input {
                Input::Tensor(ref operand) => Argument::Tensor(self.tensor(operand)),
                Input::Number(number) => Argument::Number(number),
            });
            let arguments: SmallVec<[_; 4]> = arguments.collect();
            if !chain.try_push(step.op.primitive(), self.tensor(&step.writes[0]), &arguments) {
                break;
            }
        }
        chain
    }

    fn tensor<'a>(&self, &Operand { value, ref geometry, dtype }: &'a Operand) -> Tensor<'a> {
        Tensor { value, home: self.values[value].home.as_ptr().addr(), geometry, dtype }
    }

    /// Gives a result its own buffer, or else a temporary one.
    fn house(&mut self, value: usize, device: Device) -> Result<()> {
        match &self.buffers[value] {
            Some(home) => home.place().map(|()| home.drop_forms()),
            None => Buffer::new(self.values[value].bytes, device).map(|new| self.buffers[value] = Some(new)),
        }
    }

    fn with_call<T>(&mut self, step: &Step, run: impl FnOnce(&Self, &Call) -> Result<T>) -> Result<T> {
        step.writes.iter().try_for_each(|out| self.house(out.value, step.device))?;
        let operands = self.snapshots(step)?;
        let (writes, mut inputs) = (&operands[..step.writes.len()], operands[step.writes.len()..].iter());
        let source = |input: &Input| match *input {
            Input::Tensor(_) => inputs.next().into(),
            Input::Number(number) => Source::Number(number),
        };
        let reads: SmallVec<[_; 4]> = step.reads.iter().map(source).collect();
        run(self, &Call::new(step.op.primitive(), &writes.iter().collect::<SmallVec<[_; 2]>>(), &reads))
    }

    /// Of a step's results, and then of its inputs.
    fn snapshots(&self, step: &Step) -> Result<Vec<Snapshot>> {
        let snapshot = |operand: &Operand| {
            let buffer = self.buffers[operand.value].clone().expect("a value is stored until its last use");
            Snapshot::new(buffer, operand.geometry.clone(), operand.dtype)
        };
        step.writes.iter().chain(step.inputs()).map(snapshot).collect()
    }

    /// The results that are used after a chain whose first link is step `first`.
    fn stored_by(&self, chain: &Chain, first: usize) -> Vec<usize> {
        let results = chain.links.iter().map(|link| link.out.value);
        results.filter(|&value| self.last_uses[value] >= Some(first + chain.len())).collect()
    }

    /// Whether `result` may be written over `input`, which a chain reads for the last time and in step with it.
    fn may_replace(&self, chain: &Chain, first: usize, result: usize, input: usize) -> bool {
        self.last_uses[input] <= Some(self.makers[result])
            && self.values[input].bytes == self.values[result].bytes
            && chain.is_aligned(self.makers[result] - first, input)
    }

    /// The memory of a value that nothing but this program holds. A GPU's other streams may still be using an input.
    fn spendable(&self, value: usize) -> Option<&Arc<Buffer>> {
        let (own, is_input) = (self.buffers[value].as_ref()?, !self.values[value].is_result);
        let is_sole = [own, own.memory()].map(Arc::strong_count) == [1; 2] && own.is_placed();
        (is_sole && (!is_input || own.device() == Device::Cpu) && self.last_uses[value] != Some(KEPT)).then_some(own)
    }

    /// Houses a chain's results. Memory that was just read is in the cache, so a result takes that over if it may.
    fn house_all(
        &mut self,
        chain: &Chain,
        first: usize,
        stored: &[usize],
        device: Device,
        donors: &[usize],
    ) -> Result<()> {
        for &result in stored {
            let mut spent = donors.iter().filter(|&&input| self.may_replace(chain, first, result, input));
            if let Some(former) = spent.find_map(|&input| self.spendable(input)).cloned() {
                former.drop_forms();
                match &self.buffers[result] {
                    Some(home) => home.take_over(&former),
                    None => self.buffers[result] = Some(former),
                }
            }
            self.house(result, device)?;
        }
        Ok(())
    }

    fn run_chain(&mut self, steps: &[Step]) -> Result<Option<Ran>> {
        let (chain, device) = (self.chain(steps), steps[0].device);
        if chain.len() < 2 {
            return Ok(None);
        }
        let stored = self.stored_by(&chain, self.done);
        let launch = match device {
            Device::Cpu => None,
            _ => match cuda::chain::Launch::new(&chain, &stored) {
                None => return Ok(None),
                launch => launch,
            },
        };
        self.house_all(&chain, self.done, &stored, device, &chain.inputs())?;
        let memory = Memory { buffers: &self.buffers, stored: &stored };
        // SAFETY: every operand was checked against a buffer of its value's size, and a temporary is laid out as densely.
        unsafe {
            match launch {
                Some(launch) => launch.run(device.gpu()?, memory),
                None => cpu::chain::run(&chain, memory),
            }
        }?;
        Ok(Some(Ran { steps: chain.len(), stored: stored.len() }))
    }

    /// Runs a product or a convolution together with the pointwise steps that read its result.
    fn run_with_epilogue(&mut self, head: &Step, rest: &[Step]) -> Result<Option<Ran>> {
        let (chain, result, first) = (self.chain(rest), head.writes[0].value, self.done + 1);
        if head.device != Device::Cpu || !chain.is_pointwise() || !chain.follows(result, self.values[result].bytes) {
            return Ok(None);
        }
        // Another thread may still be reading whatever else was given.
        let stored = self.stored_by(&chain, first);
        let given = head.inputs().map(|input| input.value).chain(chain.inputs()).filter(|&value| value != result);
        let given: Vec<_> = given.filter_map(|value| self.buffers[value].as_ref().map(Arc::as_ptr)).collect();
        if stored.iter().filter_map(|&value| self.buffers[value].as_ref()).any(|own| given.contains(&Arc::as_ptr(own)))
        {
            return Ok(None);
        }
        if self.buffers[result].is_none()
            && let Some(&heir) = stored.iter().find(|&&heir| self.may_replace(&chain, first, heir, result))
        {
            self.house(heir, Device::Cpu)?;
            self.buffers[result] = self.buffers[heir].clone();
        }
        self.house(result, Device::Cpu)?;
        self.house_all(&chain, first, &stored, Device::Cpu, &[result])?;
        self.with_call(head, |machine, call| {
            let memory = Memory { buffers: &machine.buffers, stored: &stored };
            // SAFETY: as in `run_chain`, and the chain has just been found to be an epilogue.
            unsafe {
                match cpu::chain::execute_with(call, &chain, memory, result)? {
                    true => Ok(()),
                    false => cpu::chain::run(&chain, memory),
                }
            }
        })?;
        let address = |value: usize| self.buffers[value].as_ref().map(|own| own.address());
        let is_apart = !stored.iter().any(|&own| address(own) == address(result));
        Ok(Some(Ran { steps: 1 + chain.len(), stored: stored.len() + usize::from(is_apart) }))
    }

    /// Frees what these steps were the last to use.
    fn finish(&mut self, steps: &[Step]) {
        self.done += steps.len();
        for operand in steps.iter().flat_map(|step| step.inputs().chain(&step.writes)) {
            if self.last_uses[operand.value] < Some(self.done) {
                self.buffers[operand.value] = None;
            }
        }
    }
}

/// Releases the buffers, even after an error or a panic. Those that were not written then say so when they are used.
impl Drop for Machine {
    fn drop(&mut self) {
        for (at, value) in self.values.iter().enumerate().filter(|(_, value)| value.is_latest) {
            let Some(buffer) = value.home.upgrade() else { continue };
            if self.last_uses[at] == Some(KEPT) && self.makers[at] >= self.done {
                buffer.mark_lost();
            }
            buffer.leave_queue(value.is_result);
        }
    }
}
