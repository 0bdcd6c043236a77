#!/usr/bin/env python3
"""Measures the speed-up of data, pipeline and hybrid plans over one rank, at a fixed global batch.

The model is the gnmt preset. With --device=cpu a rank is a process with one thread, and the model
is narrowed to 256 units and 8,000 words a side. With --device=cuda a rank is one of --partitions
equal parts of one GPU's SMs. They share its memory, cache and power, so those figures are emulated,
and the more of the card they fill, the more they slow each other down.

The reference is one thread or one partition, at the fastest of all the micro-batch counts tried.
Flags after -- change the model or the link, as in `-- --num_units=512 --link_gb_per_s=12`.
"""

import argparse
import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from recipes import benchmark
from recipes.benchmark import Failure, Record

NARROW_MODEL = {"num_units": 256, "src_vocab_size": 8000, "tgt_vocab_size": 8000}


def common_settings(args: argparse.Namespace) -> Record:
    common = {"preset": "gnmt", "device": args.device, "threads": 1, "rounds": 3}
    if args.device == "cpu":
        return {**common, "batch_size": args.batch_size or 256, **NARROW_MODEL}
    partitions = {"gpu_partitions": args.partitions or args.ranks, "steps_per_round": 5}
    return {**common, "batch_size": args.batch_size or 1024, **partitions}


def parallel_plans(args: argparse.Namespace, counts: list[int]) -> list[Record]:
    plans: list[Record] = []
    for strategy in args.strategies:
        if strategy == "data":
            plans.append({"strategy": strategy, "micro_batches": args.ranks})
        elif strategy == "hybrid" and args.ranks < 3:
            benchmark.say("Leaving out hybrid plans, which need three ranks")
        else:
            plans += [
                {"strategy": strategy, "schedule": schedule, "micro_batches": count}
                for schedule in args.schedules
                for count in counts
            ]
    return plans


def time_plan(baton: benchmark.Baton, common: Record, ranks: int, plan: Record) -> Record:
    record = baton.bench(**common, ranks=ranks, **plan)
    ran = record["plan"]
    if (ran["strategy"], ran["ranks"]) != (plan["strategy"], ranks):
        raise Failure(
            f"asked for the {plan['strategy']} strategy on {ranks} ranks, but Baton ran "
            f"{ran['strategy']} on {ran['ranks']}"
        )
    return record


def collect(args: argparse.Namespace) -> Record:
    if args.ranks < 2:
        raise Failure("--ranks must be at least 2")
    baton, common = benchmark.Baton(args), common_settings(args)
    plans = parallel_plans(args, args.micro_batches or [2 * args.ranks, 4 * args.ranks])
    # Small micro-batches may fit a cache better, and that gain is not due to having more ranks.
    singles = [
        time_plan(baton, common, 1, {"strategy": "single", "micro_batches": count})
        for count in sorted({1, *(plan["micro_batches"] for plan in plans)})
    ]
    reference = min(record["step_ms"] for record in singles)
    records = singles + [time_plan(baton, common, args.ranks, plan) for plan in plans]
    return {
        "ranks": args.ranks,
        "emulated": args.device == "cuda",
        "cores": len(os.sched_getaffinity(0)),
        "settings": common,
        "flags": args.flags,
        "reference_step_ms": reference,
        "runs": [{**record, "speed_up": reference / record["step_ms"]} for record in records],
    }


def row(record: Record) -> list[str]:
    plan = record["plan"]
    return [
        plan["strategy"],
        plan["schedule"] if len(plan["stages"]) > 1 else "-",
        "+".join(str(stage["replicas"]) for stage in plan["stages"]),
        str(plan["micro_batches"]),
        f"{record['step_ms']:.2f}",
        f"{record['exchanged_bytes_per_step'] / 2**20:.1f}",
        f"{record['speed_up']:.2f}x",
    ]


def describe(report: Record) -> str:
    ranks, first = report["ranks"], report["runs"][0]
    if report["emulated"]:
        ratio = "Speed-up (emulated)"
        setting = f"Emulated: {ranks} SM partitions of one GPU, which share its memory and cache"
    else:
        ratio = "Speed-up"
        setting = f"{ranks} one-thread CPU ranks on {report['cores']} cores"
        if report["cores"] < ranks:
            setting += ": too few cores, so these figures do not show how Baton scales"
    sizes = [
        f"--{key}={report['settings'][key]}" for key in NARROW_MODEL if key in report["settings"]
    ]
    model = " ".join(["--preset=gnmt", *sizes, *report["flags"]])
    header = ["Strategy", "Schedule", "Ranks", "Micro-batches", "Step ms", "MiB exchanged", ratio]
    return (
        f"{setting}\n{first['device']}, global batch {first['batch_size']}, {model}\n\n"
        f"{benchmark.table([header, *map(row, report['runs'])], text_columns=3)}\n\n"
        "Ranks are given for each stage. Speed-up is over the fastest run on one rank."
    )


def main() -> None:
    parser = benchmark.make_parser(__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="default: cpu")
    parser.add_argument("--ranks", type=benchmark.positive, default=4, help="default: 4")
    parser.add_argument("--partitions", type=benchmark.positive, help="default: one for each rank")
    parser.add_argument(
        "--batch_size", type=benchmark.positive, help="default: 256 on the CPU, 1024 on a GPU"
    )
    parser.add_argument(
        "--micro_batches",
        type=lambda text: [benchmark.positive(item) for item in text.split(",")],
        help="counts to try in pipeline and hybrid plans, such as 8,16 (default: 2 and 4 a rank)",
    )
    benchmark.add_subset(parser, "--strategies", ["data", "pipeline", "hybrid"])
    benchmark.add_subset(parser, "--schedules", ["gpipe", "1f1b", "deferred"])
    benchmark.main(parser, collect, describe)


if __name__ == "__main__":
    main()
