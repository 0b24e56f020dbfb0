"""Small files that ask for much are refused, or stay small. docs/limits.md states the limits."""

import re
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.helper import make_node

import qairn
from onnx_oracle import make_model, single
from small_models import identity
from tflite_cases import loop

X = {"x": np.zeros(1, np.float32)}
LONG = "n" * 100_000


def body(nodes, inputs, outputs):
    ports = [[helper.make_empty_tensor_value_info(it) for it in side] for side in (inputs, outputs)]
    return helper.make_graph(nodes, "body", *ports)


def endless(nodes, weights=None):
    """A loop whose body takes `a` to `b`."""
    graph = body(nodes, ["trip", "more", "a"], ["more", "b"])
    return make_model([make_node("Loop", ["", "", "x"], ["y"], body=graph)], X, weights=weights)


def refusal(path):
    with pytest.raises(qairn.ConversionError) as error:
        qairn.convert(path)
    return str(error.value)


UNREAD = make_node("Sum", ["a"] * 50_000, ["unread"])
LISTED = make_node("Constant", [], ["b"], value_floats=[1.0] * 200_000)
STEPS, GATES = {"x": np.zeros((20_000, 1, 1), np.float32)}, np.ones((1, 3, 1), np.float32)
HOSTILE = {
    "long name": (endless([make_node("Neg", ["a"], ["b"], name=LONG)]), "ops"),
    "unread node": (endless([UNREAD, make_node("Identity", ["a"], ["b"])]), "ops"),
    "long attribute": (endless([LISTED]), "bytes"),
    "many parts": (single("Split", {"x": np.zeros(1, np.float32)}, num_outputs=2**31 - 1), "ops"),
    "long sequence": (
        single("GRU", STEPS, {"w": GATES, "r": GATES}, activations=["Relu"] * 2),
        "bytes",
    ),
    "long table": (single("HannWindow", {}, {"n": np.int64(2**28)}), "bytes"),
}


@pytest.mark.parametrize("case", HOSTILE)
def test_what_would_expand_too_far_is_refused_in_a_short_message(write, case):
    model, unit = HOSTILE[case]
    message = refusal(write(model))
    assert re.search(rf"past \d+ {unit}, the limit for a file of its size", message)
    assert len(message) < 4000


def test_a_tflite_loop_pays_for_long_names(here):
    graph = loop(2**30)
    graph.model.subgraphs[2].tensors[-1].name = LONG
    Path("loop.tflite").write_bytes(bytes(graph))
    assert "ops, the limit" in refusal("loop.tflite")


def test_ranks_and_operands_are_limited(write):
    model = identity(1)
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", 1, ["n"] * 50_000))
    assert "tensor 'x': rank 50000 is over the limit of 12" in refusal(write(model))
    product = single("Einsum", X, order=["x"] * 65, equation=",".join("i" * 65))
    assert "65 operands are over the limit of 64" in refusal(write(product))


def test_steps_are_counted_over_all_branches(write):
    def side(name):
        layer = make_node("GRU", ["x", "w", "w"], [name], activations=["Relu"] * 2)
        return body([layer], [], [name])

    node = make_node("If", ["c"], ["y"], then_branch=side("p"), else_branch=side("q"))
    model = make_model([node], {"c": np.array(True), **STEPS}, weights={"w": GATES})
    assert "40000 steps in all" in refusal(write(model))


def test_huge_tensors_are_converted_without_being_made(write):
    fill = helper.make_tensor("fill", TensorProto.FLOAT, [1], [1])
    nodes = [
        make_node("ConstantOfShape", ["shape"], ["wide"], value=fill),
        make_node("Add", ["x", "wide"], ["y"]),
    ]
    model = qairn.convert(write(make_model(nodes, X, weights={"shape": [60_000, 60_000]})))
    assert Path(model.save("model.dlc")).stat().st_size < 10_000
    assert Path(qairn.compile(model).save("model.bin")).stat().st_size < 10_000


def test_an_archive_of_inputs_cannot_unpack_too_far(write):
    np.savez("x.npz", x=X["x"])
    file = bytearray(Path("x.npz").read_bytes())
    size = file.index(b"PK\x01\x02") + 24
    file[size : size + 4] = (2**31).to_bytes(4, "little")
    Path("x.npz").write_bytes(file)
    with pytest.raises(qairn.InputError, match="the limit for a file of its size"):
        qairn.convert(write(identity(1)))("x.npz")
