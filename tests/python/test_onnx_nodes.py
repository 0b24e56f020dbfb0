"""The node tests of the onnx package: those listed pass, and the others are refused.

Run this file as a script to write the list again.
"""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

import qairn
from qairn import ConversionError

PASSING = Path(__file__).with_name("onnx_nodes_passing.txt")

PLAIN_TYPES = {
    getattr(TensorProto, name)
    for name in [
        "FLOAT",
        "FLOAT16",
        "DOUBLE",
        "BOOL",
        "INT8",
        "INT16",
        "INT32",
        "INT64",
        "UINT8",
        "UINT16",
        "UINT32",
        "UINT64",
    ]
}

# Its input is -1 once it is rounded to float32.
NEEDS_FLOAT64 = "test_log1p_near_negative_one_float64"

# The inputs that decide the shape of a result, which a static graph must know.
SHAPE_INPUTS = {
    "AffineGrid": [1],
    "BlackmanWindow": [0],
    "CenterCropPad": [1],
    "Col2Im": [1, 2],
    "Compress": [1],
    "ConstantOfShape": [0],
    "CumProd": [1],
    "CumSum": [1],
    "DFT": [1, 2],
    "Dropout": [1, 2],
    "Expand": [1],
    "HammingWindow": [0],
    "HannWindow": [0],
    "Loop": [0, 1],
    "MaxUnpool": [2],
    "OneHot": [1],
    "Pad": [1, 3],
    "Range": [0, 1, 2],
    "Reduce": [1],
    "Reshape": [1],
    "Resize": [1, 2, 3],
    "Slice": [1, 2, 3, 4],
    "Split": [1],
    "Squeeze": [1],
    "STFT": [1, 3],
    "Tile": [1],
    "TopK": [1],
    "Unpack": [1],
    "Unsqueeze": [1],
    "Upsample": [1],
}


def plain_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = {case.name: case for case in collect_testcases(None)}
    for name, case in sorted(cases.items()):
        graph = case.model.graph
        if all(v.type.tensor_type.elem_type in PLAIN_TYPES for v in [*graph.input, *graph.output]):
            # An expanded case spells out the op of its namesake, and has the same inputs.
            yield case, cases.get(name.split("_expanded")[0], case).model.graph.node[-1]


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def freeze(case, node):
    """The case's model with its shape-like inputs made constant, and its other inputs."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    positions = SHAPE_INPUTS.get(
        "Reduce" if node.op_type.startswith("Reduce") else node.op_type, []
    )
    constant = {name for position, name in enumerate(node.input) if position in positions}
    inputs = {}
    for declared, value in zip(model.graph.input, map(as_array, case.data_sets[0][0]), strict=True):
        if declared.name in constant:
            model.graph.initializer.append(numpy_helper.from_array(value, declared.name))
        else:
            inputs[declared.name] = value
    return model, inputs


def check(case, node, folder):
    """Whether the case converts and meets its own tolerance. If it converts, it must be right."""
    model, inputs = freeze(case, node)
    path = folder / f"{case.name}.onnx"
    onnx.save(model, path)
    shapes = [{"name": name, "shape": value.shape} for name, value in inputs.items()]
    try:
        converted = qairn.convert(path, input_tensor_config=shapes)
    except ConversionError:
        return False
    result, passes = converted(inputs), True
    for output, expected in zip(
        model.graph.output, map(as_array, case.data_sets[0][1]), strict=True
    ):
        actual = result[output.name]
        assert actual.shape == expected.shape
        if expected.dtype.kind != "f":
            np.testing.assert_array_equal(actual, expected, strict=True)
        elif not np.allclose(actual, expected, case.rtol, case.atol, equal_nan=True):
            # A few cases expect the rounding of the reference: neither passed nor wrong.
            epsilon = max(np.finfo(expected.dtype).eps, np.finfo(np.float32).eps)
            rounding = 2 * epsilon * np.abs(expected).max()
            assert np.isfinite(rounding)
            np.testing.assert_allclose(actual, expected, rtol=0, atol=rounding)
            passes = False
    return passes


def survey(folder):
    """The cases that pass, the errors of those that go wrong, and how many there are."""
    passing, wrong, cases = [], {}, list(plain_cases())
    for case, node in cases:
        try:
            if case.name != NEEDS_FLOAT64 and check(case, node, folder):
                passing.append(case.name.removeprefix("test_"))
        except Exception as error:
            wrong[case.name] = str(error)
    return passing, wrong, len(cases)


def test_node_cases(tmp_path):
    passing, wrong, total = survey(tmp_path)
    assert wrong == {}
    assert sorted(set(PASSING.read_text().split()) - set(passing)) == []
    assert len(passing) >= 0.85 * total


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        passing, wrong, total = survey(Path(scratch))
    PASSING.write_text("".join(f"{name}\n" for name in passing))
    for name, error in wrong.items():
        print(name, " ".join(error.split())[:400])
    print(f"{len(passing)} of {total} pass, {len(wrong)} are wrong")
