//! The subgraphs of an `If`.

use std::cell::Cell;

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::{DType, Graph, MAX_NESTING, Op, TensorType};

/// Two graphs with the same inputs and outputs. They see nothing of the graph around them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Branches {
    /// Runs when the condition holds.
    #[serde(deserialize_with = "nested")]
    pub then: Graph,
    /// Runs when it does not.
    #[serde(deserialize_with = "nested")]
    pub otherwise: Graph,
}

impl Branches {
    /// Both graphs, each with the word that messages and listings use for it.
    pub fn labelled(&self) -> [(&'static str, &Graph); 2] {
        [("then", &self.then), ("else", &self.otherwise)]
    }

    /// The type rule of `If`.
    pub(crate) fn infer(
        &self,
        condition: &TensorType,
        operands: &[&TensorType],
    ) -> Result<Vec<TensorType>, String> {
        if condition.dtype != DType::Bool || condition.elements() != 1 {
            return Err(format!("the condition is {condition}, but must be one bool"));
        }
        if !self.nests_within(MAX_NESTING) {
            return Err(too_deep());
        }
        for (label, graph) in self.labelled() {
            graph.verify().map_err(|error| format!("in the {label} branch, {error}"))?;
            let takes = graph.types(&graph.inputs);
            if !alike(operands, &takes) {
                let (takes, given) = (list(&takes), list(operands));
                return Err(format!("the {label} branch takes ({takes}), but is given ({given})"));
            }
        }
        let [then, otherwise] = self.labelled().map(|(_, graph)| graph.types(&graph.outputs));
        if !alike(&then, &otherwise) {
            let (then, otherwise) = (list(&then), list(&otherwise));
            return Err(format!("one branch gives ({then}), but the other gives ({otherwise})"));
        }
        Ok(then.into_iter().cloned().collect())
    }

    fn nests_within(&self, levels: usize) -> bool {
        let mut nodes = self.then.nodes.iter().chain(&self.otherwise.nodes);
        levels > 0
            && nodes.all(|node| match &node.op {
                Op::If(inner) => inner.nests_within(levels - 1),
                _ => true,
            })
    }
}

fn alike(a: &[&TensorType], b: &[&TensorType]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.stands_for(b))
}

fn list(types: &[&TensorType]) -> String {
    types.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

fn too_deep() -> String {
    format!("If nodes are nested more than {MAX_NESTING} deep")
}

/// Reads a branch, counting the depth so that a small file cannot overflow the stack.
fn nested<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Graph, D::Error> {
    thread_local! {
        static DEPTH: Cell<usize> = const { Cell::new(0) };
    }
    let depth = DEPTH.get();
    if depth == MAX_NESTING {
        return Err(de::Error::custom(too_deep()));
    }
    DEPTH.set(depth + 1);
    let graph = Graph::deserialize(deserializer);
    DEPTH.set(depth);
    graph
}
