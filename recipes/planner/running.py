"""Runs Baton's commands for the planner's recipes."""

import json
import shlex
from collections.abc import Sequence

from recipes import benchmark
from recipes.benchmark import Record


def flags_of(settings: Record) -> list[str]:
    return [f"--{name}={value}" for name, value in settings.items()]


def run(baton: benchmark.Baton, command: str, flags: Sequence[str]) -> list[str]:
    words = [*baton.command, command, *flags]
    benchmark.say(f"$ {shlex.join(words)}")
    return benchmark.run(words)


def report(baton: benchmark.Baton, command: str, flags: Sequence[str]) -> Record:
    """What `baton plan` or `baton compare` prints as JSON."""
    record: Record = json.loads(run(baton, command, ["--json", *flags])[-1])
    return record
