#!/usr/bin/env python3
"""Times `baton bench` beside the PyTorch baseline, and prints step times and ratios.

The baseline's modes are eager (fp32 weights, TF32 products), graph (16-bit autocast, replayed as a
CUDA graph) and compiled (graph, with torch.compile). On the CPU only eager applies. Only one thing
is timed at a time. With PyTorch and a --baton command at hand, nothing is built or installed.
"""

import argparse
import math
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from recipes import benchmark
from recipes.benchmark import Failure, Record

BASELINE = Path(__file__).resolve().with_name("torch_nmt.py")
PROBE = "import torch; print(torch.__version__, 'cuda' if torch.cuda.is_available() else 'cpu')"


class Baseline:
    """Runs torch_nmt.py, with a compiler cache of its own in the folder `cache`."""

    def __init__(self, args: argparse.Namespace, cache: Path) -> None:
        self.args, self.cache = args, cache
        self.python = benchmark.split_command(args.python)
        self.environment = {"TORCHINDUCTOR_CACHE_DIR": str(cache)}
        if args.threads:
            self.environment["OMP_NUM_THREADS"] = str(args.threads)
        try:
            self.version, available = benchmark.run([*self.python, "-c", PROBE])[-1].split()
        except Failure as failure:
            raise Failure(
                f"{args.python} cannot import PyTorch. Install it with `pip install torch`, or "
                "name another interpreter with --python"
            ) from failure
        self.device = available if args.device == "auto" else args.device
        if self.device == "cuda" and available != "cuda":
            raise Failure("--device=cuda needs a GPU, but PyTorch finds none")
        self.modes = [mode for mode in args.modes if self.device == "cuda" or mode == "eager"]
        if not self.modes:
            raise Failure("on the CPU the baseline has only the eager mode, which --modes omits")

    def command(self, presets: list[str], modes: list[str], half: str) -> list[str]:
        return [
            *self.python,
            str(BASELINE),
            f"--device={self.device}",
            "bench",
            f"--models={','.join(presets)}",
            f"--modes={','.join(modes)}",
            f"--half={half}",
            f"--batch={self.args.batch_size}",
            *([f"--units={self.args.num_units}"] if self.args.num_units else []),
        ]

    def warm_up(self) -> None:
        """Fills the compiler's cache from several processes at once, and discards their times."""
        commands = [
            self.command([preset], ["compiled"], half)
            for preset in self.args.presets
            for half in self.args.types
        ]
        if "compiled" not in self.modes or min(len(commands), self.args.warm_up_jobs) < 2:
            return
        benchmark.say(f"Compiling {len(commands)} variants of the baseline")
        with ThreadPoolExecutor(self.args.warm_up_jobs) as pool:
            jobs = [pool.submit(benchmark.run, command, self.environment) for command in commands]
        if any(job.exception() for job in jobs):
            benchmark.say("A warm-up failed; its variant will be compiled when it is timed")
        # Launch settings that were tuned on a busy GPU could make the baseline slower than it is.
        for choice in self.cache.rglob("*.best_config"):
            choice.unlink()

    def measure(self) -> list[Record]:
        self.warm_up()
        records = []
        for half in self.args.types:
            # The eager mode has no 16-bit type, so once is enough.
            modes = [mode for mode in self.modes if mode != "eager" or half == self.args.types[0]]
            if modes:
                command = self.command(self.args.presets, modes, half)
                for record in benchmark.measure(command, self.environment):
                    records.append(
                        {**record, "type": "fp32" if record["mode"] == "eager" else half}
                    )
        return records


def words_per_step(record: Record) -> float:
    return float(record["wps"] * record["step_ms"] / 1e3)


def compare(preset: str, ours: Record, baseline: list[Record]) -> Record:
    theirs = [record for record in baseline if record["model"] == preset]
    best = min(theirs, key=lambda record: record["step_ms"])
    # The baseline rounds its words per second to a whole number, and its time to a microsecond.
    rounding = best["step_ms"] / 1e3
    if not math.isclose(words_per_step(ours), words_per_step(best), rel_tol=0.01, abs_tol=rounding):
        raise Failure(
            f"the {preset} steps are not comparable: Baton's has {words_per_step(ours):.0f} words, "
            f"and the baseline's {words_per_step(best):.0f}"
        )
    return {
        "preset": preset,
        "baton": ours,
        "baseline": theirs,
        "best_baseline": best,
        "speed_up": best["step_ms"] / ours["step_ms"],
    }


def collect(args: argparse.Namespace) -> Record:
    with tempfile.TemporaryDirectory(prefix="baton-baseline-") as cache:
        baseline = Baseline(args, args.cache.resolve() if args.cache else Path(cache))
        baton = benchmark.Baton(args)
        common = {"device": baseline.device, "batch_size": args.batch_size}
        if args.num_units:
            common["num_units"] = args.num_units
        threads = {"threads": args.threads} if args.threads else {}
        ours = {preset: baton.bench(preset=preset, **common, **threads) for preset in args.presets}
        theirs = baseline.measure()
    return {
        **common,
        "pytorch": baseline.version,
        "flags": args.flags,
        "presets": [compare(preset, ours[preset], theirs) for preset in args.presets],
    }


def describe(report: Record) -> str:
    rows = [["Preset", "Program", "Type", "Step ms", "Words/s", "Speed"]]
    for result in report["presets"]:
        best, ours = result["best_baseline"], result["baton"]
        entries = [
            (
                f"PyTorch {record['mode']}{' (best)' if record is best else ''}",
                record["type"],
                record,
            )
            for record in result["baseline"]
        ]
        for program, number_type, record in [*entries, ("Baton", ours["precision"], ours)]:
            ratio = best["step_ms"] / record["step_ms"]
            figures = [f"{record['step_ms']:.3f}", f"{record['wps']:,.0f}", f"{ratio:.2f}x"]
            rows.append([result["preset"], program, number_type, *figures])
    width = f"{report['num_units']} units, " if "num_units" in report else ""
    return (
        f"{report['presets'][0]['baton']['device']}, batch {report['batch_size']}, {width}"
        f"PyTorch {report['pytorch']}\n\n{benchmark.table(rows, text_columns=3)}\n\n"
        "Speed is relative to the best of the baseline's modes that were run."
    )


def main() -> None:
    parser = benchmark.make_parser(__doc__)
    benchmark.add_subset(parser, "--presets", ["tutorial", "iwslt15", "gnmt"])
    benchmark.add_subset(parser, "--modes", ["eager", "graph", "compiled"])
    benchmark.add_subset(parser, "--types", ["bfloat16", "float16"])
    parser.add_argument("--batch_size", type=benchmark.positive, default=128, help="default: 128")
    parser.add_argument(
        "--num_units", type=benchmark.positive, help="a width for both programs, not the preset's"
    )
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--threads", type=benchmark.positive, help="CPU threads for both programs")
    parser.add_argument(
        "--python", metavar="COMMAND", default=sys.executable, help="a Python that has PyTorch"
    )
    parser.add_argument(
        "--cache", metavar="FOLDER", type=Path, help="keep the baseline's compiled code here"
    )
    parser.add_argument(
        "--warm_up_jobs",
        type=benchmark.positive,
        default=max(1, len(os.sched_getaffinity(0)) // 2),
        help="baseline variants to compile at once, before timing (default: one for two cores)",
    )
    benchmark.main(parser, collect, describe)


if __name__ == "__main__":
    main()
