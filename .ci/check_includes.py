#!/usr/bin/env python3
"""Checks that includes between the top folders point one way, as docs/architecture.md says."""

import argparse
import posixpath
import re
import sys
from collections.abc import Iterator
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
SUFFIXES = {".h", ".cpp", ".cu", ".cuh"}
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)')


def inside(path: str, folder: str) -> bool:
    return path.startswith(folder + "/")


def faults_in(root: Path, file: str) -> Iterator[str]:
    folder = next(folder for folder in ALLOWED if inside(file, folder))
    for number, line in enumerate((root / file).read_text(encoding="utf-8").split("\n"), 1):
        match = INCLUDE.match(line)
        if not match:
            continue
        target = posixpath.normpath(match[2])
        if not (root / target).is_file() or target.startswith(("..", "/")):
            if match[1] == '"':
                yield f"{file}:{number}: {match[2]} is not a path from the project's root"
        elif not any(inside(target, allowed) for allowed in ALLOWED[folder]):
            yield f"{file}:{number}: {folder}/ may not include {target}"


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
    faults = [fault for file in sorted(files) for fault in faults_in(root, file)]
    if not files:
        faults.append(f"{root} has no sources")
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
