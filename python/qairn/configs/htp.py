"""The sections of the HTP's JSON as classes. `docs/backend-configs.md` gives each key's effect."""

from __future__ import annotations

import enum
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from qairn import _native
from qairn.configs.base import Config
from qairn.errors import ValidationError

__all__ = [
    "DspArchitecture",
    "HtpConfigHelper",
    "HtpContextConfig",
    "HtpDeviceConfig",
    "HtpDeviceCoreConfig",
    "HtpGraphConfig",
    "HtpGroupContextConfig",
    "HtpMemoryConfig",
    "list_options",
]


class DspArchitecture(str, enum.Enum):
    """A version of the HTP."""

    v68 = "v68"
    v69 = "v69"
    v73 = "v73"
    v75 = "v75"
    v79 = "v79"
    v81 = "v81"

    def __str__(self) -> str:
        return self.name

    @classmethod
    def _missing_(cls, value: object) -> DspArchitecture:
        name = "v" + str(value).lower().removeprefix("v")
        if name in cls.__members__:
            return cls[name]
        raise ValidationError(f"{value!r} is no HTP architecture; use {', '.join(cls)}")


class _Section(Config):
    """Its values are checked by the reader of the JSON, which knows these names too."""

    _key: ClassVar[str]

    def __post_init__(self) -> None:
        for name, value in self._given().items():
            try:
                _respelt(self._placed({name: value}))
            except ValidationError as error:
                owner = type(self).__name__
                raise ValidationError(f"{owner}: {name}={value!r} is invalid: {error}") from None

    def _given(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def _placed(self, keys: dict[str, Any]) -> dict[str, Any]:
        """Give a whole config that has only these keys."""
        return {self._key: keys}


@dataclass(kw_only=True, repr=False)
class HtpGraphConfig(_Section):
    """How a graph is compiled.

    Attributes:
        name: The graph, such as `model.name`. Without one, all that no other config names.
        vtcm_size_in_mb: The key `vtcm_mb`. Zero, like the default, is all that the chip has.
        optimization_type: The key `O`: how hard to optimize.
    """

    _key = "graphs"

    name: str | None = None
    vtcm_size_in_mb: int | None = None
    optimization_type: int | None = None
    hvx_threads: int | None = None
    dlbc: bool | int | None = None
    num_cores: int | None = None
    fp16_relaxed_precision: bool | int | None = None
    advanced_activation_fusion: bool | None = None
    weights_packing: bool | None = None
    short_depth_conv_on_hmx_off: bool | None = None
    fold_relu_activation_into_conv_off: bool | None = None
    use_high_precision_fp16_sigmoid: bool | None = None
    monolithic_lstm: bool | None = None


@dataclass(kw_only=True, repr=False)
class HtpDeviceCoreConfig(_Section):
    """The clocks and latencies of a core. Times are in microseconds."""

    core_id: int | None = None
    perf_profile: str | None = None
    rpc_control_latency: int | None = None
    rpc_polling_time: int | None = None
    hmx_timeout_us: int | None = None
    adaptive_polling_time: int | None = None

    def _placed(self, keys: dict[str, Any]) -> dict[str, Any]:
        return {"devices": {"cores": keys}}


@dataclass(kw_only=True, repr=False)
class HtpDeviceConfig(_Section):
    """A chip to compile for, by its `soc_model` or `dsp_arch`, and how it runs."""

    _key = "devices"

    soc_model: int | str | None = None
    dsp_arch: DspArchitecture | str | None = None
    device_id: int | None = None
    core_id: Sequence[int] | None = None
    core_type: Sequence[int] | None = None
    pd_session: str | None = None
    profiling_level: str | None = None
    cores: Sequence[HtpDeviceCoreConfig | Mapping[str, Any]] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.dsp_arch is not None:
            self.dsp_arch = DspArchitecture(self.dsp_arch)
        self.cores = HtpDeviceCoreConfig._validate_list(self.cores)
        super().__post_init__()


@dataclass(kw_only=True, repr=False)
class HtpContextConfig(_Section):
    """What all graphs of a binary share."""

    _key = "context"

    weight_sharing_enabled: bool | None = None
    lora_weight_sharing: bool | None = None
    io_memory_estimation: bool | None = None
    init_acceleration: bool | None = None
    max_spill_fill_buffer_for_group: int | None = None
    group_id: int | None = None
    file_read_memory_budget_in_mb: int | None = None
    reused_io_limit_mb: int | None = None


@dataclass(kw_only=True, repr=False)
class HtpMemoryConfig(_Section):
    """How buffers reach the NPU."""

    _key = "memory"

    mem_type: str | None = None


@dataclass(kw_only=True, repr=False)
class HtpGroupContextConfig(_Section):
    """What several binaries share."""

    _key = "groupContext"

    share_resources: bool | None = None


class HtpConfigHelper:
    """Turns these classes into the HTP's JSON."""

    @staticmethod
    def to_backend_extension_dict(
        context_configs: Sequence[HtpContextConfig] | None = None,
        graph_configs: Sequence[HtpGraphConfig] | None = None,
        device_configs: Sequence[HtpDeviceConfig] | None = None,
        memory_config: HtpMemoryConfig | None = None,
        group_context_config: HtpGroupContextConfig | None = None,
    ) -> dict[str, Any]:
        """Give the content of the file that `config_file_path` names, with the file's keys."""
        sections = [
            *HtpContextConfig._validate_list(context_configs),
            *HtpGraphConfig._validate_list(graph_configs),
            *HtpDeviceConfig._validate_list(device_configs),
            *filter(None, [memory_config, group_context_config]),
        ]
        return merged({}, sections)


def merged(config: Mapping[str, Any], sections: Sequence[_Section]) -> dict[str, Any]:
    """Give an HTP config with these sections added."""
    whole = _respelt(config)
    for section in sections:
        keys = section._given()
        if isinstance(section, HtpGraphConfig | HtpDeviceConfig):
            whole.setdefault(section._key, []).append(keys)
        else:
            whole.setdefault(section._key, {}).update(keys)
    return _respelt(whole)


def _respelt(config: Mapping[str, Any]) -> dict[str, Any]:
    respelt: dict[str, Any] = json.loads(_native.htp_config(json.dumps(config)))
    return respelt


def list_options() -> dict[str, list[str]]:
    """Give the fields of each class."""
    return {kind.__name__: list(kind.__dataclass_fields__) for kind in _Section.__subclasses__()}
