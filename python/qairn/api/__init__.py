"""The steps that make a model, and `check` and `compare` to judge one.

The modules within are QAIRT's import paths.
"""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from qairn import _native
from qairn._arguments import (
    Dataset,
    StrPath,
    check_keywords,
    checked_path,
    checks_keywords,
    log_notes,
)
from qairn._torch import as_file
from qairn.assets import Module
from qairn.backend import BackendType
from qairn.configs.calibration import CalibrationConfig
from qairn.configs.compiler import CompileConfig
from qairn.configs.converter import ConverterConfig
from qairn.errors import ValidationError
from qairn.lora import UseCases
from qairn.model import CompiledModel, Model, announced, compiled_module
from qairn.profiler import EventType, record
from qairn.reports import CheckReport, Comparison


def convert(
    model: StrPath | object,
    encodings: StrPath | None = None,
    calibration_config: CalibrationConfig | Mapping[str, Any] | None = None,
    backend: BackendType | str = "HTP",
    **extra_args: Any,
) -> Model:
    """Convert a source model, and quantize it if there are `encodings` or a `calibration_config`.

    Args:
        model: The path of a model file, a `torch.export.ExportedProgram`, or a `torch.nn.Module`,
            for which `input_tensor_config` gives the name, shape and type of each input.
        encodings: An AIMET or QAIRT file with the encodings of some tensors. The others are
            calibrated if there is a `calibration_config`, and else become float16.
        calibration_config: Typical inputs, and the bit widths.
        backend: The backend whose rules a quantized model keeps. It always runs on the CPU too.
        **extra_args: The fields of `ConverterConfig`.

    Raises:
        ValidationError: An argument is wrong.
        ApplyEncodingsError: The encodings are malformed, or don't fit a tensor.
        ConversionError: The model cannot be converted or quantized.
    """
    started = time.perf_counter()
    own = ["encodings", "calibration_config", "backend"]
    check_keywords("convert", extra_args, ConverterConfig.__dataclass_fields__, also_takes=own)
    BackendType(backend)
    if encodings is not None:
        encodings = checked_path(encodings)
    if calibration_config is not None:
        calibration_config = CalibrationConfig.model_validate(calibration_config)
    config = ConverterConfig(**extra_args)
    log_notes(config._without_effect())
    with as_file(model, config) as path:
        converted = announced(_native.convert(path, config, encodings, calibration_config, backend))
    record(converted.name, EventType.CONVERT, started)
    return converted


@checks_keywords
def compile(
    model: Model | Sequence[Model],
    *,
    backend: BackendType | str | None = None,
    config: CompileConfig | Mapping[str, Any] | None = None,
) -> CompiledModel:
    """Compile one or more models into one context, which `save` writes as a `.bin`.

    Args:
        model: A model, or a list whose graphs all go into the result.
        backend: What to compile for, if there is no `config`; by default, the CPU.
        config: The backend, with its settings.

    Raises:
        ValidationError: An argument is wrong.
        CompilationError: The model cannot be compiled for that backend.
    """
    models = list(model) if isinstance(model, list | tuple) else [model]
    checked = [each for each in models if isinstance(each, Model)]
    if len(checked) < len(models):
        raise ValidationError(f"compile takes what convert or load gives, not {model!r}")
    if config is None:
        config = CompileConfig(backend=backend or BackendType.CPU)
    config = CompileConfig.model_validate(config)
    if backend is not None and BackendType(backend) != config.backend:
        log_notes([f"backend={backend} is ignored, since the config says {config.backend}"])
    if config.soc_details is not None and config.backend == BackendType.CPU:
        raise ValidationError("soc_details has no meaning for backend CPU; give backend='HTP'")
    return CompiledModel(compiled_module(checked, config), config=config)


@checks_keywords
def load(
    path: StrPath,
    *,
    name: str = "",
    load_weight_data: bool = True,
    backend: BackendType | str | None = None,
    compile_config: CompileConfig | None = None,
    lora_config_or_path: UseCases | None = None,
) -> Model:
    """Load a plain `.dlc` as a `Model`, and a compiled one or a binary as a `CompiledModel`.

    The arguments are those of `Model.load` and `CompiledModel.load`. With one that only the latter
    takes, the result is always a `CompiledModel`.

    Raises:
        LoadAssetError: The file is missing, damaged, or in another format.
    """
    module = Module.load(path, load_weight_data)
    if not (module.info.backend or backend or compile_config or lora_config_or_path):
        return Model(module, name=name)
    return CompiledModel._of(module, name, compile_config, backend, lora_config_or_path)


@checks_keywords
def check(model: Model | StrPath, soc_details: str) -> CheckReport:
    """Find every node that a chip's NPU will reject, with no device. `compile` does this first.

    Args:
        model: A model, or the path of its file in any format.
        soc_details: The chip, such as "QCS6490" or "dsp_arch:v73".
    """
    return CheckReport(*_native.check(_with_name(model)[0]._source(), soc_details))


@checks_keywords
def compare(
    reference: Model | StrPath,
    candidate: Model | StrPath,
    dataset: Dataset | None = None,
    *,
    num_of_samples: int | None = None,
) -> Comparison:
    """Measure a model against another, and rank its layers by the error that each adds itself.

    Args:
        reference: The model that is taken to be right, or the path of its file in any format.
        candidate: The model that is judged, such as a quantized copy, or its path. If it is
            compiled for another backend than the CPU, it runs there and shows no layers.
        dataset: Typical inputs, as for `CalibrationConfig`. Without any, values are made up.
        num_of_samples: Uses no more than this many.

    Raises:
        ValidationError: The models don't have the same inputs, or any output in common.
        InputError: The data doesn't fit them.
    """
    (first, first_name), (second, second_name) = map(_with_name, (reference, candidate))
    if dataset is None:
        log_notes(["there is no dataset, so values are made up; real ones show more"])
    names = (first_name, second_name)
    models = (first._source(), second._module._loaded)
    return Comparison(_native.compare(*models, names, dataset, num_of_samples))


def _with_name(model: Model | StrPath) -> tuple[Model, str]:
    if isinstance(model, Model):
        return model, f"{model.name} ({'quantized' if model.quantized else 'float'})"
    path = checked_path(model)
    return load(path) if _native.is_converted(path) else convert(path), path
