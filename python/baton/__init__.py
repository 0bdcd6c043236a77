"""Trains LSTM translation models, and translates and scores with them.

Keyword arguments are the flags of the `baton` command of the same name. Messages go to the logger
"baton". Long calls release the GIL, and Ctrl-C interrupts them.
"""

from ._commands import Progress, Training, plan, score, train
from ._common import BadLine, InputError, ModelInfo, Result, Translation
from ._core import version as _version
from ._translator import SearchOptions, Translator

__version__ = _version
__all__ = [
    "BadLine",
    "InputError",
    "ModelInfo",
    "Progress",
    "Result",
    "SearchOptions",
    "Training",
    "Translation",
    "Translator",
    "plan",
    "score",
    "train",
]
