"""Calibrating on shards of a dataset, in other processes or on other machines."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from qairn import _native
from qairn.errors import ValidationError


class CalibrationStatistics:
    """What `Model.calibrate` learns from samples, for `Model.quantize`.

    It can be pickled, for the same release of Qairn, and its size does not grow with the samples.
    """

    def __init__(self, gathered: _native.Statistics) -> None:
        self._gathered = gathered

    @property
    def samples(self) -> int:
        """How many samples it is of."""
        return self._gathered.samples()

    @classmethod
    def merge(cls, parts: Iterable[CalibrationStatistics]) -> CalibrationStatistics:
        """Give the statistics of all the parts' samples. The parts are read one at a time.

        Raises:
            ValidationError: There is no part, or they are of different models or options.
        """
        gathered = map(gathered_by, parts)
        if (first := next(gathered, None)) is None:
            raise ValidationError("there are no statistics to merge; give at least one part")
        return cls(functools.reduce(_native.Statistics.merged, gathered, first))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.samples} samples>"


def gathered_by(statistics: CalibrationStatistics) -> _native.Statistics:
    """Give what the native module takes."""
    if not isinstance(statistics, CalibrationStatistics):
        raise ValidationError(f"expected what Model.calibrate gives, not {statistics!r}")
    return statistics._gathered
