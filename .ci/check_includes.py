#!/usr/bin/env python3
"""Checks the folders: includes point one way, as docs/architecture.md says, and none is crowded."""

import argparse
import graphlib
import posixpath
import re
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

# What each folder may include. The first entry that holds a file counts.
ALLOWED = {
    "include": ["include"],
    "data": ["data"],
    "layers/backend": ["layers/backend"],
    "layers": ["layers"],
    "parallel": ["parallel", "layers"],
    "src": ["src", "parallel", "layers", "data", "include"],
}
MOST_FILES = 30
SUFFIXES = {".h", ".cpp", ".cu", ".cuh"}
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)')


def inside(path: str, folder: str) -> bool:
    return path.startswith(folder + "/")


# For each folder, the other folders that it includes, each with one place that does so.
Uses = dict[str, dict[str, str]]


def faults_in(root: Path, file: str, uses: Uses) -> Iterator[str]:
    top = next(folder for folder in ALLOWED if inside(file, folder))
    folder = posixpath.dirname(file)
    for number, line in enumerate((root / file).read_text(encoding="utf-8").split("\n"), 1):
        match = INCLUDE.match(line)
        if not match:
            continue
        target = posixpath.normpath(match[2])
        if not (root / target).is_file() or target.startswith(("..", "/")):
            if match[1] == '"':
                yield f"{file}:{number}: {match[2]} is not a path from the project's root"
        elif not any(inside(target, allowed) for allowed in ALLOWED[top]):
            yield f"{file}:{number}: {top}/ may not include {target}"
        elif (used := posixpath.dirname(target)) != folder:
            uses.setdefault(folder, {}).setdefault(used, f"{file}:{number} includes {target}")


def cycles_in(uses: Uses) -> Iterator[str]:
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        places = [uses[folder][used] for used, folder in pairwise(error.args[1])]
        yield "folders include each other: " + "; ".join(places)


def crowded_folders(files: set[str]) -> Iterator[str]:
    for folder, count in sorted(Counter(map(posixpath.dirname, files)).items()):
        if count > MOST_FILES:
            yield f"{folder}/ has {count} source files, and may have {MOST_FILES}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).resolve().parents[1])
    root = parser.parse_args().root
    files = {
        path.relative_to(root).as_posix()
        for folder in ALLOWED
        for path in (root / folder).rglob("*")
        if path.suffix in SUFFIXES
    }
    uses: Uses = {}
    faults = [fault for file in sorted(files) for fault in faults_in(root, file, uses)]
    faults += [*cycles_in(uses), *crowded_folders(files)]
    if not files:
        faults.append(f"{root} has no sources")
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
