"""Cuts a file or flips its bits, again and again, and uses each result under a cap on memory and
time. A crash or a hang ends the process; the last line printed says which case it was.

    python damage.py COUNT FILE...

The ending of a file's name tells its kind. Those that are no models are for `TINY`.
"""

import logging
import random
import resource
import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import qairn

# It takes `x`, of shape [1, 4, 4, 4], and gives `y`.
TINY = Path(__file__).parent / "data" / "aimet" / "tiny.onnx"
MEMORY, SECONDS = 4 * 10**9, 20


def damaged(whole, seed):
    """A cut, or up to four flipped bits. Half of those lie near the ends, where structure is."""
    rng, result = random.Random(seed), bytearray(whole)
    if seed % 4 == 0:
        return whole[: rng.randrange(len(whole))]
    for _ in range(rng.choice([1, 1, 2, 4])):
        reach = min(len(whole), rng.choice([len(whole), 4096]))
        result[rng.randrange(-reach, reach)] ^= 1 << rng.randrange(8)
    return bytes(result)


def ones(model):
    tensors = model.graphs_info[0].inputs
    return {tensor.name: np.ones(tensor.dimensions, np.float32) for tensor in tensors}


def user(whole):
    """What a user does with a file of this kind."""
    if whole.suffix in (".onnx", ".tflite", ".pt", ".pt2", ".dlc", ".bin"):
        read = qairn.load if whole.suffix in (".dlc", ".bin") else qairn.convert
        inputs = ones(read(whole))
        return lambda path: read(path)(inputs, num_threads=1).data
    tiny = qairn.convert(TINY)
    inputs = ones(tiny)
    return {
        ".encodings": lambda path: qairn.convert(TINY, encodings=path)(inputs),
        ".yaml": lambda path: qairn.convert(TINY, io_config=path),
        ".json": lambda path: qairn.compile(
            tiny, config={"backend": "HTP", "backend_config": path}
        ),
    }.get(whole.suffix, tiny)


def try_damage(whole, count, folder):
    use, content, refused = user(whole), whole.read_bytes(), 0
    expected = use(whole)
    for seed in range(count):
        print(whole.name, "seed", seed, flush=True)
        path = Path(folder, f"{seed}{whole.suffix}")
        path.write_bytes(damaged(content, seed))
        signal.alarm(SECONDS)
        try:
            found = use(path)
            if whole.suffix in (".dlc", ".bin"):
                np.testing.assert_equal(dict(found), dict(expected))
        except qairn.QairnError:
            refused += 1
        signal.alarm(0)
        path.unlink()
    print(f"{whole.name}: {refused} of {count} refused", flush=True)


if __name__ == "__main__":
    logging.disable()
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    with TemporaryDirectory() as scratch:
        for name in sys.argv[2:]:
            try_damage(Path(name), int(sys.argv[1]), scratch)
