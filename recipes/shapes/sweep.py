#!/usr/bin/env python3
"""Times an update of the iwslt15 preset while one setting varies, and looks for cliffs.

The status is 1 if any of these bounds is broken:

  a width                  1.1 times the next multiple of 64
  a score, or residuals    1.2 times the preset
  one decoder layer        as long as two
  three decoder layers     1.4 times two

Batches and lengths have no bounds. Flags after -- change the preset, as in `-- --gpu_limits=a100`.
The setting that is swept beats them.
"""

import argparse
import math
import sys
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from recipes import benchmark
from recipes.benchmark import Record
from recipes.shapes import plot

SWEEPS = {
    "width": "Units",
    "depth": "Decoder layers",
    "batch": "Sentences in a batch",
    "length": "Words in a sentence",
    "score": "Score, and residuals",
}
SCORES = ["luong", "scaled_luong", "bahdanau", "normed_bahdanau"]
DEPTH_BOUNDS = {1: 1.0, 3: 1.4}
# Round numbers that people choose, and under each multiple of 64 an odd width and one of whole
# 16-byte vectors, since kernels treat those differently.
WIDTHS = sorted(
    {*range(100, 1001, 100), *(top - gap for top in range(128, 1025, 64) for gap in (1, 24))}
)


def point(value: int | str, settings: Record, against: int | str = "", bound: float = 0) -> Record:
    """Unless `bound` is 0, it may take that many times as long as the point `against`."""
    limit = {"against": against, "bound": bound} if bound else {}
    return {"value": value, "settings": settings, **limit}


def points_of(sweep: str, args: argparse.Namespace) -> Iterator[Record]:
    if sweep == "width":
        tops = {width: math.ceil(width / 64) * 64 for width in args.widths}
        for width in sorted({*tops, *tops.values()}):
            yield point(width, {"num_units": width}, tops.get(width, 0), 1.1 if width % 64 else 0)
    elif sweep == "depth":
        for depth in sorted({2, *args.depths}):
            yield point(depth, {"num_decoder_layers": depth}, 2, DEPTH_BOUNDS.get(depth, 0))
    elif sweep == "batch":
        yield from (point(batch, {"batch_size": batch}) for batch in args.batches)
    elif sweep == "length":
        yield from (point(words, {"src_len": words, "tgt_len": words}) for words in args.lengths)
    else:
        usual = {"attention": "scaled_luong", "residual": "false"}
        for score in SCORES:
            bound = 0 if score == usual["attention"] else 1.2
            yield point(score, {**usual, "attention": score}, "scaled_luong", bound)
        yield point("residuals", {**usual, "residual": "true"}, "scaled_luong", 1.2)


def run_sweep(baton: benchmark.Baton, points: list[Record]) -> list[Record]:
    for one in points:
        swept = [f"--{name}={value}" for name, value in one["settings"].items()]
        command = [*baton.command, "bench", "--json", "--preset=iwslt15", *baton.user_flags, *swept]
        record = benchmark.measure(command)[-1]
        one.update({key: record[key] for key in ("step_ms", "device", "precision")})
    step_ms = {one["value"]: one["step_ms"] for one in points}
    for one in points:
        if "bound" in one:
            one["ratio"] = one["step_ms"] / step_ms[one["against"]]
        one["cliff"] = "bound" in one and one["ratio"] > one["bound"]
    return points


def collect(args: argparse.Namespace) -> Record:
    if args.plot:
        args.plot.parent.mkdir(parents=True, exist_ok=True)
        if args.plot.is_dir():
            raise benchmark.Failure(f"--plot={args.plot} is a folder")
    baton = benchmark.Baton(args)
    sweeps = {sweep: run_sweep(baton, list(points_of(sweep, args))) for sweep in args.sweeps}
    points = [one for sweep in sweeps.values() for one in sweep]
    emulated = any(flag.startswith("--gpu_limits") for flag in args.flags)
    title = f"{'Emulated: ' * emulated}{points[0]['device']}, {points[0]['precision']}, "
    title += " ".join(["--preset=iwslt15", *args.flags])
    if args.plot:
        panels = {SWEEPS[sweep]: measured for sweep, measured in sweeps.items()}
        args.plot.write_text(plot.draw(title, panels), encoding="utf-8", errors="replace")
    return {"title": title, "sweeps": sweeps, "cliffs": sum(one["cliff"] for one in points)}


def describe(report: Record) -> str:
    rows = [["Sweep", "Value", "Against", "Step ms", "Ratio", "Bound", ""]]
    for sweep, points in report["sweeps"].items():
        for one in points:
            limit = [f"{one[key]:.2f}x" if key in one else "-" for key in ("ratio", "bound")]
            names = [sweep, str(one["value"]), str(one.get("against", "-"))]
            rows.append([*names, f"{one['step_ms']:.3f}", *limit, "cliff" * one["cliff"]])
    checked = sum("bound" in one for points in report["sweeps"].values() for one in points)
    return (
        f"{report['title']}\n\n{benchmark.table(rows, text_columns=3)}\n\n"
        f"{report['cliffs']} of {checked} bounds are broken."
    )


def main() -> None:
    parser = benchmark.make_parser(__doc__)
    parser.add_argument("--plot", metavar="FILE", type=Path, help="draw the times in this SVG file")
    benchmark.add_subset(parser, "--sweeps", list(SWEEPS))
    for flag, default in {
        "--widths": WIDTHS,
        "--depths": [1, 2, 3, 4],
        "--batches": [32, 64, 128, 192, 256, 384, 448, 512, 640, 1024],
        "--lengths": [8, 16, 32, 64, 128, 256, 288],
    }.items():
        parser.add_argument(
            flag,
            type=lambda text: sorted({benchmark.positive(item) for item in text.split(",")}),
            default=default,
            help=f"default: {len(default)} from {default[0]} to {default[-1]}",
        )
    if benchmark.main(parser, collect, describe)["cliffs"]:
        sys.exit(1)


if __name__ == "__main__":
    main()
