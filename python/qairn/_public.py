"""The names at the top level of the package."""

from qairn.api import check, compare, compile, convert, load
from qairn.assets import Asset, AssetType, CacheModule, DlcModule
from qairn.backend import BackendType
from qairn.calibration import CalibrationStatistics
from qairn.configs.calibration import CalibrationConfig
from qairn.configs.compiler import CompileConfig
from qairn.configs.converter import (
    ConverterConfig,
    InputTensorConfig,
    OutputTensorConfig,
    QuantParam,
)
from qairn.configs.execution import ContextExecuteConfig, ExecutionConfig
from qairn.configs.htp import (
    DspArchitecture,
    HtpConfigHelper,
    HtpContextConfig,
    HtpDeviceConfig,
    HtpDeviceCoreConfig,
    HtpGraphConfig,
    HtpGroupContextConfig,
    HtpMemoryConfig,
)
from qairn.device import Device, DevicePlatformType, RemoteDeviceIdentifier
from qairn.errors import (
    ApplyEncodingsError,
    CompilationError,
    ConversionError,
    ExecutionError,
    InputError,
    LoadAssetError,
    OptimizationError,
    QairnError,
    QuantizationError,
    SerializationError,
    ValidationError,
)
from qairn.execution import ExecutionResult
from qairn.info import GraphInfo, ModuleInfo, TensorInfo
from qairn.lora import UseCaseOutputConfig
from qairn.model import CompiledModel, Model
from qairn.model_base import ExecutionInputData, ModelBase
from qairn.profiler import (
    EventType,
    ExecutionReport,
    FunctionProfilingEvent,
    LayerTime,
    Profiler,
    ProfilingReport,
    ReportGenerator,
)
from qairn.reports import (
    CheckReport,
    Checkup,
    Comparison,
    Finding,
    LayerError,
    OutputError,
    Quantization,
)

__all__ = [
    "ApplyEncodingsError",
    "Asset",
    "AssetType",
    "BackendType",
    "CacheModule",
    "CalibrationConfig",
    "CalibrationStatistics",
    "CheckReport",
    "Checkup",
    "Comparison",
    "CompilationError",
    "CompileConfig",
    "CompiledModel",
    "ContextExecuteConfig",
    "ConversionError",
    "ConverterConfig",
    "Device",
    "DevicePlatformType",
    "DlcModule",
    "DspArchitecture",
    "EventType",
    "ExecutionConfig",
    "ExecutionError",
    "ExecutionInputData",
    "ExecutionReport",
    "ExecutionResult",
    "Finding",
    "FunctionProfilingEvent",
    "GraphInfo",
    "HtpConfigHelper",
    "HtpContextConfig",
    "HtpDeviceConfig",
    "HtpDeviceCoreConfig",
    "HtpGraphConfig",
    "HtpGroupContextConfig",
    "HtpMemoryConfig",
    "InputError",
    "InputTensorConfig",
    "LayerError",
    "LayerTime",
    "LoadAssetError",
    "Model",
    "ModelBase",
    "ModuleInfo",
    "OptimizationError",
    "OutputError",
    "OutputTensorConfig",
    "Profiler",
    "ProfilingReport",
    "QairnError",
    "QuantParam",
    "Quantization",
    "QuantizationError",
    "RemoteDeviceIdentifier",
    "ReportGenerator",
    "SerializationError",
    "TensorInfo",
    "UseCaseOutputConfig",
    "ValidationError",
    "check",
    "compare",
    "compile",
    "convert",
    "load",
]
