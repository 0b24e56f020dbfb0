"""Seeded combinations of attributes that the onnx package's cases leave out."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node

from onnx_oracle import assert_agrees, make_model, normal, on_qairn, single

seeds = pytest.mark.parametrize("seed", range(40))


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def window(rng, dilate=True):
    """An image size, and attributes of a window that fits it."""
    rank = rng.integers(1, 4)
    kernel = rng.integers(1, 4, rank)
    attributes = {"kernel_shape": kernel.tolist(), "strides": rng.integers(1, 4, rank).tolist()}
    if rng.random() < 0.3:
        attributes["strides"] = np.minimum(attributes["strides"], kernel).tolist()
        attributes["auto_pad"] = pick(rng, "SAME_UPPER", "SAME_LOWER", "VALID")
    else:
        attributes["pads"] = rng.integers(0, np.tile(kernel, 2)).tolist()
        if dilate:
            attributes["dilations"] = rng.integers(1, 3, rank).tolist()
    return rng.integers(5, 9, rank).tolist(), attributes


@seeds
@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_convolution(op, seed):
    rng = np.random.default_rng(seed)
    (image, attributes), group = window(rng), pick(rng, 1, 2, 4)
    channels = (8, 4 // group) if op == "Conv" else (4, 8 // group)
    if op == "ConvTranspose":
        attributes["output_padding"] = rng.integers(0, attributes["strides"]).tolist()
    inputs = {"x": normal(2, 4, *image)}
    weights = {"w": normal(*channels, *attributes["kernel_shape"]), "b": normal(8)}
    assert_agrees(single(op, inputs, weights, group=group, **attributes), inputs)


@seeds
@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
def test_pooling(op, seed):
    rng = np.random.default_rng(seed)
    image, attributes = window(rng, dilate=op == "MaxPool")
    if "pads" in attributes:
        attributes["ceil_mode"] = pick(rng, 0, 1)
    attributes[
        {"MaxPool": "storage_order", "AveragePool": "count_include_pad", "LpPool": "p"}[op]
    ] = pick(rng, 0, 1) + 2 * (op == "LpPool")
    inputs = {"x": normal(2, 3, *image)}
    outputs = ["y", "indices"] if op == "MaxPool" else ["y"]
    assert_agrees(single(op, inputs, outputs=outputs, **attributes), inputs)


@pytest.mark.parametrize("seed", range(120))
def test_resize(seed):
    rng = np.random.default_rng(seed)
    mode = pick(rng, "nearest", "linear", "cubic")
    image = rng.integers(3, 9, 2 if mode == "cubic" else pick(rng, 2, 2, 3))
    inputs = {"x": normal(1, 2, *image)}
    places = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners"]
    attributes = {
        "coordinate_transformation_mode": pick(rng, *places, "asymmetric"),
        "nearest_mode": pick(rng, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        "exclude_outside": pick(rng, 0, 1) if mode == "cubic" else 0,
    }
    if rng.random() < 0.5:
        order, size = ["x", "", "", "size"], np.array([1, 2, *rng.integers(2, 14, len(image))])
    else:
        order, size = ["x", "", "size"], np.float32([1, 1, *rng.choice([0.7, 1.5, 2], len(image))])
    assert_agrees(single("Resize", inputs, {"size": size}, order, mode=mode, **attributes), inputs)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align", [0, 1])
def test_grid_sample(mode, padding, align):
    rank = 2 if mode == "cubic" else 3
    grid = normal(2, *[3, 4, 2][:rank], rank)
    inputs = {"x": normal(2, 3, *[4, 5, 6][:rank]), "grid": grid if rank == 3 else np.tanh(grid)}
    model = single("GridSample", inputs, mode=mode, padding_mode=padding, align_corners=align)
    assert_agrees(model, inputs)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("bchw, nc -> bnhw", [(2, 3, 4, 5), (6, 3)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i,j->ji", [(3,), (4,)]),
        ("ab,bc,cd->da", [(2, 3), (3, 4), (4, 5)]),
        ("iji->j", [(3, 2, 3)]),
        ("ij,ij", [(3, 4), (3, 1)]),
        ("ba", [(2, 3)]),
        ("abc,cd->a", [(2, 3, 4), (4, 5)]),
    ],
)
def test_einsum(equation, shapes):
    inputs = {f"x{index}": normal(*shape) for index, shape in enumerate(shapes)}
    y = on_qairn(single("Einsum", inputs, equation=equation), inputs)["y"]
    np.testing.assert_allclose(y, np.einsum(equation, *inputs.values()), atol=1e-5, strict=True)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent(op, gates, seed):
    rng = np.random.default_rng(seed)
    direction = pick(rng, "forward", "reverse", "bidirectional")
    ways, rows = 1 + (direction == "bidirectional"), gates * 3
    inputs = {"x": normal(5, 2, 4), "lengths": np.int32([5, 2]), "h": normal(ways, 2, 3)}
    weights = {"w": normal(ways, rows, 4), "r": normal(ways, rows, 3), "b": normal(ways, 2 * rows)}
    optional, outputs = ["b", "lengths", "h"], ["y", "last"]
    attributes = {"direction": direction, "hidden_size": 3, "clip": pick(rng, None, None, 1.5)}
    if op == "GRU":
        attributes["linear_before_reset"] = pick(rng, 0, 1)
    if op == "LSTM":
        inputs["c"], weights["p"] = -inputs["h"], normal(ways, 9)
        optional, outputs = [*optional, "c", "p"], [*outputs, "cell"]
    if rng.random() < 0.3:
        attributes["activations"] = ["Sigmoid", "Relu", "Tanh"][: max(gates - 1, 1)] * ways
    order = ["x", "w", "r", *(pick(rng, name, "") for name in optional)]
    switch = pick(rng, "expand_lstm_op_structure", "multi_time_steps_lstm", "multi_time_steps_gru")
    model = single(op, inputs, weights, order, outputs, **attributes)
    assert_agrees(model, inputs, **{switch: True})


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
def test_old_softmax_covers_every_later_axis(op):
    inputs = {"x": normal(2, 3, 4)}
    assert_agrees(single(op, inputs, opset=11), inputs)


@pytest.mark.parametrize(
    ("op", "opset", "attributes"),
    [
        ("Upsample", 7, {"scales": [1.0, 1.0, 2.0, 1.5], "mode": "linear"}),
        ("Upsample", 7, {"scales": [1.0, 1.0, 2.5, 3.0]}),
        ("Slice", 9, {"starts": [1, -3], "ends": [9, -1], "axes": [3, 2]}),
        ("Pad", 10, {"pads": [0, 0, 1, -1, 0, 0, 2, 1], "value": 0.5}),
        ("Clip", 10, {"min": -0.5}),
        ("ReduceL2", 11, {"axes": [-1, 1], "keepdims": 0}),
        ("Unsqueeze", 11, {"axes": [-1, 0]}),
    ],
)
def test_operands_that_were_attributes(op, opset, attributes):
    inputs = {"x": normal(1, 2, 4, 6)}
    assert_agrees(single(op, inputs, opset=opset, **attributes), inputs)


def test_float64_inputs_and_outputs_become_float32(caplog):
    inputs = {"x": np.float64([1, 4, 9])}
    y = on_qairn(single("Sqrt", inputs), inputs)["y"]
    np.testing.assert_array_equal(y, np.float32([1, 2, 3]), strict=True)
    assert "become float32" in caplog.text


def test_inputs_that_share_a_symbol_are_told_to_define_it():
    model = single("Add", {"a": normal(1, 2), "b": normal(1, 2)})
    for declared in model.graph.input:
        declared.type.tensor_type.shape.dim[1].dim_param = "tokens"
    with pytest.raises(Exception, match=r"--define-symbol 'tokens=128'\n"):
        on_qairn(model, {})


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_weights_behind_a_cast(dtype):
    inputs = {"x": normal(2, 3)}
    nodes = [
        make_node("Cast", ["stored"], ["w"], to=TensorProto.FLOAT),
        make_node("MatMul", ["x", "w"], ["y"]),
    ]
    assert_agrees(make_model(nodes, inputs, weights={"stored": normal(3, 4).astype(dtype)}), inputs)
