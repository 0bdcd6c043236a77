#!/usr/bin/env python3
"""Measures how long planning takes: afresh, from the cache, and for a described cluster of 64.

The job has two ranks, or what the flags after -- say. With one GPU they share it, over NCCL.
The times are the planner's own, and leave out the start of the program and of its devices.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from recipes import benchmark
from recipes.benchmark import Record
from recipes.planner import running

CLUSTER = "8x8xh100-ib"


def collect(args: argparse.Namespace) -> Record:
    baton = benchmark.Baton(args)
    results = []
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        for preset in args.presets:
            here = [f"--preset={preset}", "--ranks=2", *baton.user_flags]
            runs = {key: running.report(baton, "plan", here) for key in ("afresh", "cached")}
            if not runs["cached"]["cached"]:
                raise benchmark.Failure("the second run did not come from the cache")
            described = [f"--preset={preset}", f"--cluster={CLUSTER}", "--batch_size=8192"]
            runs["cluster"] = running.report(baton, "plan", described)
            results.append({"preset": preset, **runs})
    return {"presets": results}


def describe(report: Record) -> str:
    keys = ("afresh", "cached", "cluster")
    rows = [
        [result["preset"], *(f"{result[key]['planning_seconds']:.2f}" for key in keys)]
        for result in report["presets"]
    ]
    header = ["Preset", "Afresh", "From the cache", CLUSTER]
    hardware = report["presets"][0]["afresh"]["hardware"]
    return f"Seconds of planning on {hardware}\n\n{benchmark.table([header, *rows], 1)}"


def main() -> None:
    parser = benchmark.make_parser(__doc__)
    benchmark.add_subset(parser, "--presets", ["tutorial", "iwslt15", "gnmt"])
    benchmark.main(parser, collect, describe)


if __name__ == "__main__":
    main()
