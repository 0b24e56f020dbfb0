# Starts the very module that wrote the tool, whatever PYTHONPATH is by then.
import sys

# A script in the working folder must not stand in for a module.
sys.path[:] = [folder for folder in sys.path if folder]

import importlib.util  # noqa: E402
import signal  # noqa: E402

signal.signal(signal.SIGINT, signal.SIG_DFL)
spec = importlib.util.spec_from_file_location("qairn._native", sys.argv[1])
native = importlib.util.module_from_spec(spec)
spec.loader.exec_module(native)
sys.exit(native.main(sys.argv[1:]))
