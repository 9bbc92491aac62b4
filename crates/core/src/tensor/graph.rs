//! The plain types of the autograd graph. `record` builds it and `autograd` runs it.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::saved::{Saved, SavedHistory, SavedValue};
use super::{Data, Tensor, WeakTensor};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::{Dims, Geometry};
use crate::storage::Device;
use crate::storage::batch::Levels;

/// One gradient for each input or output of a node; `None` stands for zeros.
pub type Gradients = SmallVec<[Option<Tensor>; 3]>;

/// One output of a node.
#[derive(Clone)]
pub(crate) struct Edge {
    pub node: Arc<Node>,
    pub output: usize,
}

/// An input that requires grad or has a tangent, and what its gradient is brought to.
pub(crate) struct Input {
    pub edge: Edge,
    pub sizes: Dims,
    pub dtype: DType,
    pub device: Device,
    pub levels: Levels,
}

pub(crate) type Inputs = SmallVec<[Option<Input>; 2]>;

/// A recorded operation, or the end of the graph at a leaf.
pub struct Node {
    pub(crate) name: &'static str,
    /// Greater than that of every node that this one leads to.
    pub(crate) sequence: u64,
    /// The sequence number, or a later one if its tangents have been replaced. Views compare it with what they saw.
    pub(crate) revision: AtomicU64,
    pub(crate) inputs: Inputs,
    pub(crate) outputs: usize,
    pub(crate) rule: Rule,
    /// Whether it leads to a leaf. If not, it is there only for its tangents.
    pub(crate) is_reverse: bool,
    /// A view's node that was made afresh when its base changed, and finds its tangents in the base's on demand.
    pub(crate) follows_base: bool,
    /// Whether it was recorded under `compile`, where its gradient then runs too.
    pub(crate) is_compiled: bool,
    /// A bit for each dual level at which it has tangents.
    pub(crate) duals: AtomicU32,
    pub(crate) state: Mutex<NodeState>,
}

pub(crate) enum Rule {
    Leaf,
    /// It only carries tangents.
    Tangents,
    Formula(Box<dyn Formula>),
    /// The output shows part of the input's memory.
    View(Box<Window>),
    /// The output is the first input, with the second written over part of it.
    Overwrite(Box<Window>),
}

#[derive(Default)]
pub(crate) struct NodeState {
    pub saved: Vec<Saved>,
    /// Whether a backward pass has released the saved values.
    pub freed: bool,
    /// By id, and so in order of registration.
    pub hooks: BTreeMap<u64, Registered>,
    /// The tensors whose `grad` receives the gradient of an output.
    pub keepers: Vec<(usize, WeakTensor)>,
    pub tangents: Vec<Tangents>,
    /// Whatever the host wants to keep with the node.
    pub metadata: Option<Arc<dyn Any + Send + Sync>>,
}

/// Those of a node's outputs, at one dual level.
#[derive(Clone)]
pub(crate) struct Tangents {
    pub level: u64,
    pub bit: u32,
    pub values: Gradients,
}

/// How one tensor lies in the memory of another.
pub(crate) struct Window {
    pub outer: Placement,
    pub inner: Placement,
}

#[derive(Clone)]
pub(crate) struct Placement {
    pub geometry: Geometry,
    pub dtype: DType,
    pub conj: bool,
}

impl From<&Data> for Placement {
    fn from(data: &Data) -> Placement {
        Placement { geometry: data.geometry.clone(), dtype: data.dtype, conj: data.conj }
    }
}

/// The backward step of an operation. It must hold no tensors: those go through the node's saved values.
pub trait Formula: Any + Send + Sync {
    fn backward(&self, context: &Context) -> Result<Gradients>;

    /// The outputs' tangents from the inputs'. With `None` they come from `backward`, whose transpose they are.
    fn tangents(&self, _context: &Context, _given: &[Option<Tensor>]) -> Option<Result<Gradients>> {
        None
    }

    /// What the profiler calls it, if not by the name of its node.
    fn label(&self) -> Option<String> {
        None
    }
}

/// A callback on a tensor's gradient, which it may replace, or on a leaf whose `grad` has been updated.
pub trait Hook: Any + Send + Sync {
    fn call(&self, tensor: &Tensor) -> Result<Option<Tensor>>;

    /// As a node's hook it may replace the first list. The last has the gradients of the node's outputs.
    fn call_on_node(&self, _gradients: &[&[Option<Tensor>]]) -> Result<Option<Gradients>> {
        Ok(None)
    }
}

/// When a hook runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HookStage {
    Gradient,
    Accumulated,
    BeforeNode,
    AfterNode,
}

#[derive(Clone)]
pub(crate) struct Registered {
    pub output: usize,
    pub stage: HookStage,
    pub hook: Arc<dyn Hook>,
}

pub(crate) fn next_sequence_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

impl Node {
    pub(crate) fn new(name: &'static str, inputs: Inputs, outputs: usize, rule: Rule, saved: Vec<Saved>) -> Arc<Node> {
        let (state, sequence) = (Mutex::new(NodeState { saved, ..NodeState::default() }), next_sequence_number());
        let is_reverse = matches!(rule, Rule::Leaf) || inputs.iter().flatten().any(|input| input.edge.node.is_reverse);
        let (follows_base, duals, revision) = (false, 0.into(), sequence.into());
        let is_compiled = crate::backend::queue::is_queueing();
        rtensor_cuda::Streams::note_history();
        Arc::new(Node {
            name,
            sequence,
            revision,
            inputs,
            outputs,
            rule,
            is_reverse,
            follows_base,
            is_compiled,
            duals,
            state,
        })
    }

    #[inline]
    pub(crate) fn dual_bits(&self) -> u32 {
        match &self.inputs[..] {
            [Some(base)] if self.follows_base => base.edge.node.dual_bits(),
            _ => self.duals.load(Relaxed),
        }
    }

    #[inline]
    pub(crate) fn is_live(&self) -> bool {
        self.is_reverse || self.dual_bits() != 0
    }

    /// The name of the operation that was recorded.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Tells this node from every other, and grows with the time of recording.
    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    /// The leaf that the graph ends in here, while that is alive.
    pub fn leaf(&self) -> Option<Tensor> {
        self.state.lock().keepers.first().filter(|_| self.is_leaf())?.1.upgrade()
    }

    /// What the host keeps with the node, which is `first` if there was nothing yet.
    pub fn metadata_or(&self, first: Arc<dyn Any + Send + Sync>) -> Arc<dyn Any + Send + Sync> {
        self.state.lock().metadata.get_or_insert_with(|| first.clone()).clone()
    }

    pub fn is_leaf(&self) -> bool {
        matches!(self.rule, Rule::Leaf)
    }

    pub fn formula(&self) -> Option<&dyn Formula> {
        if let Rule::Formula(formula) = &self.rule { Some(&**formula) } else { None }
    }

    /// The node and output that each input came from.
    pub fn next(&self) -> impl Iterator<Item = Option<(&Arc<Node>, usize)>> {
        let edges = self.inputs.iter().map(|input| input.as_ref().map(|input| (&input.edge.node, input.edge.output)));
        edges.map(|edge| edge.filter(|(node, _)| node.is_reverse))
    }

    fn take_edges(&mut self, unvisited: &mut SmallVec<[Arc<Node>; 4]>) {
        unvisited.extend(self.inputs.drain(..).flatten().map(|input| input.edge.node));
        if !self.state.get_mut().tangents.is_empty() {
            crate::storage::drop_link(std::mem::take(&mut self.state.get_mut().tangents));
        }
        for saved in self.state.get_mut().saved.drain(..) {
            if let Saved::Tensor { history: SavedHistory::Edge(edge), .. } = saved {
                unvisited.push(edge.node);
            }
        }
    }
}

impl Drop for Node {
    /// A loop, since recursion would overflow the stack on a long chain.
    fn drop(&mut self) {
        let mut unvisited = SmallVec::new();
        self.take_edges(&mut unvisited);
        while let Some(node) = unvisited.pop() {
            if let Some(mut node) = Arc::into_inner(node) {
                node.take_edges(&mut unvisited);
            }
        }
    }
}

/// What a [`Formula`] can see. While it finds tangents, the gradients are ones.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub(crate) node: &'a Arc<Node>,
    pub(crate) grads: &'a [Option<Tensor>],
    pub(crate) saved: &'a [Saved],
    pub(crate) needed: &'a [bool],
    /// Whether the gradient must be composed of operators, since it is recorded or batched. Saved values then get their
    /// history back.
    pub(crate) differentiable: bool,
    /// Whether this pass frees the saved values.
    pub is_last: bool,
    pub(crate) differentiate: Differentiate,
}

/// Runs a pass of its own: the gradients of some inputs, if they have any, from those of some outputs.
pub(crate) type Differentiate = fn(&[(Tensor, Option<Tensor>)], &[Tensor]) -> Result<Vec<Option<Tensor>>>;

impl Context<'_> {
    /// The gradient of the only output.
    pub fn grad(&self) -> &Tensor {
        self.grads[0].as_ref().expect("a node runs only when it has a gradient")
    }

    pub fn grads(&self) -> &[Option<Tensor>] {
        self.grads
    }

    /// For each input, whether this pass wants its gradient.
    pub fn needed(&self) -> &[bool] {
        self.needed
    }

    /// The gradient of each input that this pass wants.
    pub(crate) fn each_needed(&self, gradient: &dyn Fn(&Context, usize) -> Result<Tensor>) -> Result<Gradients> {
        self.needed
            .iter()
            .enumerate()
            .map(|(input, needed)| needed.then(|| gradient(self, input)).transpose())
            .collect()
    }

    /// The shape of an input that requires grad.
    pub(crate) fn sizes(&self, input: usize) -> &[usize] {
        &self.node.inputs[input].as_ref().expect("the input requires grad").sizes
    }

    /// A saved input. A number comes as a 0-dim tensor.
    pub(crate) fn input(&self, index: usize) -> Result<Tensor> {
        self.unpack(&self.saved[index], self.differentiable)
    }

    /// The saved first output.
    pub(crate) fn output(&self) -> Result<Tensor> {
        self.input(self.node.inputs.len())
    }

    /// Each saved output, and its gradient if it has one.
    pub(crate) fn outputs<const N: usize>(&self) -> Result<[(Tensor, Option<Tensor>); N]> {
        let saved = (0..N).map(|i| Ok((self.input(self.node.inputs.len() + i)?, self.grads[i].clone())));
        Ok(saved.collect::<Result<Vec<_>>>()?.try_into().expect("there are N of them"))
    }

    /// Everything that a custom function saved.
    pub fn saved_tensors(&self) -> Result<Vec<Tensor>> {
        self.saved.iter().map(|saved| self.unpack(saved, true)).collect()
    }

    fn unpack(&self, saved: &Saved, with_history: bool) -> Result<Tensor> {
        let (alias, version, history) = match saved {
            Saved::Tensor { value: SavedValue::Plain(alias), version, history } => (alias, *version, history),
            Saved::Number(number) => {
                return Tensor::from_scalars([*number].into_iter(), &[], self.grad().dtype().computed());
            }
            Saved::Tensor { .. } => unreachable!("the engine unpacks a node's values before it runs"),
            Saved::Nothing => unreachable!("{} reads a value that it did not declare", self.node.name),
        };
        ensure!(
            alias.version() == version,
            Runtime,
            "a {} tensor of shape {:?} that the gradient of {} needs has been modified by an inplace operation{}: \
             expected version {version}, got version {}",
            alias.dtype(),
            alias.sizes(),
            self.node.name,
            match *alias.storage().writer().lock() {
                (name, left) if left > version => format!(", {name}"),
                _ => String::new(),
            },
            alias.version()
        );
        let edge = match history {
            SavedHistory::Edge(edge) if with_history => edge.clone(),
            &SavedHistory::OwnOutput(output) if with_history => Edge { node: self.node.clone(), output },
            _ => return Ok(alias.clone()),
        };
        Ok(alias.with_edge(Some(edge)))
    }
}
