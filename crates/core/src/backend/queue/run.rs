//! Runs a program: drops what nothing needs, fuses neighbouring steps, and holds each temporary only while it is used.

use std::sync::Arc;
use std::time::Instant;

use super::program::{Input, Operand, Program, Step, Value};
use super::report::Group;
use crate::backend::call::execute;
use crate::backend::cpu::chain::{Argument, Chain, Tensor};
use crate::backend::{Call, Source};
use crate::error::Result;
use crate::storage::{Buffer, Device, audit};
use crate::strided::Snapshot;

/// The last use of a value that outlives the program.
const KEPT: usize = usize::MAX;

struct Machine {
    values: Vec<Value>,
    /// For each value, the last step that reads it.
    last_uses: Vec<Option<usize>>,
    /// The steps that have run.
    done: usize,
    /// For each result, the step that makes it.
    makers: Vec<usize>,
}

impl Program {
    pub fn run(self, mut log: Option<&mut Vec<Group>>) -> Result<()> {
        let (mut machine, mut steps) = Machine::new(self);
        super::layout::choose(&mut steps, &machine.values);
        let _access = audit::permit();
        while machine.done < steps.len() {
            let (rest, start) = (&steps[machine.done..], log.is_some().then(Instant::now));
            let chain = machine.chain(rest);
            let group = &rest[..chain.as_ref().map_or(1, Chain::len)];
            let stored = match chain {
                Some(chain) => machine.run_chain(chain, group)?,
                None => machine.run_step(&group[0])?,
            };
            log.iter_mut().zip(start).for_each(|(log, start)| log.push(Group::of(group, stored, start.elapsed())));
            machine.finish(group);
        }
        Ok(())
    }
}

impl Machine {
    /// Also gives the steps that are needed.
    fn new(Program { mut steps, mut values, .. }: Program) -> (Machine, Vec<Step>) {
        for value in values.iter_mut().filter(|value| value.is_result) {
            value.memory = value.home.upgrade();
        }
        let is_kept = |value: &Value| value.is_result && value.is_latest && value.memory.is_some();
        let mut last_uses: Vec<_> = values.iter().map(|value| is_kept(value).then_some(KEPT)).collect();
        steps.reverse();
        steps.retain(|step| {
            let is_needed = step.writes.iter().any(|out| last_uses[out.value].is_some());
            step.inputs().filter(|_| is_needed).for_each(|input| _ = last_uses[input.value].get_or_insert(0));
            is_needed
        });
        steps.reverse();
        let mut makers = vec![0; values.len()];
        for (at, step) in steps.iter().enumerate() {
            step.inputs().for_each(|input| last_uses[input.value] = last_uses[input.value].max(Some(at)));
            step.writes.iter().for_each(|out| makers[out.value] = at);
        }
        (Machine { values, last_uses, done: 0, makers }, steps)
    }

    /// The longest run of these steps that fuses, if that is more than one.
    fn chain(&self, steps: &[Step]) -> Option<Chain> {
        if !steps.get(..2)?.iter().all(|step| Chain::takes(step.op.primitive())) {
            return None;
        }
        let mut chain = Chain::default();
        for step in steps {
            let argument = |input| match input {
                &Input::Tensor(ref operand) => Argument::Tensor(self.tensor(operand)),
                &Input::Number(number) => Argument::Number(number),
            };
            let arguments: smallvec::SmallVec<[_; 4]> = step.reads.iter().map(argument).collect();
            if !chain.try_push(step.op.primitive(), self.tensor(&step.writes[0]), &arguments) {
                break;
            }
        }
        (chain.len() > 1).then_some(chain)
    }

    fn tensor<'a>(&self, &Operand { value, ref geometry, dtype }: &'a Operand) -> Tensor<'a> {
        Tensor { value, home: self.values[value].home.as_ptr().addr(), geometry, dtype }
    }

    /// Gives a result its own buffer, or else a temporary one.
    fn house(&mut self, value: usize) -> Result<()> {
        let Value { memory, bytes, .. } = &mut self.values[value];
        match memory {
            Some(home) => home.drop_forms(),
            None => *memory = Some(Buffer::new(*bytes, Device::Cpu)?),
        }
        Ok(())
    }

    fn snapshot(&self, operand: &Operand) -> Result<Snapshot> {
        let memory = self.values[operand.value].memory.clone().expect("a value is stored until its last use");
        Snapshot::new(memory, operand.geometry.clone(), operand.dtype)
    }

    /// Gives the number of results that it stored.
    fn run_step(&mut self, step: &Step) -> Result<usize> {
        step.writes.iter().try_for_each(|out| self.house(out.value))?;
        let snapshots = |operands: &mut dyn Iterator<Item = &Operand>| -> Result<Vec<_>> {
            operands.map(|operand| self.snapshot(operand)).collect()
        };
        let (writes, inputs) = (snapshots(&mut step.writes.iter())?, snapshots(&mut step.inputs())?);
        let mut inputs = inputs.iter();
        let source = |input: &Input| match *input {
            Input::Tensor(_) => inputs.next().into(),
            Input::Number(number) => Source::Number(number),
        };
        let reads: Vec<_> = step.reads.iter().map(source).collect();
        execute(&Call::new(step.op.primitive(), &writes.iter().collect::<Vec<_>>(), &reads)).map(|()| writes.len())
    }

    fn run_chain(&mut self, chain: Chain, steps: &[Step]) -> Result<usize> {
        let (end, mut stored) = (self.done + steps.len(), Vec::new());
        for (link, out) in steps.iter().map(|step| &step.writes[0]).enumerate() {
            if self.last_uses[out.value] < Some(end) {
                continue;
            }
            if self.values[out.value].memory.is_none() {
                // Memory that was just read is in the cache, so a temporary takes over that of an input which ends here.
                let is_spent = |&input: &usize| {
                    let Value { memory, bytes, .. } = &self.values[input];
                    self.last_uses[input] <= Some(self.done + link)
                        && *bytes == self.values[out.value].bytes
                        && memory.as_ref().is_some_and(|own| Arc::strong_count(own) == 1 && own.queues() == 0)
                };
                let spent = chain.inputs_aligned_with(link).find(is_spent);
                self.values[out.value].memory = spent.and_then(|input| self.values[input].memory.clone());
            }
            self.house(out.value)?;
            stored.push(out.value);
        }
        let memory = |value: usize| self.values[value].memory.as_ref();
        // SAFETY: every operand was checked against a buffer of its value's size, and a temporary is laid out as densely.
        unsafe { chain.run(&memory, &stored) }.map(|()| stored.len())
    }

    /// Frees what these steps were the last to use.
    fn finish(&mut self, steps: &[Step]) {
        self.done += steps.len();
        for operand in steps.iter().flat_map(|step| step.inputs().chain(&step.writes)) {
            if self.last_uses[operand.value] < Some(self.done) {
                self.values[operand.value].memory = None;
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
