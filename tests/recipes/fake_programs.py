"""Stands in for `baton bench` and for a Python with PyTorch, with step times that are made up.

Each call is logged to the file `calls` in the working folder. FAKE_GPU says whether there is a GPU,
and FAKE_FAILURE is an argument that makes a call fail.
"""

import json
import os
import sys
from pathlib import Path

WORDS = 46  # In a sentence pair.
BASELINE_MS = {
    ("eager", "bfloat16"): 40,
    ("eager", "float16"): 40,
    ("graph", "bfloat16"): 9,
    ("graph", "float16"): 6,
    ("compiled", "bfloat16"): 8,
    ("compiled", "float16"): 7,
}
SCALE = {"tutorial": 0.5, "iwslt15": 1, "gnmt": 3}
PLAN_MS = {"data": 20, "pipeline": 32, "hybrid": 25}


def timing(step_ms, batch, words=WORDS):
    return {"step_ms": step_ms, "wps": int(batch) * words / step_ms * 1e3}


def baton(flags):
    ranks, strategy = int(flags.get("ranks", 1)), flags.get("strategy", "single")
    parts = int(flags.get("micro_batches", 1))
    step_ms = 2
    if "strategy" in flags:
        step_ms = PLAN_MS.get(strategy, 80 if parts == 4 else 100)
    replicas = {"pipeline": [1] * ranks, "hybrid": [1, ranks - 1]}.get(strategy, [ranks])
    plan = {
        "strategy": strategy,
        "ranks": ranks,
        "micro_batches": parts,
        "schedule": flags.get("schedule", "1f1b"),
        "stages": [{"replicas": count} for count in replicas],
    }
    yield {
        **timing(step_ms, flags["batch_size"], int(flags.get("src_len", 24)) + 22),
        "batch_size": int(flags["batch_size"]),
        "device": "Fake device",
        "precision": "bf16",
        "exchanged_bytes_per_step": 3 << 20,
        "plan": plan,
    }


def baseline(flags):
    for mode in flags["modes"].split(","):
        for model in flags["models"].split(","):
            step_ms = BASELINE_MS[mode, flags["half"]] * SCALE[model]
            yield {"model": model, "mode": mode, **timing(step_ms, flags["batch"])}


def log(event, flags):
    with Path("calls").open("a") as calls:
        calls.write(json.dumps({"event": event, **flags}) + "\n")


def main():
    arguments = sys.argv[1:]
    if os.environ.get("FAKE_FAILURE") in arguments:
        sys.exit("a made-up failure")
    if arguments[0] == "-c":
        print("2.0.0", "cuda" if os.environ["FAKE_GPU"] else "cpu")
        return
    flags = dict(argument[2:].split("=") for argument in arguments if "=" in argument)
    program = baton if arguments[0] == "bench" else baseline
    flags.update(program=program.__name__, omp=os.environ.get("OMP_NUM_THREADS"))
    if program is baseline:
        tuning = Path(os.environ["TORCHINDUCTOR_CACHE_DIR"])
        flags["tuned"] = any(tuning.glob("*.best_config"))
        (tuning / "kernel.best_config").touch()
    log("start", flags)
    for record in program(flags):
        print(json.dumps(record))
    log("end", flags)


main()
