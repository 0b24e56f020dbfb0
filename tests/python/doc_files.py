"""Small stand-ins for the files and variables that the manual's snippets name."""

import shutil
from pathlib import Path

import numpy as np
import onnx

import qairn
import tflite_oracle
from lora_models import Lora, linear
from onnx_oracle import single
from small_models import ASSETS, IMAGE, convnet, noise, quantize
from vendor_shell import write_list

SAMPLES = [noise(*IMAGE, seed=seed) for seed in range(4)]


def with_open_dimensions(model, *names):
    """The last dimensions of each input become symbols."""
    for declared in model.graph.input:
        for dim, name in zip(
            declared.type.tensor_type.shape.dim[-len(names) :], names, strict=True
        ):
            dim.dim_param = name
    return model


def segmenter(image):
    weights = {"w": noise(2, 3, 1, 1)}
    model = single("Conv", {image: noise(*IMAGE)}, weights, outputs=["masks"])
    return with_open_dimensions(model, "height", "width")


def tokens(text):
    ids = np.array([list(text.encode().ljust(64, b"\0"))])
    return {"input_ids": ids, "attention_mask": np.minimum(ids, 1)}


def embedder():
    weights, order = {"table": noise(256, 8)}, ["table", "input_ids"]
    model = single("Gather", tokens(""), weights, order, ["last_hidden_state"])
    return with_open_dimensions(model, "sequence_length")


def denoiser():
    graph, zeros = tflite_oracle.Graph(), np.zeros((1, 128), np.float32)
    total = graph.tensor(zeros, "frame")
    for name in ("hidden", "cell"):
        state = graph.tensor(tflite_oracle.variable(zeros), name)
        weights = [tflite_oracle.const(noise(*shape)) for shape in [(128, 128)] * 2 + [(128,)]]
        total = graph.op("RNN", total, *weights, state, kind="RNN")
    return graph.returns(total)


def tflite_classifier():
    graph = tflite_oracle.Graph()
    return graph.returns(graph.op("ABS", noise(1, 4), name="logits"))


def saved(make, *arguments):
    return lambda name: onnx.save(make(*arguments), name, format="protobuf")


def written(text):
    return lambda name: Path(name).write_text(text)


def packed(make):
    return lambda name: Path(name).write_bytes(bytes(make()))


def photos(name):
    """Two of them, as decoding takes longer than the models do."""
    Path(name).mkdir()
    for photo in ("chelsea.jpg", "coffee.jpg"):
        shutil.copy(ASSETS / "photos" / photo, name)


def arrays(name):
    Path(name).mkdir()
    for index, sample in enumerate(SAMPLES):
        np.save(f"{name}/{index}.npy", sample)


def with_one_output(name):
    qairn.convert("model.onnx", output_names=["logits"]).save(name)


def quantized(name):
    quantize("model.onnx", SAMPLES).save(name)


# What writes each file, if a page names it.
FILES = {
    "model.dlc": quantized,
    "model_quantized.dlc": quantized,
    "inception_v3.dlc": with_one_output,
    "segmenter.onnx": saved(segmenter, "image"),
    "yunet.onnx": saved(segmenter, "input"),
    "detector.tflite": packed(tflite_classifier),
    "speech.tflite": packed(tflite_classifier),
    "denoiser.tflite": packed(denoiser),
    "photos/": photos,
    "calibration-photos/": photos,
    "cat.jpg": lambda name: shutil.copy(ASSETS / "photos" / "chelsea.jpg", name),
    "labels.txt": written("ant\nbee\ncat\ndog\n"),
    "imagenet_labels.txt": written("ant\nbee\ncat\ndog\n"),
    # A model's format goes by its content, so these need no PyTorch.
    "resnet18.pt2": saved(convnet),
    "encoder.pt2": saved(convnet),
    "mels/": arrays,
    "hello.npy": lambda name: np.save(name, SAMPLES[0]),
    "minilm": lambda _: saved(embedder)("text.onnx"),
    "x.npy": lambda name: np.save(name, SAMPLES[0]),
    "list.txt": lambda name: write_list(SAMPLES, name),
    "inputs.txt": lambda name: write_list(SAMPLES, name),
    "convert_and_compile.py": written("import qairt; qairt.convert('model.onnx').save('net.dlc')"),
    "classify.py": written("from qai_appbuilder import QNNContext"),
    "lpaiParams.conf": written('{"lpai_backend": {"target_env": "x86"}}'),
}


def lay_out(page, code):
    """Writes the files that `code` names. Gives a function for the variables of a Python block."""
    if page == "lora.md":
        lora = Lora(linear).write()
        lora.write_cases("lora.yaml", ["legal", "poems"])
        Path("net.onnx").rename("model.onnx")
        return lambda: {"qairn": qairn, "x": lora.sample()}
    saved(convnet)("model.onnx")
    for name, write in FILES.items():
        if name in code:
            write(name)
    return variables


def variables():
    model = quantize("model.onnx", SAMPLES)
    return {
        "np": np,
        "qairn": qairn,
        "model": model,
        "quantized": model,
        "samples": SAMPLES,
        "pixels": SAMPLES[0],
        "x": SAMPLES[0],
        "source": "text.onnx",
        "texts": ["A cat.", "A dog."],
        "tokens": tokens,
        "frames": [noise(1, 128)] * 2,
    }
