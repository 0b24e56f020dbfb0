"""Qairn, under the vendor's name."""

import importlib.util
import sys

if importlib.util.find_spec("qairn") is None:
    raise ModuleNotFoundError(
        f"{__name__} is Qairn here, whose package is not installed for {sys.executable}",
        name="qairn",
    )

from qairn._alias import alias

alias(__name__, "{module}")
