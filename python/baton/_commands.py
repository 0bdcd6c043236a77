"""`baton score`, `baton train` and `baton plan` as functions."""

import json
import os
import subprocess
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from . import _core
from ._common import PROGRAM, Flag, encode_flags, encode_lines, logger

WRONG_USAGE = 2  # The program's exit status.


def score(
    hypotheses: Iterable[str],
    *references: Iterable[str],
    baseline: Iterable[str] | None = None,
    **flags: Flag,
) -> dict[str, Any]:
    """Scores lines against one or more sets of references, as sacreBLEU does.

    It returns what `baton score --json` prints: result["bleu"], result["chrf"] and so on.
    """
    other = [] if baseline is None else encode_lines(baseline, "baseline")
    if baseline is not None and not other:
        raise ValueError("the baseline has no lines")
    result: dict[str, Any] = json.loads(
        _core.score(
            encode_flags("score", flags),
            encode_lines(hypotheses, "hypotheses"),
            [encode_lines(lines, "references") for lines in references],
            other,
        )
    )
    for note in result["notes"]:
        logger.warning("%s", note)
    return result


@dataclass(frozen=True)
class Progress:
    kind: str
    """Either "metrics", every `steps_per_stats` steps, or "evaluation", after each of those."""
    step: int
    last_step: int
    values: dict[str, Any]
    """The line that the run's log of that kind gets, with "loss" or "dev_ppl" among others."""


@dataclass(frozen=True)
class Training:
    finished: bool
    """False if the callback stopped it. The same call then carries on."""
    step: int
    summary: dict[str, Any]
    """The run's summary.json. Empty unless it finished."""


def train(
    out_dir: str | os.PathLike[str],
    *,
    progress: Callable[[Progress], bool | None] | None = None,
    **flags: Flag,
) -> Training:
    """Trains a model on one device, or carries on training it.

    `progress` is called on this thread, and stops the run by returning False. Whatever stops it,
    Ctrl-C and an exception from `progress` too, a checkpoint is saved first.
    """

    def on_record(kind: str, last_step: int, line: str) -> bool:
        if progress is None:
            return True
        values = json.loads(line)
        answer = progress(Progress(kind, values["step"], last_step, values))
        return answer is None or bool(answer)

    words = encode_flags("train", {"out_dir": out_dir, **flags})
    finished, step, summary = _core.train(words, on_record)
    return Training(finished, step, json.loads(summary))


def plan(**flags: Flag) -> dict[str, Any]:
    """Ranks the ways to use the devices. It returns what `baton plan --json` prints."""
    # Planning starts a process for each device, so it is left to the program.
    done = subprocess.run(
        [os.fsencode(PROGRAM), b"plan", *encode_flags("plan", {**flags, "json": True})],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if done.returncode != 0:
        message = done.stderr.strip() or f"planning ended with status {done.returncode}"
        raise (ValueError if done.returncode == WRONG_USAGE else RuntimeError)(message)
    for line in done.stderr.splitlines():
        logger.info("%s", line)
    result: dict[str, Any] = json.loads(done.stdout)
    return result
