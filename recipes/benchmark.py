"""What the benchmark recipes share: their options, running `baton bench`, and reporting."""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]

Record = dict[str, Any]


class Failure(Exception):
    """Ends a recipe with this message."""


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive whole number")
    return int(text)


def add_subset(parser: argparse.ArgumentParser, flag: str, choices: Sequence[str]) -> None:
    """Adds an option that takes some of the choices, with commas between them."""

    def subset(text: str) -> list[str]:
        for item in text.split(","):
            if item not in choices:
                raise argparse.ArgumentTypeError(f"'{item}' is not one of {', '.join(choices)}")
        return [choice for choice in choices if choice in text.split(",")]

    parser.add_argument(
        flag, type=subset, default=list(choices), help=f"default: {','.join(choices)}"
    )


def make_parser(description: str | None, command: str = "bench") -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "--baton",
        metavar="COMMAND",
        default=os.environ.get("BATON"),
        help="the command that runs Baton (default: $BATON, or else it is built)",
    )
    parser.add_argument(
        "--json", metavar="FILE", type=Path, help="also write every measurement to this file"
    )
    parser.add_argument("flags", nargs="*", metavar="-- FLAG", help=f"flags for `baton {command}`")
    return parser


def split_command(text: str) -> list[str]:
    """A program, whose path may have spaces, or else a command line."""
    return [text] if shutil.which(text) else shlex.split(text)


def run(
    command: Sequence[str], environment: Mapping[str, str] | None = None, echo: bool = False
) -> list[str]:
    """Returns the lines that a command prints. Its errors go to the user's terminal."""
    lines = []
    try:
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env={**os.environ, **(environment or {})}
        ) as process:
            for line in process.stdout or ():
                lines.append(line.rstrip("\n"))
                if echo:
                    say(f"  {lines[-1]}")
    except OSError as error:
        raise Failure(f"cannot run {command[0]}: {error.strerror}") from error
    if process.returncode != 0:
        raise Failure(f"this command ended with status {process.returncode}: {shlex.join(command)}")
    return lines


def measure(command: Sequence[str], environment: Mapping[str, str] | None = None) -> list[Record]:
    """Runs a benchmark that prints a JSON object on a line for each of its measurements.

    They are shown as they come, so that a later failure loses none of them.
    """
    say(f"$ {shlex.join(command)}")
    lines = run(command, environment, echo=True)
    try:
        records: list[Record] = [json.loads(line) for line in lines if line.startswith("{")]
    except json.JSONDecodeError as error:
        raise Failure(f"{shlex.join(command)} printed invalid JSON: {error}") from error
    if not records or not all(record.get("step_ms", 0) > 0 for record in records):
        raise Failure(f"{shlex.join(command)} printed no step time")
    return records


class Baton:
    """Runs `baton bench`. The user's flags come last, so they win."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.user_flags: list[str] = args.flags
        if args.baton:
            self.command = split_command(args.baton)
        else:
            run([str(ROOT / "recipes" / "setup.sh"), "baton"])
            self.command = [str(ROOT / (os.environ.get("BATON_BUILD_DIR") or "build") / "baton")]

    def bench(self, **settings: object) -> Record:
        flags = [f"--{name}={value}" for name, value in settings.items()]
        return measure([*self.command, "bench", "--json", *flags, *self.user_flags])[-1]


def table(rows: Sequence[Sequence[str]], text_columns: int) -> str:
    """The first row is the header. Numbers follow the columns of text, and align right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(widths[i]) if i < text_columns else cell.rjust(widths[i])
            for i, cell in enumerate(row)
        )
        for row in rows
    )


def main(
    parser: argparse.ArgumentParser,
    collect: Callable[[argparse.Namespace], Record],
    describe: Callable[[Record], str],
) -> Record:
    """Collects a report, prints it, writes it as JSON if that was asked for, and returns it."""
    args = parser.parse_args()
    try:
        if args.json:
            args.json.parent.mkdir(parents=True, exist_ok=True)
        report = collect(args)
        print(describe(report), flush=True)
        if args.json:
            args.json.write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
    except (Failure, OSError) as failure:
        sys.exit(f"{parser.prog}: error: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
    return report
