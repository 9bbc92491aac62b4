//! The tangents of a node's outputs. A gradient rule is linear in the gradient and is written in operators, so its own
//! gradient is the tangent rule; a few nodes have a shorter way.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::Pass;
use super::engine::{Graph, conform, evaluate, with_context};
use crate::backend::batched::scope;
use crate::error::Result;
use crate::ops::Options;
use crate::record::mode::Mode;
use crate::record::tangents::DualLevel;
use crate::record::{is_grad_enabled, with_grad};
use crate::storage::batch;
use crate::tensor::Tensor;
use crate::tensor::graph::{Edge, Gradients, Node, Rule};

impl DualLevel {
    /// Starts carrying tangents on this thread. If `is_recorded`, they get a history even under `no_grad`.
    pub fn open(is_recorded: bool) -> Result<Arc<DualLevel>> {
        DualLevel::open_with(push, is_recorded)
    }

    /// A tensor over the memory of `primal` that has `tangent` at this level.
    pub fn make_dual(self: &Arc<Self>, primal: &Tensor, tangent: &Tensor) -> Result<Tensor> {
        primal.dtype().check_inexact()?;
        primal.check_dense().and_then(|()| tangent.check_dense())?;
        let (wanted, got) = (primal.sizes(), tangent.sizes());
        ensure!(wanted == got, Runtime, "expected a tangent of shape {wanted:?}, got one of shape {got:?}");
        let fits = tangent.dtype().is_inexact() && (primal.dtype().is_complex() || !tangent.dtype().is_complex());
        ensure!(fits, Runtime, "expected a tangent that {} can hold, got {}", primal.dtype(), tangent.dtype());
        primal.device().check_same(tangent.device())?;
        ensure!(
            self.tangent(primal)?.is_none() && self.tangent(tangent)?.is_none(),
            Runtime,
            "expected a primal and a tangent with no tangents at this level, got a dual tensor"
        );
        // A write to the dual must not change its own tangent.
        let overlaps = primal.raw_snapshot()?.0.may_overlap(&tangent.raw_snapshot()?.0);
        let dual = self.paired(primal, Some(tangent.to(primal.options(), None, overlaps)?))?;
        let (inward, outward) = (self.clone(), self.clone());
        Ok(dual.linked_to(
            primal,
            move |primal, dual| inward.paired(primal, inward.tangent(dual)?),
            move |primal, dual| outward.paired(dual, outward.tangent(primal)?),
        ))
    }

    /// A tensor over the memory of `dual` with no tangent at this level.
    pub fn primal(self: &Arc<Self>, dual: &Tensor) -> Result<Tensor> {
        let (outward, inward) = (self.clone(), self.clone());
        Ok(self.paired(dual, None)?.linked_to(
            dual,
            move |dual, _| outward.paired(dual, None),
            move |dual, primal| inward.paired(primal, inward.tangent(dual)?),
        ))
    }

    /// The memory and the history of `values`, with this tangent in place of any that they have at this level.
    fn paired(&self, values: &Tensor, tangent: Option<Tensor>) -> Result<Tensor> {
        let mode = Mode::current();
        let alias = Mode { forward: mode.forward & !self.bit(), ..mode }.run(|| values.passed_on("alias"))?;
        if tangent.is_some() {
            let carrier = || Edge { node: Node::new("alias", smallvec![], 1, Rule::Tangents, Vec::new()), output: 0 };
            let edge = alias.edge().unwrap_or_else(carrier);
            self.store(&edge.node, smallvec![tangent]);
            alias.meta().edge = Some(edge);
        }
        Ok(alias)
    }

    pub fn tangent(&self, dual: &Tensor) -> Result<Option<Tensor>> {
        dual.edge().map_or(Ok(None), |edge| self.tangent_at(&edge))
    }
}

/// Ones, in the memory of one element.
fn ones(sizes: &[usize], options: Options) -> Result<Tensor> {
    Ok(Tensor::full(&[], 1.into(), options)?.broadcast_to(sizes)?.detach())
}

fn push(node: &Arc<Node>, outputs: &[Tensor], given: Gradients) -> Result<Gradients> {
    let _levels = batch::is_in_use().then(scope::keep_levels);
    let probe = |output: &Tensor| {
        let layout = output.layout_name();
        ensure!(!output.is_special(), NotImplemented, "expected strided results in forward mode, got a {layout} one");
        output.dtype().is_inexact().then(|| ones(&output.sizes(), output.options())).transpose()
    };
    let probes: Gradients = match (&node.rule, &given[..]) {
        (Rule::View(window), [Some(outer)]) if window.is_plain() => {
            return Ok(smallvec![Some(window.inner_of(outer)?)]);
        }
        (Rule::Overwrite(window), [old, new]) if window.is_plain() => {
            return Ok(smallvec![Some(window.overwritten(old.as_ref(), new.as_ref())?)]);
        }
        (Rule::View(window), [Some(outer)]) => {
            smallvec![Some(ones(window.inner.geometry.sizes(), outer.options().with_dtype(window.inner.dtype))?)]
        }
        _ if node.follows_base => {
            bail!(Runtime, "expected a custom Function's view to keep its values, got one whose base was changed")
        }
        _ => outputs.iter().map(probe).collect::<Result<_>>()?,
    };
    let needed: SmallVec<[bool; 4]> = given.iter().map(Option::is_some).collect();
    let pass = Pass { retain_graph: true, create_graph: true };
    let direct = node.formula().map(|formula| {
        with_context(node, &probes, &needed, pass, |context| formula.tangents(context, &given).transpose())
    });
    // A rule may hand a tangent on. Unless the outputs are views, theirs must not change with it.
    let sources: SmallVec<[_; 4]> = given.iter().flatten().map(Tensor::storage).collect();
    let is_view = outputs.first().is_none_or(|output| output.base().is_some());
    let is_shared = |tangent: &Tensor| !is_view && sources.iter().any(|source| source.id() == tangent.storage().id());
    let found = match direct.transpose()?.flatten() {
        Some(found) if outputs.is_empty() => return Ok(found),
        Some(found) => found,
        None => transposed(node, &probes, &needed, given)?,
    };
    let like_output = |(tangent, like): (Option<Tensor>, &Option<Tensor>)| match (tangent, like) {
        (_, None) => Ok(None),
        (None, Some(like)) => like.detach().zero_gradient().map(Some),
        (Some(tangent), Some(like)) => {
            tangent.to(like.options(), None, is_shared(&tangent))?.expanded_like(like).map(Some)
        }
    };
    found.into_iter().zip(&probes).map(like_output).collect()
}

fn transposed(node: &Arc<Node>, probes: &Gradients, needed: &[bool], given: Gradients) -> Result<Gradients> {
    let create_graph = is_grad_enabled() && (node.is_reverse || given.iter().flatten().any(Tensor::requires_grad));
    let variables: Vec<Tensor> = probes.iter().flatten().cloned().collect();
    variables.iter().try_for_each(|probe| probe.set_requires_grad(true))?;
    let mut roots = Vec::new();
    with_grad(true, || -> Result<()> {
        let pulled = evaluate(node, probes.clone(), needed, Pass { retain_graph: true, create_graph: true })?;
        for ((grad, input), tangent) in pulled.into_iter().zip(&node.inputs).zip(given) {
            if let (Some(grad), Some(input), Some(tangent)) = (grad, input, tangent) {
                let grad = conform(if grad.is_sparse() { grad.to_dense()? } else { grad }, input)?;
                roots.extend((grad.requires_grad() && grad.numel() > 0).then_some((grad, Some(tangent))));
            }
        }
        Ok(())
    })?;
    let mut found = with_grad(create_graph, || Graph::new(&roots, &variables))?
        .run(Pass { retain_graph: create_graph, create_graph }, false)?
        .into_iter();
    Ok(probes.iter().map(|probe| probe.as_ref().and_then(|_| found.next()?)).collect())
}
