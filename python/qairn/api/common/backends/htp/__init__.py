"""An import path of QAIRT's."""

from qairn.configs.htp import *  # noqa: F403
