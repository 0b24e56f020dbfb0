//! The nodes that a conversion refuses, gathered so that all are reported at once.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use crate::{Error, Refusal};

/// The most refusals that are listed, and the most characters in each part of one.
const MOST_SHOWN: usize = 1000;

#[derive(Default)]
pub struct Refusals {
    list: RefCell<Vec<Refusal>>,
    /// The listed nodes, by address: a body may be visited many times.
    listed: RefCell<HashSet<*const ()>>,
    failures: Cell<usize>,
}

impl Refusals {
    /// How often a node was left out, for its own fault or another's.
    pub fn failures(&self) -> usize {
        self.failures.get()
    }

    pub fn count_failure(&self) {
        self.failures.set(self.failures.get() + 1);
    }

    /// Lists a node, unless it is listed already.
    pub fn add_once<N>(&self, node: &N, refusal: impl FnOnce() -> Refusal) {
        if self.listed.borrow_mut().insert(std::ptr::from_ref(node).cast()) {
            self.add(refusal());
        }
    }

    pub fn add(&self, mut refusal: Refusal) {
        let mut list = self.list.borrow_mut();
        if list.len() < MOST_SHOWN {
            for text in [&mut refusal.node, &mut refusal.op, &mut refusal.reason] {
                *text = format!("{text:.MOST_SHOWN$}");
            }
            list.push(refusal);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.list.borrow().is_empty()
    }

    /// Runs `attempt`. Unless the refusals that it adds must `stand`, takes them back and gives them.
    pub fn tentatively<T>(
        &self,
        attempt: impl FnOnce() -> T,
        stand: impl FnOnce(&[Refusal]) -> bool,
    ) -> (T, Option<Vec<Refusal>>) {
        let (failures, mark) = (self.failures.get(), self.list.borrow().len());
        let listed = self.listed.take();
        let result = attempt();
        self.listed.replace(listed);
        let mut list = self.list.borrow_mut();
        if stand(&list[mark..]) {
            return (result, None);
        }
        self.failures.set(failures);
        (result, Some(list.split_off(mark)))
    }

    /// Fails if any node was refused.
    pub fn check(&self) -> Result<(), Error> {
        let list = self.list.take();
        if list.is_empty() { Ok(()) } else { Err(Error::Unsupported(list)) }
    }
}
