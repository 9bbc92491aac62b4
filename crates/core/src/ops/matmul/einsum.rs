//! Einstein summation, as a chain of batched matrix products.

use crate::error::Result;
use crate::geometry::{Dims, MAX_DIMS};
use crate::tensor::Tensor;

/// A letter, or below `MAX_DIMS` a dimension under the ellipsis, counted from its end.
type Label = usize;

/// A tensor with a distinct label for each dimension.
struct Term {
    tensor: Tensor,
    labels: Vec<Label>,
}

/// The labels of one subscript, whose ellipsis stands for `hidden(number of letters)` dimensions.
fn parse(subscript: &str, hidden: impl FnOnce(usize) -> usize) -> Result<Vec<Label>> {
    let (before, after) =
        subscript.split_once("...").map_or((subscript, None), |(before, after)| (before, Some(after)));
    let letters = |text: &str| -> Result<Vec<Label>> {
        let label = |c: char| c.is_ascii_alphabetic().then_some(c as Label);
        text.chars()
            .map(label)
            .collect::<Option<_>>()
            .ok_or_else(|| error!(Runtime, "expected letters and at most one ..., got {subscript:?}"))
    };
    let (before, rest) = (letters(before)?, letters(after.unwrap_or(""))?);
    let count = if after.is_some() { hidden(before.len() + rest.len()) } else { 0 };
    Ok(before.into_iter().chain((0..count).rev()).chain(rest).collect())
}

impl Term {
    fn new(subscript: &str, tensor: &Tensor) -> Result<Term> {
        let ndim = tensor.ndim();
        let mut term =
            Term { labels: parse(subscript, |letters| ndim.saturating_sub(letters))?, tensor: tensor.clone() };
        ensure!(term.labels.len() == ndim, Runtime, "expected a subscript for {ndim} dimensions, got {subscript:?}");
        while let Some((a, b)) =
            (0..term.labels.len()).find_map(|b| Some((term.position(term.labels[b]).filter(|&a| a < b)?, b)))
        {
            let sizes = term.tensor.sizes();
            ensure!(
                sizes[a] == sizes[b],
                Runtime,
                "expected equal sizes for a letter repeated in {subscript:?}, got {sizes:?}"
            );
            term.tensor = term.tensor.diagonal(0, a as i64, b as i64)?;
            term.labels.remove(b);
            let label = term.labels.remove(a);
            term.labels.push(label);
        }
        Ok(term)
    }

    fn position(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    fn size(&self, label: Label) -> usize {
        self.position(label).map_or(1, |dim| self.tensor.sizes()[dim])
    }

    fn sum_unless(mut self, keep: impl Fn(Label) -> bool) -> Result<Term> {
        let dims: Dims<i64> = (0..).zip(&self.labels).filter(|(_, label)| !keep(**label)).map(|(dim, _)| dim).collect();
        if !dims.is_empty() {
            self.tensor = self.tensor.sum(&dims, false, Some(self.tensor.dtype()))?;
            self.labels.retain(|&label| keep(label));
        }
        Ok(self)
    }

    /// The dimensions in the order of `groups`, with those of each group joined.
    fn arranged(&self, groups: &[&[Label]]) -> Result<Tensor> {
        let order = groups.concat().into_iter().filter_map(|label| self.position(label)).collect();
        let sizes: Dims = groups.iter().map(|group| group.iter().map(|&label| self.size(label)).product()).collect();
        self.tensor.permuted(order)?.reshaped(&sizes)
    }

    /// Multiplies, and sums over the labels that are no longer `needed`.
    fn contract(self, other: Term, matmul: Matmul, needed: impl Fn(Label) -> bool) -> Result<Term> {
        for &label in &self.labels {
            let (a, b) = (self.size(label), other.size(label));
            ensure!(
                a == b || a == 1 || b == 1,
                Runtime,
                "expected sizes that broadcast for each subscript, got {a} and {b}"
            );
        }
        // A dimension of size 1 that broadcasts is as good as absent.
        let shared: Vec<Label> = self.labels.iter().copied().filter(|&label| other.position(label).is_some()).collect();
        let lone = |own: &Term, other: &Term| -> Vec<Label> {
            shared.iter().copied().filter(|&label| own.size(label) == 1 && other.size(label) != 1).collect()
        };
        let (absent_left, absent_right) = (lone(&self, &other), lone(&other, &self));
        let in_both =
            |label: Label| shared.contains(&label) && !absent_left.contains(&label) && !absent_right.contains(&label);
        let left = self.sum_unless(|label| in_both(label) || needed(label) && !absent_left.contains(&label))?;
        let right = other.sum_unless(|label| in_both(label) || needed(label) && !absent_right.contains(&label))?;

        let (batch, summed): (Vec<Label>, Vec<Label>) =
            shared.iter().filter(|&&label| in_both(label)).partition(|&&label| needed(label));
        let [rows, columns] = [&left, &right]
            .map(|term| term.labels.iter().copied().filter(|&label| !in_both(label)).collect::<Vec<_>>());
        let (a, b) = (left.arranged(&[&batch, &rows, &summed])?, right.arranged(&[&batch, &summed, &columns])?);
        let product = if summed.is_empty() { a.mul(&b)? } else { matmul(&a, &b)? };
        let labels = [batch, rows, columns].concat();
        let sizes: Dims = labels
            .iter()
            .map(|&label| if left.position(label).is_some() { &left } else { &right }.size(label))
            .collect();
        Ok(Term { tensor: product.reshaped(&sizes)?, labels })
    }
}

type Matmul = fn(&Tensor, &Tensor) -> Result<Tensor>;

/// Contracts the operands from left to right, with `matmul` wherever a label is summed over.
pub fn einsum(equation: &str, operands: &[Tensor], matmul: Matmul) -> Result<Tensor> {
    let equation: String = equation.split_whitespace().collect();
    let (inputs, output) =
        equation.split_once("->").map_or((&*equation, None), |(inputs, output)| (inputs, Some(output)));
    let count = inputs.split(',').count();
    ensure!(count == operands.len(), Runtime, "expected {count} operands for {equation:?}, got {}", operands.len());
    let terms = inputs
        .split(',')
        .zip(operands)
        .map(|(subscript, tensor)| Term::new(subscript, tensor))
        .collect::<Result<Vec<_>>>()?;

    let mut last_use = [None; 128];
    terms.iter().enumerate().for_each(|(i, term)| term.labels.iter().for_each(|&label| last_use[label] = Some(i)));
    let occurs_once = |letter: &char| letter.is_ascii_alphabetic() && inputs.matches(*letter).count() == 1;
    let implicit: String = "...".chars().chain(('A'..='z').filter(occurs_once)).collect();
    let output = parse(output.unwrap_or(&implicit), |_| last_use[..MAX_DIMS].iter().flatten().count())?;
    let is_valid = |(i, label): (usize, &Label)| last_use[*label].is_some() && !output[..i].contains(label);
    ensure!(
        output.iter().enumerate().all(is_valid),
        Runtime,
        "expected distinct output letters that the inputs have, got {equation:?}"
    );

    let mut terms = terms.into_iter().enumerate();
    let (_, first) = terms.next().expect("splitting gives at least one subscript");
    let result = terms.try_fold(first, |done, (i, term)| {
        done.contract(term, matmul, |label| output.contains(&label) || last_use[label] > Some(i))
    })?;
    let result = result.sum_unless(|label| output.contains(&label))?;
    result.tensor.permuted(output.iter().filter_map(|&label| result.position(label)).collect())
}
