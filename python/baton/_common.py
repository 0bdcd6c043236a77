"""Results, errors and the conversion of arguments. core.cpp makes instances of these classes."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import _core

PROGRAM = Path(__file__).parent / "bin" / "baton"

logger = logging.getLogger("baton")

Scalar = str | int | float | bool | os.PathLike[str]
Flag = Scalar | Sequence[Scalar] | None


class InputError(OSError):
    """A file that cannot be read or makes no sense. The message names it."""


class BadLine(ValueError):
    """A line that is not text, or is past a limit. `index` is its place in the call, from 0."""

    def __init__(self, message: str, index: int) -> None:
        super().__init__(message, index)
        self.index = index

    def __str__(self) -> str:
        return str(self.args[0])


@dataclass(frozen=True)
class ModelInfo:
    source_language: str
    target_language: str
    device: str
    ordinary_text: bool
    """Whether it reads text as people write it, and not tokens."""
    has_attention: bool


@dataclass(frozen=True)
class Translation:
    text: str
    tokens: list[str]
    """The model's words or pieces."""
    score: float
    """What the search ranked it by, after the penalties."""
    log_prob: float
    """In nats, with the end of the sentence."""
    cut: bool
    """Whether it reached the length limit before the model ended it."""
    alignment: list[int]
    """For each token, the source token that it attends to most. Empty unless asked for."""
    attention: list[list[float]]
    """For each token, its weights over the source. Empty unless alignments were asked for."""


@dataclass(frozen=True)
class Result:
    source_tokens: list[str]
    translations: list[Translation]
    """The best first, unless they are samples."""


def flag_text(name: str, value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, bytes | Mapping):
        raise TypeError(f"{name} cannot be {type(value).__name__}")
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)


def encode_flags(command: str, flags: Mapping[str, Flag]) -> list[bytes]:
    """None leaves a flag out. A list repeats the flag or joins with commas, as the flag wants."""
    words = []
    for name, value in flags.items():
        if value is None:
            continue
        items = (
            value if isinstance(value, Sequence) and not isinstance(value, str | bytes) else [value]
        )
        texts = [flag_text(name, item) for item in items]
        for text in texts if _core.flag_repeats(command, name) else [",".join(texts)]:
            words.append(os.fsencode(f"--{name}={text}"))
    return words


def encode_lines(lines: Iterable[str], name: str) -> list[bytes]:
    """A line may still have its line end, as those of an open file do."""
    if isinstance(lines, str):
        raise TypeError(f"{name} must be a list of strings, not one string")
    encoded = []
    for index, line in enumerate(lines):
        if not isinstance(line, str):
            raise TypeError(f"{name}[{index}] must be str, not {type(line).__name__}")
        encoded.append(line.removesuffix("\n").encode("utf-8", "surrogatepass"))
    return encoded
