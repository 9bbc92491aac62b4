//! Runs the graph backwards. No lock is held while a node runs, so a formula or hook may start a pass of its own.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::accumulate::{add_to_grad, sum};
use super::hooks::run_node_hooks;
use super::{Pass, Root, is_anomaly_enabled};
use crate::backend::batched::scope;
use crate::backend::queue;
use crate::error::Result;
use crate::profile::{self, Kind, Span};
use crate::record::{is_grad_enabled, is_recording, with_grad};
use crate::storage::batch;
use crate::tensor::Tensor;
use crate::tensor::graph::{Context, Edge, Gradients, HookStage, Input, Node, Registered, Rule};
use crate::tensor::saved::Saved;

/// A node's part in one pass.
struct Task {
    node: Arc<Node>,
    /// The task behind each input that requires grad.
    sources: SmallVec<[Option<usize>; 2]>,
    /// A leaf is finished as soon as this, its oldest user, has run.
    oldest_user: u64,
    /// Whether the pass wants the gradient of one of this node's outputs.
    wanted: bool,
    grads: Gradients,
}

pub struct Graph {
    tasks: Vec<Task>,
    /// Every task after all those that feed it.
    order: Vec<usize>,
    /// For each requested input, its task and output if the graph has it.
    requested: Vec<Option<(usize, usize)>>,
}

fn required_edge(tensor: &Tensor, role: &str, position: usize) -> Result<Edge> {
    scope::check_not_escaped(&tensor.levels())?;
    tensor
        .reverse_edge()
        .ok_or_else(|| error!(Runtime, "expected {role} {position} to require grad, got a tensor that does not"))
}

fn root_gradient((root, grad): &Root) -> Result<Tensor> {
    let Some(grad) = grad else {
        ensure!(
            root.numel() == 1 && root.dtype().is_float(),
            Runtime,
            "expected a real output with one element, or an explicit gradient, got a {} output of shape {:?}",
            root.dtype(),
            root.sizes()
        );
        return root.new_full(&root.sizes(), 1.into());
    };
    let dtype = if grad.dtype().is_complex() == root.dtype().is_complex() { grad.dtype() } else { root.dtype() };
    grad.check_is_gradient_of(&root.sizes(), dtype)?;
    if grad.ndim() > 0 {
        root.device().check_same(grad.device())?;
    }
    grad.to_device(root.device())
}

impl Graph {
    pub fn new(roots: &[Root], inputs: &[Tensor]) -> Result<Graph> {
        let mut tasks: Vec<Task> = Vec::with_capacity(16);
        let mut known = FxHashMap::with_capacity_and_hasher(16, Default::default());
        let mut task_of = |tasks: &mut Vec<Task>, node: &Arc<Node>| {
            *known.entry(node.sequence).or_insert_with(|| {
                let (node, grads) = (node.clone(), (0..node.outputs).map(|_| None).collect());
                tasks.push(Task {
                    node,
                    sources: smallvec![],
                    oldest_user: u64::MAX,
                    wanted: inputs.is_empty(),
                    grads,
                });
                tasks.len() - 1
            })
        };
        for (position, root) in roots.iter().enumerate() {
            let edge = required_edge(&root.0, "output", position)?;
            let task = task_of(&mut tasks, &edge.node);
            sum(&mut tasks[task].grads[edge.output], root_gradient(root)?.to_dtype(root.0.dtype())?)?;
        }
        let edges = inputs.iter().enumerate().map(|(position, input)| required_edge(input, "input", position));
        let edges = edges.collect::<Result<SmallVec<[Edge; 4]>>>()?;
        // A node leads only to older ones, so what lies behind the oldest input need not be seen.
        let oldest = edges.iter().map(|edge| edge.node.sequence).min().unwrap_or(0);
        let mut next = 0;
        while let Some(node) = tasks.get(next).map(|task| task.node.clone()) {
            if tasks.len() + node.inputs.len() > tasks.capacity() {
                // Enough for the longer list, and for the table and the order that grow beside it.
                crate::storage::check_room(tasks.len() + node.inputs.len(), 4 * size_of::<Task>())?;
                tasks.reserve(node.inputs.len());
            }
            for input in node.inputs.iter().filter(|_| node.sequence > oldest) {
                let source = input.as_ref().map(|input| &input.edge.node).filter(|source| source.is_reverse);
                let source = source.map(|source| task_of(&mut tasks, source));
                source
                    .iter()
                    .for_each(|&source| tasks[source].oldest_user = tasks[source].oldest_user.min(node.sequence));
                tasks[next].sources.push(source);
            }
            next += 1;
        }

        let mut order: Vec<usize> = (0..tasks.len()).collect();
        order.sort_unstable_by_key(|&task| match &tasks[task] {
            leaf if leaf.node.is_leaf() => (Reverse(leaf.oldest_user), leaf.node.sequence),
            other => (Reverse(other.node.sequence), 0),
        });
        let requested: Vec<_> =
            edges.iter().map(|edge| known.get(&edge.node.sequence).map(|&task| (task, edge.output))).collect();
        requested.iter().flatten().for_each(|&(task, _)| tasks[task].wanted = true);
        for &task in order.iter().rev() {
            tasks[task].wanted |= tasks[task].sources.iter().flatten().any(|&source| tasks[source].wanted);
        }
        Ok(Graph { tasks, order, requested })
    }

    pub fn first_unused(&self) -> Option<usize> {
        self.requested.iter().position(Option::is_none)
    }

    /// Updates leaves if `accumulate`, and otherwise returns the requested gradients.
    pub fn run(mut self, pass: Pass, accumulate: bool) -> Result<Vec<Option<Tensor>>> {
        let mut results = vec![None; self.requested.len()];
        let mut captures: FxHashMap<usize, SmallVec<[(usize, usize); 1]>> = FxHashMap::default();
        for (position, requested) in self.requested.iter().enumerate().filter(|_| !accumulate) {
            requested.iter().for_each(|&(task, output)| captures.entry(task).or_default().push((position, output)));
        }
        let _pass = batch::is_in_use().then(scope::begin_pass);
        let is_compiled = queue::is_queueing() || self.tasks.iter().any(|task| task.node.is_compiled);
        let run = || {
            for index in std::mem::take(&mut self.order) {
                let task = &mut self.tasks[index];
                let (node, mut grads) = (task.node.clone(), std::mem::take(&mut task.grads));
                if !task.wanted || grads.iter().all(Option::is_none) {
                    continue;
                }
                crate::parallel::check_interrupt()?;
                let _span = if profile::is_on() { span_of(&node, &grads) } else { None };
                let _batched = is_batched(&node, &grads).then(scope::with_batched_gradients);
                let hooks = run_hooks(&node, &mut grads, accumulate)?;
                for &(position, output) in captures.get(&index).into_iter().flatten() {
                    results[position] = grads[output].clone();
                }
                self.propagate(index, &node, grads, &hooks, pass)?;
            }
            Ok(results)
        };
        if rtensor_cuda::has_side_streams() {
            queue::flush_own("a backward pass began")?;
            rtensor_cuda::Streams::join_history()?;
        }
        let (results, flushed) = queue::scope(is_compiled, || {
            crate::backend::gather(crate::backend::Merging::Large, || with_grad(pass.create_graph, run))
        });
        results.and_then(|results| flushed.map(|()| results))
    }

    fn propagate(
        &mut self,
        index: usize,
        node: &Arc<Node>,
        grads: Gradients,
        hooks: &[Registered],
        pass: Pass,
    ) -> Result<()> {
        let sources = std::mem::take(&mut self.tasks[index].sources);
        let needed: SmallVec<[bool; 8]> =
            sources.iter().map(|task| task.is_some_and(|task| self.tasks[task].wanted)).collect();
        if !needed.contains(&true) {
            return Ok(());
        }
        if let (Rule::View(window), [], false) = (&node.rule, hooks, is_recording() || is_anomaly_enabled())
            && let ([Some(source)], [Some(input)], [Some(grad)]) = (&sources[..], &node.inputs[..], &grads[..])
            && window.try_add(&mut self.tasks[*source].grads[input.edge.output], grad)?
        {
            return Ok(());
        }
        let results = match hooks {
            [] => evaluate(node, grads, &needed, pass)?,
            _ => evaluate_between(hooks, node, grads, &needed, pass)?,
        };
        for (position, ((grad, input), source)) in results.into_iter().zip(&node.inputs).zip(sources).enumerate() {
            let (Some(grad), Some(input), Some(source), true) = (grad, input, source, needed[position]) else {
                continue;
            };
            let grad = conform(grad, input)?;
            if is_anomaly_enabled() && crate::ops::host::is_violated(&grad.eq(&grad)?)? {
                bail!(Runtime, "the gradient of {} has nan values for input {position}", node.name);
            }
            sum(&mut self.tasks[source].grads[input.edge.output], grad)?;
        }
        Ok(())
    }
}

#[inline]
fn is_batched(node: &Node, grads: &[Option<Tensor>]) -> bool {
    let has_levels = |input: &Input| !input.levels.as_slice().is_empty();
    batch::is_in_use()
        && (grads.iter().flatten().any(Tensor::is_batched) || node.inputs.iter().flatten().any(has_levels))
}

#[cold]
fn span_of(node: &Node, grads: &Gradients) -> Option<Span> {
    Tensor::drop_spares();
    let shapes = || grads.iter().map(|grad| grad.as_ref().map_or(Vec::new(), |grad| grad.sizes().to_vec())).collect();
    let label = if let Rule::Formula(formula) = &node.rule { formula.label() } else { None };
    Span::open(label.map_or(node.name.into(), Into::into), Kind::Backward, &shapes)
}

/// Runs the hooks of a node's outputs, and hands their gradients to the tensors that keep them. Returns all its hooks.
fn run_hooks(node: &Node, grads: &mut Gradients, accumulate: bool) -> Result<Vec<Registered>> {
    let (hooks, keepers): (Vec<_>, SmallVec<[_; 1]>) = {
        let state = node.state.lock();
        let keepers = state.keepers.iter().filter(|_| accumulate || !node.is_leaf());
        (
            state.hooks.values().cloned().collect(),
            keepers.filter_map(|(output, keeper)| Some((*output, keeper.upgrade()?))).collect(),
        )
    };
    for hook in hooks.iter().filter(|hook| hook.stage == HookStage::Gradient) {
        if let Some(grad) = &mut grads[hook.output]
            && let Some(replacement) = hook.hook.call(grad)?
        {
            replacement.check_is_gradient_of(&grad.sizes(), grad.dtype())?;
            grad.device().check_same(replacement.device())?;
            *grad = replacement.for_each_sample(&grad.levels())?;
        }
    }
    // Accumulating is all that a leaf's node does.
    let mut received = None;
    if accumulate && node.is_leaf() && !hooks.is_empty() {
        run_node_hooks(&hooks, grads, None)?;
        received = hooks.iter().any(|hook| hook.stage == HookStage::AfterNode).then(|| grads.clone());
    }
    for (output, keeper) in keepers {
        let grad = if node.is_leaf() { grads[output].take() } else { grads[output].clone() };
        if let Some(grad) = grad.filter(|_| keeper.requires_grad()) {
            add_to_grad(&keeper, grad)?;
            for hook in hooks.iter().filter(|hook| hook.stage == HookStage::Accumulated) {
                hook.hook.call(&keeper)?;
            }
        }
    }
    if let Some(received) = &received {
        run_node_hooks(&hooks, &mut Gradients::new(), Some(received))?;
    }
    Ok(hooks)
}

#[cold]
fn evaluate_between(
    hooks: &[Registered],
    node: &Arc<Node>,
    mut grads: Gradients,
    needed: &[bool],
    pass: Pass,
) -> Result<Gradients> {
    run_node_hooks(hooks, &mut grads, None)?;
    let received = hooks.iter().any(|hook| hook.stage == HookStage::AfterNode).then(|| grads.clone());
    let mut results =
        if grads.iter().any(Option::is_some) { evaluate(node, grads, needed, pass)? } else { smallvec![] };
    if let Some(received) = &received {
        results.resize(node.inputs.len(), None);
        for ((result, input), &needed) in results.iter_mut().zip(&node.inputs).zip(needed) {
            let wanted = result.take().zip(input.as_ref()).filter(|_| needed);
            *result = wanted.map(|(grad, input)| conform(grad, input)).transpose()?;
        }
        run_node_hooks(hooks, &mut results, Some(received))?;
    }
    Ok(results)
}

pub(super) fn evaluate(node: &Arc<Node>, mut grads: Gradients, needed: &[bool], pass: Pass) -> Result<Gradients> {
    let mut only_gradient = || grads[0].take().expect("a node runs only when it has a gradient");
    let formula = match &node.rule {
        Rule::Leaf | Rule::Tangents => return Ok(Gradients::new()),
        Rule::View(window) => return Ok(smallvec![Some(window.outer_gradient(&only_gradient())?)]),
        Rule::Overwrite(window) => return Ok(window.split_gradient(only_gradient(), needed[0])?.into_iter().collect()),
        Rule::Formula(formula) => formula,
    };
    with_context(node, &grads, needed, pass, |context| formula.backward(context))
}

#[inline]
pub(super) fn with_context<R>(
    node: &Arc<Node>,
    grads: &[Option<Tensor>],
    needed: &[bool],
    pass: Pass,
    run: impl FnOnce(&Context) -> Result<R>,
) -> Result<R> {
    let mut saved = {
        let mut state = node.state.lock();
        ensure!(
            !state.freed,
            Runtime,
            "trying to backward through the graph a second time, but the values that {} saved have been freed; \
             pass retain_graph=True the first time",
            node.name
        );
        state.freed = !pass.retain_graph && !state.saved.is_empty();
        if pass.retain_graph { state.saved.clone() } else { std::mem::take(&mut state.saved) }
    };
    saved.iter_mut().try_for_each(Saved::unpack)?;
    run(&Context {
        node,
        grads,
        saved: &saved,
        needed,
        differentiable: is_recording() || is_batched(node, grads),
        is_last: !pass.retain_graph,
        differentiate: |roots, inputs| {
            Graph::new(roots, inputs)?.run(Pass { retain_graph: true, create_graph: is_grad_enabled() }, false)
        },
    })
}

/// Undoes the broadcasting, type promotion and change of device that an input went through, and its sharing among the
/// samples of a `vmap` that has ended.
pub(super) fn conform(mut grad: Tensor, &Input { ref sizes, dtype, device, ref levels, .. }: &Input) -> Result<Tensor> {
    for level in grad.levels().as_slice().iter().filter(|level| level.is_summed() && !levels.contains(level)) {
        grad = grad.sum_over(level)?;
    }
    grad = grad.for_each_sample(levels)?;
    let fits = |data: &crate::tensor::Data| {
        data.dtype == dtype && data.geometry.sizes() == &sizes[..] && data.storage.device() == device
    };
    if fits(&grad.meta().data) {
        return Ok(grad);
    }
    let grad = if dtype.is_complex() { grad } else { grad.real()? };
    grad.sum_to(sizes)?.to_dtype(dtype)?.to_device(device)
}
