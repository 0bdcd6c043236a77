#!/usr/bin/env python3
"""Trains the tutorial model on one device and then with a second on offer, and compares the speed.

With one GPU, the second rank shares it and NCCL joins the two through sockets, which makes a real
slow link. The planner should turn that rank down, and training should lose nothing by it.

The speed is the median of the logged words a second, without the first third of the run.
Flags after -- go to `baton train`.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from recipes import benchmark
from recipes.benchmark import Record
from recipes.planner import running


def train(baton: benchmark.Baton, args: argparse.Namespace, ranks: int) -> Record:
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch) / "model"
        settings = {
            "preset": "tutorial",
            "src": "vi",
            "tgt": "en",
            "vocab_prefix": args.data / "vocab",
            "train_prefix": args.data / "train",
            "dev_prefix": args.data / args.dev,
            "out_dir": model,
            "num_train_steps": args.steps,
            "steps_per_stats": min(100, max(args.steps // 6, 1)),
            "random_seed": 1,
            "num_gpus": ranks,
            "ranks": ranks,
            "profile_cache": "off",
        }
        running.run(baton, "train", [*running.flags_of(settings), *baton.user_flags])
        lines = (model / "metrics.jsonl").read_text(encoding="utf-8").splitlines()
        speeds = [json.loads(line)["wps"] for line in lines]
        planning = model / "planning.json"
        return {
            "wps": statistics.median(speeds[len(speeds) // 3 :]),
            "logged_wps": speeds,
            "plan": json.loads((model / "plan.json").read_bytes()),
            "planning": json.loads(planning.read_bytes()) if planning.exists() else None,
        }


def collect(args: argparse.Namespace) -> Record:
    baton = benchmark.Baton(args)
    one, two = train(baton, args, 1), train(baton, args, 2)
    return {"one": one, "two": two, "ratio": two["wps"] / one["wps"]}


def describe(report: Record) -> str:
    rows = [
        [
            offer,
            f"{report[key]['plan']['strategy']} on {report[key]['plan']['ranks']}",
            f"{report[key]['wps']:,.0f}",
        ]
        for key, offer in (("one", "one device"), ("two", "two devices"))
    ]
    text = benchmark.table([["On offer", "Plan", "Words/s"], *rows], text_columns=2)
    text += f"\n\nWith two on offer, training runs at {report['ratio']:.1%} of the speed of one."
    if planning := report["two"]["planning"]:
        text += f"\nPlanning for {planning['hardware']} took {planning['planning_seconds']:.1f} s."
        text += f"\n{planning['reason']}"
    return text


def main() -> None:
    parser = benchmark.make_parser(__doc__)
    parser.add_argument(
        "--data",
        metavar="FOLDER",
        type=Path,
        required=True,
        help="with train, vocab and the dev set in vi and en, as get-data.sh leaves IWSLT'15",
    )
    parser.add_argument("--dev", default="tst2012", help="the dev set's name (default: tst2012)")
    parser.add_argument("--steps", type=benchmark.positive, default=6000, help="default: 6000")
    benchmark.main(parser, collect, describe)


if __name__ == "__main__":
    main()
