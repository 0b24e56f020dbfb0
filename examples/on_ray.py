"""Calibrates and evaluates a classifier on Ray workers, each of which reads its own files.

pip install ray
python examples/on_ray.py [MODEL] [FOLDER] [--address ray://HEAD:10001]
"""

import argparse
import os
import site
import tempfile
from pathlib import Path

import qairn

ASSETS = Path(__file__).parent / "assets"

parser = argparse.ArgumentParser(description="Quantizes and evaluates a classifier on Ray.")
parser.add_argument("model", nargs="?", type=Path, default=ASSETS / "mobilenetv2.onnx")
parser.add_argument(
    "folder", nargs="?", type=Path, default=ASSETS / "photos", help="samples that every worker sees"
)
parser.add_argument("--address", help="of a cluster; by default, one is started on this machine")
parser.add_argument("--shards", type=int, default=2, help="how many tasks share the samples")
parser.add_argument("-o", "--output", type=Path, default=Path("quantized.dlc"))
args = parser.parse_args()

if args.address is None:
    # Keep Ray on loopback. Even with usage statistics off, it asks the metadata services of three
    # clouds where it runs, unless it finds this file in the home folder.
    home = tempfile.TemporaryDirectory()
    Path(home.name, "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(
        PYTHONUSERBASE=site.getuserbase(),
        HOME=home.name,
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    )

import ray  # noqa: E402  (It reads the environment as it is imported.)


@ray.remote
def calibrate(model: qairn.Model, files: list[Path]) -> qairn.CalibrationStatistics:
    return model.calibrate(qairn.CalibrationConfig(dataset=files))


@ray.remote
def count_agreements(model: qairn.Model, quantized: qairn.Model, files: list[Path]) -> int:
    """On how many samples both give the same top class."""

    def top_class(classifier: qairn.Model, file: Path) -> int:
        return int(next(iter(classifier(file)))[1].argmax())

    return sum(top_class(model, file) == top_class(quantized, file) for file in files)


if args.address is None:
    ray.init(address="local", include_dashboard=False, num_cpus=args.shards)
else:
    ray.init(address=args.address)

files = sorted(args.folder.resolve().iterdir())
shards = [files[first :: args.shards] for first in range(min(args.shards, len(files)))]

# Models and statistics travel as pickles. The model is stored once for all tasks.
model = qairn.convert(args.model)
shared = ray.put(model)
parts = [calibrate.remote(shared, shard) for shard in shards]
statistics = qairn.CalibrationStatistics.merge(ray.get(part) for part in parts)

quantized = model.quantize(qairn.CalibrationConfig(), statistics=statistics)
print(f"wrote {quantized.save(args.output)}, calibrated on {statistics.samples} samples")

# For a product, evaluate on other samples than those that calibrated.
candidate = ray.put(quantized)
agreements = sum(ray.get([count_agreements.remote(shared, candidate, shard) for shard in shards]))
print(f"same top class on {agreements} of {len(files)}")
