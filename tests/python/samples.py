"""A small, sound file of each kind that Qairn reads, for the tests and the fuzzer to damage."""

import io
from pathlib import Path

from small_models import convnet

DATA = Path(__file__).parent / "data"


# The texts are for `damage.TINY`.
INPUT_LIST = """\
%y
x:=x.raw # the first
x.raw
"""

CONFIGS = {
    "htp.json": """{
  // For one chip.
  "graphs": [{"graph_names": ["tiny"], "vtcm_mb": 2, "O": 3, "fp16_relaxed_precision": 1}],
  "devices": [{"soc_model": 43, "dsp_arch": "v73", "cores": [{"perf_profile": "burst"}]}],
  "context": {"weight_sharing_enabled": false}
}""",
    "lpai.json": """{
  "lpai_backend": {"target_env": "x86", "enable_hw_ver": "v5"},
  "lpai_graph": {"prepare": {"exclude_io": true}, "execute": {"fps": 3, "affinity": "hard"}}
}""",
    "outer.json": """{
  "backend_extensions": {"shared_library_path": "extensions.so"},
  "context_configs": {"context_priority": "low"},
  "graph_configs": [{"graph_name": "tiny", "graph_priority": "high"}]
}""",
    "io.yaml": """\
Input Tensor Configuration:
  - Name: x
    Src Model Parameters: {DataType: float32, Layout: NCHW, Shape: [1, 4, 4, 4]}
    Desired Model Parameters:
      DataType: uint8
      Layout: NHWC
      QuantParams: {Scale: 0.0078125, Offset: -128}
Output Tensor Configuration:
  - Name: y
    Desired Model Parameters: {DataType: float16}
""",
    "lora.yaml": """\
use_case:
  - {name: legal, lora_weights: legal.safetensors, output_path: out}
""",
}


def onnx_model():
    return convnet().SerializeToString()


def saved(save, *arrays, **named):
    """The file that one of NumPy's functions writes."""
    save(file := io.BytesIO(), *arrays, **named)
    return file.getvalue()
