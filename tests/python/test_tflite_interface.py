"""What a TFLite conversion does with options, names, unsupported operators and damaged files."""

import numpy as np
import pytest

import qairn
from onnx_oracle import normal
from test_tflite_ops import detector, pool_and_unpool
from tflite_cases import EXACT, FLOAT, QUANTIZED, X, accumulator, loop, weights
from tflite_oracle import (
    Graph,
    assert_close,
    codes,
    convert,
    on_litert,
    on_qairn,
    pack,
    schema,
    single,
    table,
    typed,
)


def classifier(batch=1, **fields):
    """`image` through `features` and `flat` to `scores`, made for a fixed batch."""
    graph = Graph()
    image = graph.tensor(typed(np.float32, shape=(batch, 2, 3), **fields), "image")
    features = graph.op("TANH", image, name="features", out=typed(np.float32, shape=(batch, 2, 3)))
    flat = graph.op("RESHAPE", features, [batch, -1], name="flat")
    return graph.returns(
        graph.op("FULLY_CONNECTED", flat, weights(4, 6), None, name="scores", kind="FullyConnected")
    )


def interface(model):
    (graph,) = model.graphs_info
    return [{x.name: list(x.dimensions) for x in side} for side in (graph.inputs, graph.outputs)]


def sign(graph, key, inputs, outputs):
    sides = (
        [table("TensorMap", name=name, tensorIndex=index) for name, index in side.items()]
        for side in (inputs, outputs)
    )
    fields = dict(zip(("inputs", "outputs"), sides, strict=True), subgraphIndex=graph.index)
    graph.model.signatureDefs.append(table("SignatureDef", signatureKey=key, **fields))


def test_a_reshape_follows_another_batch():
    inputs = {"image": normal(5, 2, 3)}
    assert_close(on_qairn(classifier(), batch=5)(inputs), on_litert(classifier(5))(inputs))


def test_open_dimensions(caplog):
    assert interface(convert(classifier(shapeSignature=[-1, 2, 3])))[0] == {"image": [1, 2, 3]}
    assert "with a batch of 1" in caplog.text
    model = classifier(shapeSignature=[1, -1, -1])
    with pytest.raises(qairn.ConversionError, match=r"'image' has shape \[1, \?, \?\]"):
        convert(model)
    given = [{"name": "image", "shape": (1, 6, 1)}]
    assert interface(convert(model, input_tensor_config=given))[0] == {"image": [1, 6, 1]}


def test_cutting():
    head = convert(classifier(), input_names=["flat"], batch=3)
    assert interface(head) == [{"flat": [3, 6]}, {"scores": [3, 4]}]
    body = on_qairn(classifier(), output_names=["flat", "features"])(
        {"image": X[:1, :2, :3].copy()}
    )
    features = np.tanh(X[:1, :2, :3])
    assert_close(body, {"flat": features.reshape(1, 6), "features": features})


def test_a_cut_leaves_out_what_is_unsupported_and_keeps_the_grid():
    graph, like = Graph(), typed(np.int8, 0.25, 3, shape=(2, 5))
    middle = graph.op("Mystery", codes(np.int8, [7], 0.5), out=like, name="middle")
    graph.returns(graph.op("DEQUANTIZE", middle, name="y"))
    x = codes(np.int8, [2, 5], 0.25).value
    expected = {"y": (x.astype(np.float32) - 3) / 4}
    assert_close(on_qairn(graph, input_names=["middle"])({"middle": x}), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output_names": ["logits"]}, "no tensor is named 'logits'"),
        ({"output_names": ["flat", "flat"]}, "'flat' is named twice"),
        ({"input_names": ["flat"], "output_names": ["features"]}, "no output depends on"),
        ({"define_symbol": {"n": 2}}, "no input has a dimension named 'n'"),
        ({"input_tensor_config": [{"name": "x", "shape": (1,)}]}, "no input is named 'x'"),
        ({"input_tensor_config": [{"name": "image", "datatype": "int8"}]}, "float32, not int8"),
    ],
)
def test_an_option_that_does_not_fit_is_refused(options, message):
    with pytest.raises(qairn.ConversionError, match=message):
        convert(classifier(), **options)


def test_signatures(caplog):
    main = Graph()
    b, a = main.tensor(X, "call_b:0"), main.tensor(X, "call_a:0")
    main.returns(difference := main.op("SUB", a, b, name="call:0", kind="Sub"))
    other = Graph(main)
    other.returns(negated := other.op("NEG", X, name="call_1:0"))
    sign(main, "subtract", {"a": a, "b": b}, {"difference": difference})
    sign(other, "negate", {"x": 0}, {"negated": negated})

    assert [list(side) for side in interface(convert(main))] == [
        ["call_b:0", "call_a:0"],
        ["call:0"],
    ]
    assert "'call_b:0' is 'b'" in caplog.text
    assert "'subtract' is converted" in caplog.text
    aliased = {"input_tensor_config": [{"name": "a", "shape": X.shape}]}
    result = on_qairn(main, output_names=["difference"], **aliased)({"a": 3 * X, "call_b:0": X})
    assert_close(result, {"difference": 2 * X})
    assert_close(on_qairn(main, output_names=["negated"])({"t0": X}), {"negated": -X})


def test_missing_and_repeated_names():
    graph = Graph()
    inner = graph.op("NEG", graph.tensor(X, ""), name="y")
    graph.returns(graph.op("ABS", inner, name="y"), graph.op("SIN", inner, name="y"))
    assert [list(side) for side in interface(convert(graph))] == [["tensor_0"], ["y", "y_3"]]


def test_every_call_starts_afresh_unless_the_state_is_an_input(caplog):
    graph = accumulator()
    theirs, fresh = on_litert(graph), on_qairn(graph)
    assert '["total"]' in caplog.text
    streaming, total = on_qairn(graph, input_names=["total"]), X
    for _ in range(3):
        outputs = streaming(graph.feeds | {"total": total})
        total = outputs.pop("total/next")
        assert_close(outputs, theirs(graph.feeds))
        assert_close(fresh(graph.feeds), on_litert(graph)(graph.feeds))


def test_weights_past_the_flatbuffer(tmp_path):
    graph, inputs = classifier(), {"image": normal(1, 2, 3)}
    expected = on_litert(graph)(inputs)
    stored = graph.model.buffers[-1]
    data = stored.data.tobytes()
    stored.data, stored.offset, stored.size = None, 5 * 10**9, len(data)
    with (path := tmp_path / "hollow.tflite").open("wb") as file:
        file.write(bytes(graph))
        file.seek(stored.offset)
        file.write(data)
    assert_close(dict(qairn.convert(path)(inputs).data), expected)
    with pytest.raises(qairn.ConversionError, match="takes 96 from offset 5000000000"):
        convert(graph)


def test_all_unsupported_operators_are_reported_at_once():
    graph = loop(3, "RANDOM_UNIFORM")
    first = graph.op("UNIQUE", X, out=[FLOAT], name="distinct")[0]
    later = graph.op("FlexMystery", graph.op("NEG", first, name="fine"), name="mystery")
    open_shape = graph.op("RESHAPE", X, np.int32([24]), name="reshaped")
    graph.returns(*graph.graph.outputs, later, open_shape)
    with pytest.raises(qairn.ConversionError) as refusal:
        convert(graph)
    assert [line.strip() for line in str(refusal.value).splitlines()[1:]] == [
        "node 'subgraph_2/t4' (RANDOM_UNIFORM): not supported",
        "node 'distinct' (UNIQUE): not supported",
        "node 'mystery' (FlexMystery): not supported",
        "node 'reshaped' (RESHAPE): 't9' must be constant, but is computed when the model runs",
    ]


def recursive():
    graph = Graph()
    calls = {"kind": "StableHLOComposite", "decompositionSubgraphIndex": 0}
    return graph.returns(graph.op("STABLEHLO_COMPOSITE", X, **calls))


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (loop(2**31 - 1), "ops, the limit"),
        (recursive(), "nest over 48 deep"),
        (single("RANGE", 0, 2**31 - 1, 1), "bytes, the limit"),
        (single("NEG", typed(np.uint8, type=schema.TensorType.STRING)), "type string"),
        (single("ABS", X, out=typed(np.int32)), "is declared int32"),
        (single("ADD", X, X, kind="Add", fusedActivationFunction=4), "fused tanh"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(graph, message):
    with pytest.raises(qairn.ConversionError, match=message):
        convert(graph)


ODD = [0, 1, 2, 3, 4, 7, -1, -2, 2**31 - 1, -(2**31)]


def damage_bytes(graph, rng):
    words = np.frombuffer(bytes(graph), np.int32).copy()
    # Small numbers are lengths, indices and offsets, rather than weights.
    words[rng.choice(np.flatnonzero((words >= -1) & (words < 1 << 16)))] = rng.choice(ODD)
    damaged = bytearray(words.tobytes())
    if rng.random() < 0.3:
        damaged[rng.integers(len(damaged))] = rng.integers(256)
    return damaged[: rng.integers(len(damaged))] if rng.random() < 0.05 else damaged


def damage_meaning(graph, rng):
    """A sound FlatBuffer with an odd shape, type, operand, constant or option."""
    model = schema.ModelT.InitFromPackedBuf(bytes(graph))
    subgraph = rng.choice(model.subgraphs)
    tensor, operator = rng.choice(subgraph.tensors), rng.choice(subgraph.operators)

    def altered(values, choices):
        values = list(values)
        start = rng.integers(len(values) + 1)
        values[start : start + (rng.random() < 0.8)] = rng.choice(choices, int(rng.random() < 0.8))
        return values

    buffer, options = model.buffers[tensor.buffer], vars(operator.builtinOptions or operator)
    numbers = [name for name, value in options.items() if type(value) is int]
    kind = rng.integers(5)
    if buffer.data is not None and tensor.type == schema.TensorType.INT32:
        values = buffer.data.view(np.int32).copy()
        values[rng.integers(len(values))] = rng.choice(ODD)
        buffer.data = values.view(np.uint8)
    elif kind == 0:
        tensor.type = int(rng.integers(18))
    elif kind == 1:
        operator.inputs = altered(operator.inputs, range(-1, len(subgraph.tensors)))
    elif kind == 2 and numbers:
        options[rng.choice(numbers)] = int(rng.choice([0, 1, 2, 3, 5, 127]))
    else:
        tensor.shape = altered(tensor.shape, ODD)
    return pack(model)


@pytest.mark.parametrize("damage", [damage_bytes, damage_meaning])
def test_damaged_files_convert_or_are_refused(damage, tmp_path):
    rng, path, refused = np.random.default_rng(0), tmp_path / "damaged.tflite", 0
    custom = [pool_and_unpool(), *(detector(np.uint8, use_regular_nms=mode) for mode in (0, 1))]
    graphs = (EXACT + QUANTIZED + custom * 5) * 5
    for graph in graphs:
        path.write_bytes(damage(graph, rng))
        try:
            qairn.convert(path)
        except qairn.ConversionError:
            refused += 1
    assert 0 < refused < len(graphs)
