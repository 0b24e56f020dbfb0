"""The results of a call."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qairn.profiler import ProfilingReport


class ExecutionResult:
    """The outputs of a call.

    `result["name"]` and `result[0]` index `data`, and iteration gives its `(name, value)` pairs.

    Attributes:
        data: `{output: array}`, in the source model's order. For several samples it is a list of
            those, and for several graphs a dict of either by graph name.
        backend: Where the model ran, such as "CPU" or "HTP (emulated)".
        profile: What the call measured, under a `Profiler` or with a `profiling_level`.
    """

    __slots__ = ("backend", "data", "profile")

    def __init__(self, data: Any, backend: str, profile: ProfilingReport | None = None) -> None:
        self.data = data
        self.backend = backend
        self.profile = profile

    def done(self) -> bool:
        """Tell whether `data` is there, as it always is unless `synchronous=False`."""
        return True

    def wait(self, timeout: float | None = None) -> ExecutionResult:
        """Wait for `data`, or raise what the run raised, or `TimeoutError`; give `self`."""
        return self

    def __getitem__(self, key: str | int) -> Any:
        data = self.data
        if isinstance(data, list):
            return [sample[key] for sample in data] if isinstance(key, str) else data[key]
        if not isinstance(key, str):
            return list(data.values())[key]
        if key not in data:
            raise KeyError(f"{key!r} is not among the results: {', '.join(map(repr, data))}")
        return data[key]

    def __contains__(self, name: str) -> bool:
        return any(own == name for own, _ in self)

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        for sample in self.data if isinstance(self.data, list) else [self.data]:
            yield from sample.items()

    def __len__(self) -> int:
        return len(self.data)

    def __reduce__(self) -> tuple[Any, ...]:
        return ExecutionResult, (self.data, self.backend, self.profile)

    def __repr__(self) -> str:
        return f"<ExecutionResult on {self.backend}: {_summary(self.data)}>"


class PendingResult(ExecutionResult):
    """The result of a call that has returned before its end."""

    __slots__ = ("_future",)

    def __init__(self, future: Future[Any], backend: str) -> None:
        self._future, self.backend, self.profile = future, backend, None

    def __getattr__(self, name: str) -> Any:
        # Python asks only for what is not set yet.
        if name != "data":
            raise AttributeError(f"a result has no attribute '{name}'")
        return self.wait().data

    def done(self) -> bool:
        return self._future.done()

    def wait(self, timeout: float | None = None) -> ExecutionResult:
        self.data = self._future.result(timeout)
        return self

    def __repr__(self) -> str:
        return (
            super().__repr__() if self.done() else f"<ExecutionResult on {self.backend}: running>"
        )


def _summary(data: Any) -> str:
    if isinstance(data, list):
        return f"{len(data)} samples of {_summary(data[0])}"
    if isinstance(data, dict):
        return "{" + ", ".join(f"{name!r}: {_summary(each)}" for name, each in data.items()) + "}"
    return f"{data.dtype}{list(data.shape)}"
