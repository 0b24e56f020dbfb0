"""Files of earlier releases, which every later one must open whole. Never make them again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import qairn

FOLDER = Path(__file__).parent / "release_0_1"


@pytest.fixture(params=["as it is", "saved anew"])
def load(request, here):
    """Opens a stored file, or what this release makes of it."""
    shutil.copytree(FOLDER, here, dirs_exist_ok=True)

    def load(name):
        model = qairn.load(name)
        return model if request.param == "as it is" else qairn.load(model.save(name))

    return load


@pytest.mark.parametrize("name", ["net.dlc", "net.bin"])
def test_a_float_and_a_quantized_graph_give_their_outputs(load, name):
    """Both are `convnet`."""
    expected = np.load("values.npz")
    results = load(name)(expected["x"], graph_names=["float", "quantized"])
    assert list(results["float"]) == ["logits", "features"]
    for output, found in results["float"].items():
        np.testing.assert_allclose(found, expected[f"float_{output}"], atol=1e-5)
        np.testing.assert_array_equal(results["quantized"][output], expected[f"quantized_{output}"])


@pytest.mark.parametrize("name", ["lora.dlc", "lora.bin"])
def test_use_cases_give_their_outputs(load, name):
    """It is `Lora(conv)`, quantized. The binary has its patches beside it."""
    model, expected = load(name), np.load("lora.npz")
    assert model.quantized and model.use_cases == ["legal", "poems-v1.2"]
    for case in [None, *model.use_cases]:
        found = model(expected["x"], use_case=case)["y"]
        np.testing.assert_array_equal(found, expected[case or "base"])
