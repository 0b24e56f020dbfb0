//! Einstein summation, as transposes and matrix products.

use qairn_ir::{Reduction, SliceRange};

use super::{Result, Value, count, ensure};
use crate::limits::MAX_EINSUM_OPERANDS;

/// A letter of the equation, or one of the axes that an ellipsis stands for, from its end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    Ellipsis(std::cmp::Reverse<usize>),
    Letter(char),
}

/// A value with a label for each axis.
struct Term {
    value: Value,
    labels: Vec<Label>,
}

impl Value {
    /// NumPy's `einsum`. The operands are multiplied from left to right.
    pub fn einsum(equation: &str, operands: &[Value]) -> Result<Value> {
        let compact: String = equation.split_whitespace().collect();
        let (left, right) =
            compact.split_once("->").map_or((&*compact, None), |(l, r)| (l, Some(r)));
        let given = operands.len();
        ensure!(
            given <= MAX_EINSUM_OPERANDS,
            "{given} operands are over the limit of {MAX_EINSUM_OPERANDS}"
        );
        ensure!(left.split(',').count() == given, "'{equation}' doesn't have {given} operands");
        let mut terms = Vec::new();
        for (text, value) in left.split(',').zip(operands) {
            let letters = text.chars().filter(char::is_ascii_alphabetic).count();
            let labels = parse(text, value.rank().saturating_sub(letters))?;
            ensure!(labels.len() == value.rank(), "'{text}' doesn't fit {}", value.ty());
            terms.push(Term { value: value.clone(), labels });
        }
        let output = output_labels(&terms, right)?;
        let mut result: Option<Term> = None;
        while let Some(term) = (!terms.is_empty()).then(|| terms.remove(0)) {
            let later = terms.iter().flat_map(|term| &term.labels);
            let needed: Vec<_> = output.iter().chain(later).copied().collect();
            let term = term.diagonals()?;
            result = Some(match result {
                Some(left) => left.contract(term, &needed)?,
                None => term,
            });
        }
        result.ok_or("there are no operands")?.sum_except(&output)?.arranged(&output)
    }
}

fn parse(text: &str, ellipsis_rank: usize) -> Result<Vec<Label>> {
    let (before, after) = text.split_once("...").map_or((text, None), |(b, a)| (b, Some(a)));
    let letters = [before, after.unwrap_or("")].concat();
    ensure!(letters.chars().all(|c| c.is_ascii_alphabetic()), "'{text}' is not a subscript");
    let hidden = (0..after.map_or(0, |_| ellipsis_rank)).rev();
    let mut labels: Vec<_> = letters.chars().map(Label::Letter).collect();
    labels
        .splice(before.len()..before.len(), hidden.map(|i| Label::Ellipsis(std::cmp::Reverse(i))));
    Ok(labels)
}

fn output_labels(terms: &[Term], text: Option<&str>) -> Result<Vec<Label>> {
    let mut all: Vec<_> = terms.iter().flat_map(|term| term.labels.clone()).collect();
    all.sort_unstable();
    let is_hidden = |label: &Label| matches!(label, Label::Ellipsis(_));
    let groups = all.chunk_by(|a, b| a == b);
    match text {
        Some(text) => parse(text, groups.filter(|group| is_hidden(&group[0])).count()),
        None => Ok(groups.filter(|g| g.len() == 1 || is_hidden(&g[0])).map(|g| g[0]).collect()),
    }
}

impl Term {
    fn position(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    fn lengths(&self, labels: &[Label]) -> Vec<usize> {
        labels.iter().filter_map(|&label| Some(self.value.shape()[self.position(label)?])).collect()
    }

    /// The value with its axes in the order of `labels`.
    fn arranged(&self, labels: &[Label]) -> Result<Value> {
        let perm: Option<Vec<_>> = labels.iter().map(|&label| self.position(label)).collect();
        self.value.transpose(perm.ok_or("the output has a subscript that no operand has")?)
    }

    /// Takes the diagonal of axes that share a label.
    fn diagonals(mut self) -> Result<Self> {
        for second in (0..self.labels.len()).rev() {
            let Some(first) = self.position(self.labels[second]).filter(|&at| at < second) else {
                continue;
            };
            let len = self.value.shape()[first];
            ensure!(len == self.value.shape()[second], "{} has no diagonal", self.value.ty());
            let joined =
                self.value.move_axis(second as i64, first as i64)?.merge(first..first + 2)?;
            let diagonal = SliceRange { start: 0, len, step: len as isize + 1 };
            self.value = joined.slice([(first, diagonal)])?;
            self.labels.remove(second);
        }
        Ok(self)
    }

    fn sum_except(self, kept: &[Label]) -> Result<Self> {
        let axes: Vec<_> =
            (0..self.labels.len()).filter(|&i| !kept.contains(&self.labels[i])).collect();
        let value = self.value.reduce(Reduction::Sum, &axes, false)?;
        Ok(Self { value, labels: self.labels.into_iter().filter(|l| kept.contains(l)).collect() })
    }

    /// Removes the axes of length 1 that broadcast against a longer one of `other`.
    fn without_broadcasts(self, other: &Self) -> Result<Self> {
        let broadcasts =
            |label| self.lengths(&[label]) == [1] && count(&other.lengths(&[label])) != 1;
        let labels: Vec<_> = self.labels.iter().copied().filter(|&l| !broadcasts(l)).collect();
        Ok(Self { value: self.value.reshape(self.lengths(&labels))?, labels })
    }

    /// Multiplies two terms, summing over the labels that are not `needed` afterwards.
    fn contract(self, other: Self, needed: &[Label]) -> Result<Self> {
        let a = self.without_broadcasts(&other)?;
        let b = other.without_broadcasts(&a)?.sum_except(&[needed, &a.labels].concat())?;
        let a = a.sum_except(&[needed, &b.labels].concat())?;
        let (shared, rows): (Vec<_>, Vec<_>) = a.labels.iter().partition(|l| b.labels.contains(l));
        let (batch, summed): (Vec<_>, Vec<_>) = shared.iter().partition(|l| needed.contains(l));
        let columns: Vec<_> = b.labels.iter().copied().filter(|l| !shared.contains(l)).collect();
        let (ours, theirs) = (a.lengths(&shared), b.lengths(&shared));
        ensure!(ours == theirs, "shared subscripts have lengths {ours:?} and {theirs:?}");
        let matrices = |term: &Self, down: &[Label], across: &[Label]| {
            let sides = [count(&term.lengths(down)), count(&term.lengths(across))];
            let arranged = term.arranged(&[&batch, down, across].concat())?;
            arranged.regroup(batch.len()..arranged.rank(), &sides)
        };
        let (left, right) = (matrices(&a, &rows, &summed)?, matrices(&b, &summed, &columns)?);
        let product = if summed.is_empty() { left.mul(right) } else { left.matmul(&right) };
        let shape = [a.lengths(&batch), a.lengths(&rows), b.lengths(&columns)].concat();
        Ok(Self { value: product?.reshape(shape)?, labels: [batch, rows, columns].concat() })
    }
}
