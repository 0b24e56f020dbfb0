"""Fills fuzz/corpus from the tests' own models. It needs the `qairn` package of this checkout, as a
context binary of another build is only compiled again."""

import io
import itertools
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import qairn

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests" / "python"))

import samples  # noqa: E402
import test_onnx_nodes  # noqa: E402
import tflite_cases  # noqa: E402

LARGEST = 24_000


def members(file: bytes) -> bytes:
    """A zip in the form that `zipped` in src/lib.rs reads, without the members that go unread."""
    with zipfile.ZipFile(io.BytesIO(file)) as archive:
        names = [name for name in archive.namelist() if not name.endswith(".debug_pkl")]
        return b"".join(b"\n--member--%s\n%s" % (it.encode(), archive.read(it)) for it in names)


def sources() -> Iterator[tuple[str, bytes]]:
    for case, node in test_onnx_nodes.plain_cases():
        if "_expanded" not in case.name:
            yield "onnx", test_onnx_nodes.freeze(case, node)[0].SerializeToString()
    for graph in tflite_cases.EXACT + tflite_cases.QUANTIZED:
        yield "tflite", bytes(graph)
    yield "onnx", samples.onnx_model()


def converted(source: bytes) -> Iterator[tuple[str, bytes]]:
    with TemporaryDirectory() as folder:
        Path(folder, "model").write_bytes(source)
        try:
            model = qairn.convert(Path(folder, "model"))
        except qairn.ConversionError:
            return
        yield "dlc", members(Path(model.save(Path(folder, "model.dlc"))).read_bytes())
        binary = bytearray(Path(qairn.compile(model).save(Path(folder, "model.bin"))).read_bytes())
    # The last section is the .dlc, which has a target of its own.
    del binary[-int.from_bytes(binary[40:48], "little") :]
    binary[40:48] = bytes(8)
    yield "bin", bytes(binary)


def seeds() -> Iterator[tuple[str, bytes]]:
    for target, source in sources():
        if len(source) < LARGEST:
            yield target, source
            yield from converted(source)
    for path in samples.DATA.glob("torch/*.pt*"):
        yield path.suffix[1:], members(path.read_bytes())
    for path in samples.DATA.glob("aimet/*.encodings"):
        yield "encodings", path.read_bytes()
    x = np.ones((1, 4, 4, 4))
    for array in (x.astype("<f4"), x.astype(">i2"), x.T, x > 0):
        yield "inputs", samples.saved(np.save, array)
    yield "inputs", members(samples.saved(np.savez, x=x))
    yield "inputs", samples.saved(np.savez_compressed, x)
    yield "inputs", samples.INPUT_LIST.encode()
    for text in samples.CONFIGS.values():
        yield "configs", text.encode()


if __name__ == "__main__":
    for number, (target, seed) in zip(itertools.count(), seeds()):
        (folder := ROOT / "fuzz" / "corpus" / target).mkdir(parents=True, exist_ok=True)
        (folder / f"seed{number}").write_bytes(seed)
