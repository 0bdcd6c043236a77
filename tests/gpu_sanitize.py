#!/usr/bin/env python3
"""Runs the layers' GPU tests under compute-sanitizer's memcheck and racecheck.

It fails if a test fails or skips, or on any report. The exception is a race within one of cuBLAS's
nvjet kernels, which are counted apart. The logs stay in the folder that --logs names.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MARK = "========="
OPTIONS = {
    # Baton checks every call itself, and a test asks for too much memory on purpose.
    "memcheck": ["--padding=256", "--report-api-errors=no"],
    "racecheck": [],
}
# Under cuDNN, Baton adds one kernel to those that the other tests run. It has no shared memory.
FILTERS = {"memcheck": "*cuda*", "racecheck": "*cuda*-*cudnn"}


@dataclass
class Findings:
    passed: int = 0
    library_races: int = 0
    faults: list[str] = field(default_factory=list)


def reports_in(log: str) -> list[list[str]]:
    """A report starts at an unindented line of the sanitizer's, and has the indented ones below."""
    reports: list[list[str]] = []
    for line in re.findall(f"{MARK} (.*)", log):
        if line.startswith(" ") and reports:
            reports[-1].append(line)
        elif line.strip():
            reports.append([line])
    return reports


def is_library_race(report: list[str]) -> bool:
    accesses = re.findall(r" access at (\S+)", "\n".join(report))
    return "Race reported" in report[0] and all(name.startswith("nvjet_") for name in accesses)


def read_log(log: str, status: int) -> Findings:
    found = Findings(passed=log.count("[       OK ]"))
    finished = False
    for report in reports_in(log):
        if re.match(r"(ERROR|RACECHECK) SUMMARY", report[0]):
            finished = True
        elif is_library_race(report):
            found.library_races += 1
        elif report[0] != "COMPUTE-SANITIZER":
            found.faults.append("\n".join(report[:4]))
    found.faults += dict.fromkeys(re.findall(r"\[  (?:FAILED|SKIPPED) +\] [A-Z][\w/.]+", log))
    if status != 0 or not finished:
        found.faults.append(f"the run ended with status {status}" + ("" if finished else ", early"))
    return found


def run_tool(tool: str, args: argparse.Namespace) -> bool:
    tests = [args.program, f"--gtest_filter={args.filter or FILTERS[tool]}", "--gtest_color=no"]
    listing = subprocess.run([*tests, "--gtest_list_tests"], stdout=subprocess.PIPE, check=False)
    count = listing.stdout.count(b"\n  ")
    if count == 0:
        sys.exit(f"{args.program} lists no test for {tests[1]}")
    options = OPTIONS[tool]
    if tool == "racecheck" and not args.cublas:
        plain_gemm = Path(args.program).resolve().with_name("libplain_gemm.so")
        options = [*options, f"--preload-library={plain_gemm}"] if plain_gemm.exists() else options
    shards = min(count, 3 * args.jobs)  # More than run at once, as some take much longer.

    def run_shard(index: int) -> Findings:
        path = args.logs / f"{tool}-{index}.log"
        with path.open("wb") as log:
            status = subprocess.call(
                [args.sanitizer, f"--tool={tool}", "--print-limit=0", *options, *tests],
                env={
                    **os.environ,
                    "GTEST_TOTAL_SHARDS": str(shards),
                    "GTEST_SHARD_INDEX": str(index),
                },
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        found = read_log(path.read_text(encoding="utf-8", errors="replace"), status)
        for fault in found.faults[:5]:
            print(f"{path}: {fault}", flush=True)
        return found

    with ThreadPoolExecutor(args.jobs) as pool:
        results = list(pool.map(run_shard, range(shards)))
    passed = sum(found.passed for found in results)
    faults = sum(len(found.faults) for found in results)
    races = sum(found.library_races for found in results)
    aside = f" Besides, {races} races were reported within cuBLAS." if races else ""
    print(f"{tool}: {passed} of {count} tests passed, with {faults} faults.{aside}", flush=True)
    return passed == count and faults == 0


def main() -> None:
    build = ROOT / (os.environ.get("BATON_BUILD_DIR") or "build")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tool", choices=OPTIONS, help="default: both")
    parser.add_argument("--filter", help="a GoogleTest filter (default: the tests on a GPU)")
    parser.add_argument("--program", default=build / "layers_tests")
    parser.add_argument("--sanitizer", default="compute-sanitizer")
    parser.add_argument("--logs", type=Path, default=build / "gpu-reports")
    parser.add_argument("--jobs", type=int, default=4, help="processes at once (default: 4)")
    parser.add_argument(
        "--cublas",
        action="store_true",
        help="keep cuBLAS under racecheck, and not the libplain_gemm.so beside the program",
    )
    args = parser.parse_args()
    if args.jobs < 1:
        parser.error("--jobs must be at least 1")
    for flag in ("program", "sanitizer"):
        if not shutil.which(getattr(args, flag)):
            parser.error(f"there is no program {getattr(args, flag)}: name it with --{flag}")
    args.logs.mkdir(parents=True, exist_ok=True)
    clean = [run_tool(tool, args) for tool in ([args.tool] if args.tool else OPTIONS)]
    sys.exit(0 if all(clean) else 1)


if __name__ == "__main__":
    main()
