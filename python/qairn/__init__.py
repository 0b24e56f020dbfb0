"""Convert, quantize, compile and run neural networks, with the API of Qualcomm's `qairt`.

>>> model = qairn.convert("model.onnx", calibration_config=qairn.CalibrationConfig(dataset=samples))
>>> qairn.compile(model, backend="CPU").save("model.bin")
>>> logits = qairn.load("model.bin")(pixels)["logits"]
"""

from qairn._native import VERSION

__version__ = VERSION

# The API is imported on first use, so that the command starts without it, NumPy or `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from qairn._public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module, util

        if name.isidentifier() and util.find_spec(f"qairn.{name}"):
            return import_module(f"qairn.{name}")
        public = import_module("qairn._public")
        for own in ["__all__", *public.__all__]:
            globals().setdefault(own, getattr(public, own))
        if name not in globals():
            raise AttributeError(f"module 'qairn' has no attribute '{name}'")
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*__getattr__("__all__"), *globals()})
