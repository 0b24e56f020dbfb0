//! Keeping updatable tensors whole through simplifying.
//!
//! While a graph is simplified they are inputs, so no pass can fold them or go by their values.
//! Then all that is computed from them alone, such as a filter's transposition, is cut out as a
//! graph of its own: the recipe. Each place where a result is read becomes a constant: a slot.

use qairn_ir::kinds::is_product;
use qairn_ir::passes::remove_unused;
use qairn_ir::{Binary, Node, Op, TensorId};
use qairn_quant::names::source_name;

use super::marks::Slot;
use crate::{Array, DType, Graph, TensorType};

/// For each tensor, whether it is computed from the last `count` inputs and constants alone.
fn dependents(graph: &Graph, count: usize) -> Vec<bool> {
    let mut depends = vec![false; graph.tensors.len()];
    graph.inputs.iter().rev().take(count).for_each(|id| depends[id.index()] = true);
    for node in &graph.nodes {
        let is_known = |&id: &TensorId| depends[id.index()] || graph[id].data.is_some();
        let stays = |id: &TensorId| graph.outputs.contains(id);
        if node.inputs.iter().all(is_known)
            && node.inputs.iter().any(|id| depends[id.index()])
            && !node.outputs.iter().any(stays)
            && !matches!(node.op, Op::If(_))
        {
            node.outputs.iter().for_each(|id| depends[id.index()] = true);
        }
    }
    depends
}

/// Makes `x @ w + b` a fully connected layer, as simplifying does only for a constant `w`.
pub(super) fn connect_layers(graph: &mut Graph, count: usize) -> Result<(), qairn_ir::Error> {
    let (depends, readers) = (dependents(graph, count), graph.consumers());
    let nodes = std::mem::take(&mut graph.nodes);
    // A layer waits for the sum that it takes in, since its bias may be computed in between.
    let mut layers: Vec<Option<Node>> = vec![None; nodes.len()];
    for (index, node) in nodes.iter().enumerate() {
        let mut node = layers[index].take().unwrap_or_else(|| node.clone());
        if let Op::MatMul { transpose_a: false, transpose_b } = node.op
            && let (x, w, y) = (node.inputs[0], node.inputs[1], node.outputs[0])
            && depends[w.index()]
            && graph[w].ty.rank() == 2
        {
            if !transpose_b {
                let name = format!("{}/transposed", graph[w].name);
                node.inputs[1] = graph.add_node(name, Op::Transpose { perm: vec![1, 0] }, &[w])?[0];
            }
            node.op = Op::FullyConnected { keep_dims: graph[x].ty.rank() > 2 };
            if let (2, &[sum]) = (node.inputs.len(), &readers[y.index()][..])
                && nodes[sum].op == Op::Binary(Binary::Add)
                && let Some(&bias) = nodes[sum].inputs.iter().find(|&&id| id != y)
                && (depends[bias.index()] || graph[bias].data.is_some())
                && graph[bias].ty.shape == graph[y].ty.shape[graph[y].ty.rank() - 1..]
                && !graph.outputs.contains(&y)
            {
                node.inputs.push(bias);
                layers[sum] = Some(Node { outputs: nodes[sum].outputs.clone(), ..node });
                continue;
            }
        }
        graph.nodes.push(node);
    }
    remove_unused(graph);
    graph.make_names_unique();
    Ok(())
}

/// Cuts the recipe out of a graph whose last `count` inputs are updatable. The slots that are left
/// hold zeros, and are in the order of the recipe's outputs.
pub(super) fn extract(
    graph: &mut Graph,
    count: usize,
) -> Result<(Graph, Vec<Slot>), qairn_ir::Error> {
    let (depends, producers) = (dependents(graph, count), graph.producers());
    let whole = graph.clone();
    let (own, rest) =
        whole.nodes.iter().cloned().partition(|node| depends[node.outputs[0].index()]);
    let inputs = graph.inputs.split_off(graph.inputs.len() - count);
    let tensors = whole.tensors.clone();
    let mut recipe = Graph { tensors, nodes: own, inputs, ..Graph::new("recipe") };
    graph.nodes = rest;
    // A slot is rounded once, to whatever grid it has by then.
    if !recipe.nodes.iter().any(|node| node.op == Op::Reinterpret) {
        for id in whole.tensor_ids().filter(|id| depends[id.index()] && whole[*id].ty.is_real()) {
            recipe[id].ty = TensorType::new(DType::F32, &*whole[id].ty.shape);
        }
    }

    let source = |mut id: TensorId| {
        while let Some(node) = producers[id.index()].map(|index| &whole.nodes[index]) {
            matches!(node.op, Op::Transpose { .. } | Op::Reshape { .. } | Op::Convert)
                .then_some(())?;
            id = node.inputs[0];
        }
        depends[id.index()].then(|| whole[id].name.clone())
    };
    let mut places = Vec::new();
    for index in 0..graph.nodes.len() {
        let node = graph.nodes[index].clone();
        // The bias of an updatable layer is rounded anew for each grid of its weights.
        let has_bias = is_product(&node.op) && depends[node.inputs[1].index()];
        for (position, &id) in node.inputs.iter().enumerate() {
            let tensor = &whole[id];
            if !(depends[id.index()] || has_bias && position == 2 && tensor.data.is_some()) {
                continue;
            }
            let copy = Op::Reshape { shape: tensor.ty.shape.clone() };
            let output = recipe.add_node(format!("slot {}", places.len()), copy, &[id])?[0];
            recipe.outputs.push(output);

            let source = source(id);
            let name = source_name(&tensor.name);
            let zeros =
                Array { ty: tensor.ty.clone(), bytes: vec![0; tensor.ty.byte_len()].into() };
            graph.nodes[index].inputs[position] =
                graph.add_constant(source.as_deref().unwrap_or(name), zeros);
            places.push((index, position, source));
        }
    }
    for graph in [&mut *graph, &mut recipe] {
        remove_unused(graph);
        graph.make_names_unique();
    }
    let slots = places.into_iter().map(|(node, position, source)| Slot {
        tensor: graph[graph.nodes[node].inputs[position]].name.clone(),
        source,
    });
    Ok((recipe, slots.collect()))
}
