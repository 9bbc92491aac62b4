//! Joins neighbouring instructions of plain arithmetic into formulas.

use smallvec::SmallVec;

use super::arithmetic::{Formula, MOST_CELLS, Op};
use super::instructions::{Home, Id, Instruction, Operation, Script};

const MOST_MERGED: usize = 16;

fn ops_of(instruction: &Instruction) -> Option<[Op; 2]> {
    if let Operation::Map { arithmetic, .. } = instruction.operation { arithmetic } else { None }
}

impl Script {
    pub(super) fn merge_arithmetic(&mut self) {
        let mut last_uses = vec![0; self.registers.len()];
        for (at, instruction) in self.body.iter().enumerate() {
            instruction.inputs.iter().for_each(|&id| last_uses[id] = at);
        }
        let mut rest = std::collections::VecDeque::from(std::mem::take(&mut self.body));
        let total = rest.len();
        while !rest.is_empty() {
            let (first, body) = (total - rest.len(), &*rest.make_contiguous());
            let dtype = |instruction: &Instruction| self.registers[instruction.out].dtype;
            let is_alike = |other: &&Instruction| ops_of(other).is_some() && dtype(other) == dtype(&body[0]);
            let most = body.iter().take(MOST_MERGED).take_while(is_alike).count();
            // Only the last result leaves a formula.
            let is_closed = |&len: &usize| {
                let stays = |id: Id| matches!(self.registers[id].home, Home::Slot(_)) && last_uses[id] < first + len;
                body[..len - 1].iter().all(|instruction| stays(instruction.out))
            };
            let merged = (2..=most).rev().filter(is_closed).find_map(|len| Some((merged(&body[..len])?, len)));
            match merged {
                Some((instruction, len)) => {
                    rest.drain(..len);
                    self.body.push(instruction)
                }
                None => self.body.extend(rest.pop_front()),
            }
        }
    }
}

/// `None` if it would have too many cells.
fn merged(run: &[Instruction]) -> Option<Instruction> {
    let mut inputs = SmallVec::new();
    for &id in run.iter().flat_map(|instruction| &instruction.inputs) {
        if !inputs.contains(&id) && run.iter().all(|instruction| instruction.out != id) {
            inputs.push(id);
        }
    }
    let (mut cells, mut steps, mut running) = (inputs.to_vec(), Vec::new(), None);
    for (at, instruction) in run.iter().enumerate() {
        let cell = |id: Id| cells.iter().position(|&own| own == id).expect("it is an input, or was set aside");
        let ([forward, reversed], x, y) = (ops_of(instruction)?, instruction.inputs[0], *instruction.inputs.last()?);
        if running != Some(x) && running != Some(y) {
            steps.push((Op::Load, cell(x)));
        }
        steps.push(match () {
            _ if instruction.inputs.len() == 1 => (forward, 0),
            _ if running == Some(y) && x != y => (reversed, cell(x)),
            _ => (forward, cell(y)),
        });
        running = Some(instruction.out);
        let uses =
            |later: &[Instruction]| later.iter().flat_map(|x| &x.inputs).filter(|&&id| Some(id) == running).count();
        if uses(&run[at + 1..]) > uses(&run[at + 1..run.len().min(at + 2)]).min(1) {
            steps.push((Op::Save, cells.len()));
            cells.push(instruction.out);
        }
    }
    let is_packed = run.iter().all(|x| matches!(x.operation, Operation::Map { is_packed: true, .. }));
    let operation = Operation::Formula { formula: Formula(steps), is_packed };
    (cells.len() <= MOST_CELLS).then_some(Instruction { operation, is_per_row: false, out: running?, inputs })
}
