#!/usr/bin/env python3
"""Kills `baton train` at random moments, and checks that nothing is lost.

A tiny model is trained again and again, saving at every step. Each start gets SIGKILL after a
random time, and the same command carries on. Every checkpoint that a kill leaves must equal that
of an unbroken run, byte for byte, and so must the logs, the best model and the translations at the
end. Flags after -- go to `baton train`; with several ranks, all of them are killed.
"""

import argparse
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
STEPS = 60
FLAGS = [
    *("--src=vi", "--tgt=en", "--vocab_prefix=vocab", "--train_prefix=train", "--dev_prefix=dev"),
    *("--device=cpu", "--threads=1", "--random_seed=1", "--num_units=16", "--batch_size=8"),
    *("--attention=luong", "--optimizer=adam", "--learning_rate=0.02", "--moving_average=0.9"),
    *("--metrics=chrf", "--steps_per_stats=2", "--steps_per_checkpoint=1"),
    *("--steps_per_external_eval=3", f"--num_train_steps={STEPS}"),
]


def require(condition, problem):
    if not condition:
        sys.exit(f"FAILED: {problem}")


def copy_sample(folder):
    for name, lines in (("vocab", None), ("train", 100), ("dev", 8)):
        for file in (f"{name}.vi", f"{name}.en"):
            text = (ROOT / "recipes/sample" / file).read_bytes()
            (folder / file).write_bytes(b"".join(text.splitlines(keepends=True)[:lines]))


def checkpoints(model):
    return {int(file.stem.split("-")[1]): file for file in model.glob("*.safetensors")}


def outcome(model):
    """What a finished run leaves, without its timings."""
    files = [model / "evaluations.jsonl", model / "output_dev", *model.glob("best_*/*.safetensors")]
    found = {str(file.relative_to(model)): file.read_bytes() for file in files}
    records = map(json.loads, (model / "metrics.jsonl").read_bytes().splitlines())
    found["metrics.jsonl"] = [(one["step"], one["loss"], one["grad_norm"]) for one in records]
    for file in (*model.rglob("*.tmp"), *model.rglob("*.damaged")):
        found[str(file.relative_to(model))] = "unfinished"
    return found


class Trial:
    def __init__(self, command, folder):
        self.command, self.folder = command, folder
        self.model, self.unbroken = folder / "model", folder / "unbroken"
        self.saved = 0
        self.counts = Counter()

    def train(self, flags, seconds=None):
        """Returns whether the run reached its end before it was killed."""
        with subprocess.Popen(
            self.command + flags,
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as process:
            try:
                said = process.communicate(timeout=seconds)[1]
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                said = process.communicate()[1]
            except KeyboardInterrupt:
                os.killpg(process.pid, signal.SIGKILL)
                raise
        sound = process.returncode in (0, -signal.SIGKILL) and b"damaged" not in said
        require(sound, said.decode(errors="replace"))
        return process.returncode == 0

    def train_unbroken(self):
        """Returns the seconds that it takes."""
        shutil.rmtree(self.unbroken, ignore_errors=True)
        start = time.monotonic()
        self.train(["--out_dir=unbroken", "--num_keep_ckpts=0"])
        return time.monotonic() - start

    def go_on(self, seconds):
        finished = self.train(["--out_dir=model", "--num_keep_ckpts=1"], seconds)
        kept = checkpoints(self.model)
        latest = max(kept, default=0)
        require(latest >= self.saved, f"the checkpoint of step {self.saved} is gone")
        for file in kept.values():
            same = file.read_bytes() == (self.unbroken / file.name).read_bytes()
            require(same, f"{file.name} differs from that of the unbroken run")
        if finished:
            require(latest == STEPS, f"the run ended at step {latest}")
            found, expected = outcome(self.model), outcome(self.unbroken)
            different = [key for key in found | expected if found.get(key) != expected.get(key)]
            require(not different, f"the unbroken run differs in {', '.join(different)}")
            shutil.rmtree(self.model)
            self.counts["runs"] += 1
        else:
            self.counts["kills"] += 1
            self.counts["after progress"] += latest > self.saved
            writing = any(self.model.rglob("*.tmp"))
            self.counts["in a write"] += writing and latest > self.saved
        self.saved = 0 if finished else latest


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baton", default=os.environ.get("BATON", ROOT / "build/baton"))
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1, help="decides the delays")
    parser.add_argument("flags", nargs="*", metavar="-- FLAG")
    args = parser.parse_args()
    baton = shutil.which(args.baton)
    require(baton, f"there is no program {args.baton}: build it, or give --baton")

    with tempfile.TemporaryDirectory() as scratch:
        trial = Trial([Path(baton).resolve(), "train", *FLAGS, *args.flags], Path(scratch))
        copy_sample(trial.folder)
        longest = 0.8 * min(trial.train_unbroken() for _ in range(3))
        delays = random.Random(args.seed)
        while trial.counts["kills"] < args.kills:
            trial.go_on(delays.uniform(0, longest))
        trial.go_on(None)
    counts = trial.counts
    print(
        f"{counts['kills']} kills in {counts['runs']} runs lost nothing. "
        f"{counts['after progress']} came after a new checkpoint, and {counts['in a write']} of "
        "those left a file half written."
    )


if __name__ == "__main__":
    main()
