"""Converted and compiled models."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qairn import _native, profiler
from qairn._arguments import StrPath, checked_path, checks_keywords, log_notes
from qairn.assets import AssetType, DlcModule, Module, module_of
from qairn.backend import BackendType
from qairn.calibration import CalibrationStatistics, gathered_by
from qairn.configs.calibration import CalibrationConfig
from qairn.configs.compiler import CompileConfig
from qairn.errors import CompilationError, LoadAssetError, ValidationError
from qairn.lora import UseCases, checked_use_cases
from qairn.model_base import ModelBase
from qairn.reports import Quantization

if TYPE_CHECKING:
    from typing_extensions import Self


class Model(ModelBase):
    """Graphs that suit every backend, as `convert` gives them and a `.dlc` holds them.

    The first call on a backend compiles it for that one.
    """

    _quantization: Quantization | None = None
    _lora_use_cases: UseCases | None = None

    @classmethod
    @checks_keywords
    def load(cls, path: StrPath, *, name: str = "", load_weight_data: bool = True) -> Self:
        """Load a `.dlc`. Without `load_weight_data`, its weights are not read until they are used.

        Raises:
            LoadAssetError: The file is missing, damaged, or no `.dlc`.
        """
        module = Module.load(path, load_weight_data)
        if not isinstance(module, DlcModule):
            raise LoadAssetError(f"'{path}' is a context binary; use qairn.load")
        if isinstance(module._content, _native.CompiledModel):
            module = module_of(module._content.source(), checked_path(path))
        return cls(module, name=name)

    @property
    def quantization(self) -> Quantization | None:
        """How close it is to float, if the step that made it quantized it; `None` once loaded."""
        return self._quantization

    @property
    def use_cases(self) -> list[str]:
        """The names of its LoRA adapters, which a call chooses among with `use_case=`."""
        return self._module._loaded.use_cases()

    @property
    def lora_use_cases(self) -> UseCases | None:
        """Assign `lora_output_files.yaml`, or a list of `UseCaseOutputConfig`, to add adapters."""
        return self._lora_use_cases

    @lora_use_cases.setter
    def lora_use_cases(self, use_cases: UseCases) -> None:
        loaded = _native.with_use_cases(self._module._loaded, checked_use_cases(use_cases))
        self._module, self._lora_use_cases = module_of(loaded), use_cases
        self._reset(self._backend, self._sessions.device, self._sessions.defaults)

    @checks_keywords
    def quantize(
        self,
        calibration_config: CalibrationConfig | Mapping[str, Any],
        *,
        backend: BackendType | str | None = None,
        target_soc_model: str | None = None,
        statistics: CalibrationStatistics | None = None,
    ) -> Model:
        """Give a quantized copy, as `convert` does for a source model.

        By default it keeps the rules of the backend and chip that this model was converted for.
        `statistics` take the place of the config's dataset.
        """
        config = CalibrationConfig.model_validate(calibration_config)
        gathered = None if statistics is None else gathered_by(statistics)
        quantized = self._source().quantize(config, backend, target_soc_model, gathered)
        return announced(quantized, self.name)

    @checks_keywords
    def calibrate(
        self,
        calibration_config: CalibrationConfig | Mapping[str, Any],
        *,
        backend: BackendType | str | None = None,
        target_soc_model: str | None = None,
    ) -> CalibrationStatistics:
        """Run the config's dataset, which may be one shard of many, for `quantize` to finish."""
        config = CalibrationConfig.model_validate(calibration_config)
        return CalibrationStatistics(self._source().calibrate(config, backend, target_soc_model))

    @checks_keywords
    def save_encodings(self, path: StrPath, version: str = "1.0.0") -> None:
        """Write the encoding of every tensor, as version 0.6.1, 1.0.0, 2.0.0 or 2.1.0."""
        log_notes(self._source().save_encodings(checked_path(path), str(version)))

    def _source(self) -> _native.Model:
        loaded = self._module._loaded
        return loaded if isinstance(loaded, _native.Model) else loaded.source()


class CompiledModel(Model):
    """Graphs that are ready for one backend, as `compile` gives them and a context binary holds.

    Args:
        module: What it is made of. Graphs that are not compiled yet are when they are first called.
        backend: Where it runs, which a module that is compiled knows itself.
        name: By default, that of its first graph.
        config: What it was compiled with.
    """

    @checks_keywords
    def __init__(
        self,
        module: Module,
        backend: BackendType | str | None = None,
        *,
        name: str = "",
        config: CompileConfig | None = None,
    ) -> None:
        super().__init__(module, name=name)
        wanted, own = backend or (config and config.backend), module.info.backend
        if wanted and own and BackendType(wanted) != own:
            raise ValidationError(f"the model is compiled for {own}, not for {wanted}")
        known = own or wanted
        self._backend = self._own_backend = BackendType(known) if known else None
        self._config = config

    @classmethod
    @checks_keywords
    def load(
        cls,
        path: StrPath,
        *,
        name: str = "",
        load_weight_data: bool = True,
        compile_config: CompileConfig | None = None,
        backend: BackendType | str | None = None,
        lora_config_or_path: UseCases | None = None,
    ) -> Self:
        """Load a context binary or a compiled `.dlc`, or load and compile a plain one.

        Args:
            path: The file.
            name: By default, that of its first graph.
            load_weight_data: No effect, since compiled graphs are always read whole.
            compile_config: What it was compiled with, or is to be.
            backend: What it is compiled for, or is to be; for a plain `.dlc`, by default the CPU.
            lora_config_or_path: Adapters to add: a YAML file, or a list of `UseCaseOutputConfig`.

        Raises:
            LoadAssetError: The file is missing, damaged, or in another format.
        """
        module = Module.load(path, load_weight_data)
        return cls._of(module, name, compile_config, backend, lora_config_or_path)

    @classmethod
    def _of(
        cls,
        module: Module,
        name: str,
        config: CompileConfig | None,
        backend: BackendType | str | None,
        use_cases: UseCases | None,
    ) -> Self:
        config = None if config is None else CompileConfig.model_validate(config)
        if use_cases is not None:
            module = module_of(_native.with_use_cases(module._loaded, checked_use_cases(use_cases)))
        if module.info.backend is None:
            config = config or CompileConfig(backend=backend or BackendType.CPU)
            module = compiled_module([Model(module)], config)
        return cls(module, backend, name=name, config=config)

    @property
    def backend(self) -> BackendType | None:
        """Where it runs."""
        return self._own_backend

    @property
    def config(self) -> CompileConfig | None:
        """What it was compiled with, if that is known."""
        return self._config

    @property
    def isa(self) -> str:
        """For the CPU, the instruction set of its kernels, as `QAIRN_ISA` spells it."""
        loaded = self._module._loaded
        return loaded.isa if isinstance(loaded, _native.CompiledModel) else ""

    @checks_keywords
    def save(self, path: StrPath = "", asset_type: AssetType | str | None = None) -> str:
        """Write the model's file, whole or not at all, and give its path.

        Args:
            path: The file. For a folder or no path, it is named after the model.
            asset_type: `AssetType.DLC` gives the graphs with what Qualcomm's library compiled from
                them. `AssetType.CTX_BIN` gives a folder with a binary for each
                chip, unless the path ends in `.bin`.
        """
        if asset_type is None:
            return super().save(path)
        path, loaded = checked_path(path), self._module._loaded
        if AssetType(asset_type) == AssetType.DLC:
            path = self._file_at(path, ".dlc")
            if Path(path).suffix != ".dlc":
                raise ValidationError(f"AssetType.DLC needs a path that ends in .dlc, not '{path}'")
            # A .dlc has no place for what is compiled for the CPU.
            (self._source() if self.backend == BackendType.CPU else loaded).save(path)
            return path
        if asset_type != AssetType.CTX_BIN or not isinstance(loaded, _native.CompiledModel):
            raise ValidationError(f"this model cannot be saved as {asset_type}; leave that out")
        if Path(path).suffix == ".bin":
            return super().save(path)
        loaded.save_binaries(path or ".")
        return path or "."

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__} for {self.backend}: {'; '.join(map(str, self.graphs_info))}>"
        )


def announced(loaded: _native.Model, name: str = "") -> Model:
    """Wrap a new model, logging the choices made for it and the error of each output."""
    report, errors = loaded.quantization() or (None, [])
    log_notes([*loaded.notes(), *errors])
    model = Model(module_of(loaded), name=name)
    model._quantization = Quantization._parse(report) if report else None
    return model


def compiled_module(models: Sequence[Model], config: CompileConfig) -> Module:
    """Compile the graphs of all the models into one context."""
    started, config = time.perf_counter(), config._settled()
    if not config.graph_names and any(each.name != each.graphs_info[0].name for each in models):
        config.graph_names = [
            name
            for each in models
            for name in (each.name, *(graph.name for graph in each.graphs_info[1:]))
        ]
    settings = json.dumps(config._backend_settings())
    options = _native.CompileOptions(config, settings, profiler.active_level())
    sources = [each._source() for each in models]
    try:
        compiled = _native.compile(sources, options)
    except LoadAssetError as error:
        raise CompilationError(str(error)) from None
    log_notes(compiled.notes())
    profiler.record(models[0].name, profiler.EventType.COMPILE, started)
    return module_of(compiled)
