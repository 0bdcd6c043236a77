#!/usr/bin/env python3
"""Measures how well the planner chooses and predicts, over model sizes, ranks and links.

Each case is one `baton compare` with an empty cache. It plans, and then runs every strategy and
the next most promising plans afresh. With --device=cpu a rank is one thread, and needs a core of
its own and a little to spare. With --device=cuda a rank is a partition of one GPU. Partitions and
slow links are emulated.

Runs that share no cores can go on at once (see taskset), and --merge sums up their reports.
"""

import argparse
import json
import statistics
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from recipes import benchmark
from recipes.benchmark import Failure, Record
from recipes.planner import running


def narrowed(preset: str, units: int, words: int, sentences: int) -> Record:
    sizes = {"src_vocab_size": words, "tgt_vocab_size": words, "src_len": 16, "tgt_len": 16}
    return {"preset": preset, "num_units": units, "batch_size": sentences, **sizes}


MODELS: dict[str, dict[str, Record]] = {
    "cpu": {
        "small": narrowed("tutorial", 32, 1000, 16),
        "medium": narrowed("iwslt15", 96, 2000, 32),
        "large": narrowed("gnmt", 128, 4000, 32),
    },
    "cuda": {
        "small": {"preset": "tutorial"},
        "medium": {"preset": "iwslt15", "batch_size": 256},
        "large": {"preset": "gnmt", "batch_size": 256},
    },
}
# A core computes far less than a partition does, so its slow link is slower too.
SLOW_LINKS: dict[str, Record] = {
    "cpu": {"link_gb_per_s": 0.05, "link_latency_us": 500},
    "cuda": {"link_gb_per_s": 5, "link_latency_us": 75},
}


def run_case(
    baton: benchmark.Baton, args: argparse.Namespace, size: str, ranks: int, link: str
) -> Record:
    name = f"{args.device}-{size}-{ranks}-{link}"
    settings = {
        **MODELS[args.device][size],
        **(SLOW_LINKS[args.device] if link == "slow" else {}),
        **({"gpu_partitions": ranks} if args.device == "cuda" else {}),
        **({"save_profile": args.keep / f"{name}.profile.json"} if args.keep else {}),
        "device": args.device,
        "threads": 1,
        "ranks": ranks,
        "profile_cache": "off",
        "more_plans": args.more_plans,
    }
    flags = [*running.flags_of(settings), *baton.user_flags]
    case = {"case": name, "flags": flags, **running.report(baton, "compare", flags)}
    if args.keep:
        (args.keep / f"{name}.json").write_text(json.dumps(case), encoding="utf-8")
    return case


def plan_only(plan: Record) -> Record:
    return {k: v for k, v in plan.items() if not k.startswith(("predicted_", "measured_"))}


def errors(case: Record, predicted: str, measured: str) -> list[float]:
    return [abs(plan[predicted] / plan[measured] - 1) for plan in case["compared"]]


def judge(case: Record) -> Record:
    """The choice is judged by the later runs, and not by the trials that it was made from."""
    plans = case["compared"]
    chosen = next(plan for plan in plans if plan_only(plan) == plan_only(case["chosen"]))
    best = min(plans, key=lambda plan: plan["measured_step_ms"])
    alone = min(plan["measured_step_ms"] for plan in plans if plan["ranks"] == 1)
    return {
        "case": case["case"],
        "chosen": f"{chosen['strategy']} on {chosen['ranks']}",
        "best": best["strategy"],
        "step_ms": chosen["measured_step_ms"],
        "over_best": chosen["measured_step_ms"] / best["measured_step_ms"] - 1,
        "over_one_device": chosen["measured_step_ms"] / alone - 1,
        "errors": errors(case, "predicted_step_ms", "measured_step_ms"),
        "memory_error": max(errors(case, "predicted_memory_bytes", "measured_memory_bytes")),
        "planning_seconds": case["planning_seconds"],
    }


def collect(args: argparse.Namespace) -> Record:
    if args.merge:
        try:
            reports = [json.loads(path.read_text(encoding="utf-8")) for path in args.merge]
            cases = [case for report in reports for case in report["cases"]]
        except (ValueError, KeyError, TypeError) as error:
            raise Failure(f"--merge takes reports of this recipe: {error!r}") from error
    else:
        baton = benchmark.Baton(args)
        if args.keep:
            args.keep.mkdir(parents=True, exist_ok=True)
        cases = [
            run_case(baton, args, size, int(ranks), link)
            for size in args.sizes
            for ranks in args.ranks
            for link in args.links
        ]
    verdicts = [judge(case) for case in cases]
    return {
        "median_error": statistics.median(error for one in verdicts for error in one["errors"]),
        "worst_over_best": max(one["over_best"] for one in verdicts),
        "worst_over_one_device": max(one["over_one_device"] for one in verdicts),
        "worst_memory_error": max(one["memory_error"] for one in verdicts),
        "winners": sorted({one["best"] for one in verdicts}),
        "verdicts": verdicts,
        "cases": cases,
    }


def row(verdict: Record) -> list[str]:
    return [
        verdict["case"],
        verdict["chosen"],
        verdict["best"],
        f"{verdict['step_ms']:.2f}",
        f"{verdict['over_best']:+.1%}",
        f"{verdict['over_one_device']:+.1%}",
        f"{statistics.median(verdict['errors']):.1%}",
        f"{verdict['planning_seconds']:.1f}",
    ]


def describe(report: Record) -> str:
    header = ["Case", "Chosen", "Best", "Step ms", "Over best", "Over one", "Error", "Planning s"]
    verdicts = report["verdicts"]
    return (
        f"{benchmark.table([header, *map(row, verdicts)], text_columns=3)}\n\n"
        f"{len(verdicts)} cases and {sum(len(one['errors']) for one in verdicts)} plans. "
        "GPU partitions and slow links are emulated.\n"
        f"At worst, the chosen plan's time is {report['worst_over_best']:+.1%} on the best "
        f"measured, and {report['worst_over_one_device']:+.1%} on one device.\n"
        f"Before any trial run, the median error of the step time is {report['median_error']:.1%}. "
        f"The largest error of memory is {report['worst_memory_error']:.1%}.\n"
        f"Strategies that were best somewhere: {', '.join(report['winners'])}."
    )


def main() -> None:
    parser = benchmark.make_parser(__doc__)
    parser.add_argument("--device", choices=list(MODELS), default="cpu", help="default: cpu")
    benchmark.add_subset(parser, "--sizes", ["small", "medium", "large"])
    benchmark.add_subset(parser, "--ranks", ["2", "4"])
    benchmark.add_subset(parser, "--links", ["fast", "slow"])
    parser.add_argument(
        "--more_plans",
        type=benchmark.positive,
        default=3,
        help="plans to run beyond each strategy's best (default: 3)",
    )
    parser.add_argument(
        "--keep", metavar="FOLDER", type=Path, help="write each case's profile and results here"
    )
    parser.add_argument(
        "--merge", metavar="FILE", type=Path, nargs="+", help="sum up these --json reports instead"
    )
    benchmark.main(parser, collect, describe)


if __name__ == "__main__":
    main()
