"""Speed up interpreter exit. The final garbage collections take seconds once torch is imported."""

import atexit
import gc
import sys


def skip_final_garbage_collection() -> None:
    """Exclude all objects from the collections at exit, unless Triton is loaded by then.

    Triton's bindings would report every uncollected object as a leak on standard error.
    """
    atexit.register(_freeze_objects)


def _freeze_objects() -> None:
    if "triton" not in sys.modules:
        gc.freeze()
