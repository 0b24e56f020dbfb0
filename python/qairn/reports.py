"""How far a model is from its float original, and what a chip or a device lacks.

Errors are signal-to-noise ratios in decibels: higher is closer, 20 more is a tenth of the error,
and 200 means none.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

from qairn import _native
from qairn._arguments import StrPath, checked_path


@dataclass(frozen=True)
class OutputError:
    """The error of one output.

    Attributes:
        name: The output's name.
        sqnr_db: The ratio of the reference's energy to the error's.
        largest_error: The largest difference of any one value.
        top1_agreement: For scores of shape `[batch, classes]`, the share of rows with the same
            top class.
    """

    name: str
    sqnr_db: float
    largest_error: float
    top1_agreement: float | None


def _by_name(outputs: list[dict[str, Any]]) -> dict[str, OutputError]:
    return {output["name"]: OutputError(**output) for output in outputs}


@dataclass(frozen=True)
class Quantization:
    """How a model was quantized, and how close it stayed.

    Attributes:
        samples: How many samples it was calibrated on.
        measured_samples: On how many of them, the first, the errors were measured.
        outputs: The error of each output, by name, if there were samples.
        eight_bit_share: The share of multiply-adds whose factors both have at most 8 bits.
        raised: The layers to which mixed precision gave 16-bit inputs.
        applied: How many tensors took their encoding from a file.
        unmatched: The names in that file which the model lacks.
        calibrated: The activations that got their encoding from the samples.
    """

    samples: int
    measured_samples: int
    outputs: dict[str, OutputError]
    eight_bit_share: float | None
    raised: list[str]
    applied: int
    unmatched: list[str]
    calibrated: list[str] = field(repr=False)

    @classmethod
    def _parse(cls, text: str) -> Quantization:
        fields = json.loads(text)
        return cls(**fields | {"outputs": _by_name(fields["outputs"])})


@dataclass(frozen=True)
class LayerError:
    """The error of one layer: the nodes that lead to a tensor which both models have.

    Attributes:
        name: The source model's name for its main node.
        tensor: The source model's name for the tensor that it gives.
        shape: That tensor's shape, with channels last.
        ops: What it computes.
        position: Its place in the order of running, from 0.
        own_db: Its error when it is given the reference's inputs.
        accumulated_db: Its error in the whole model, which includes that of the layers before it.
        causes: The shares of "weights", "clipping" and "rounding" in its own error.
        clipped: The share of the reference's values that lie beyond the tensor's range.
        widths: The bits of its "weights", "input" and "output".
        rescaled: The quantizer scaled the tensor's channels, and factors were fitted to undo that.
        hint: What would help, if its error matters.
        histogram: The "range" of a fixed-point tensor, the extremes "seen", and "counts".
    """

    name: str
    tensor: str
    shape: list[int]
    ops: list[str]
    position: int
    own_db: float
    accumulated_db: float
    causes: dict[str, float]
    clipped: float
    widths: dict[str, Any]
    rescaled: bool
    hint: str | None
    histogram: dict[str, list[float]] | None = field(repr=False)


class Comparison:
    """What `compare` finds. It prints as a table of the ten worst layers.

    Attributes:
        backend: Where the candidate ran, such as "CPU" or "HTP (emulated)".
        samples: How many samples were run.
        outputs: The error of each output that both models have, by name.
        layers: The layers, starting with the one that adds the most error itself.
    """

    def __init__(self, report: _native.Comparison) -> None:
        self._report = report
        fields = self.as_dict()
        self.backend: str = fields["backend"]
        self.samples: int = fields["samples"]
        self.outputs = _by_name(fields["outputs"])
        self.layers = [LayerError(**layer) for layer in fields["layers"]]

    def as_dict(self) -> dict[str, Any]:
        """Give all of it as `qairn compare --json` prints it."""
        fields: dict[str, Any] = json.loads(self._report.json())
        return fields

    def html(self) -> str:
        """Give one page with plots, which needs no other file and no network."""
        return self._report.html()

    def save_html(self, path: StrPath) -> None:
        """Write that page, whole or not at all."""
        self._report.save_html(checked_path(path))

    def __repr__(self) -> str:
        return str(self._report)


@dataclass(frozen=True)
class Finding:
    """A node that a chip rejects.

    Attributes:
        graph: The graph that it is in.
        node: The source model's name for it.
        op: What it computes.
        rule: What the chip cannot do.
        fix: The way out.
    """

    graph: str
    node: str
    op: str
    rule: str
    fix: str


class CheckReport:
    """What `check` finds. It prints as `qairn check` does, and is true if the chip takes it all.

    Attributes:
        findings: The nodes that the chip rejects.
        validated: Whether Qualcomm's validator saw the nodes too.
        notes: The rewrites that compiling will make at some cost in accuracy or space.
    """

    def __init__(self, document: str, text: str) -> None:
        self._text, fields = text, json.loads(document)
        self.findings = [Finding(**finding) for finding in fields["findings"]]
        self.validated: bool = fields["validated"]
        self.notes: list[str] = fields["notes"]

    def __bool__(self) -> bool:
        return not self.findings

    def __repr__(self) -> str:
        return self._text


class Checkup:
    """What `Device.doctor` finds. It prints as `qairn device doctor` does, and is true if healthy.

    Attributes:
        data: All of it, as that command prints it with `--json`.
    """

    def __init__(self, is_healthy: bool, document: str, lines: list[str]) -> None:
        self._is_healthy, self._text = is_healthy, "\n".join(lines)
        self.data: dict[str, Any] = json.loads(document)

    def __bool__(self) -> bool:
        return self._is_healthy

    def __repr__(self) -> str:
        return self._text
