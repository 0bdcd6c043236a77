"""The verdicts of tests/gpu_sanitize.py, with made-up logs in place of a GPU's."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[1] / "gpu_sanitize.py"
PROGRAM = r"""#!/bin/sh
printf 'On/Ops.\n'
[ "$1" = --gtest_filter=none ] || printf '  Copy/cuda_bf16\n  Copy/cuda_fp16\n'
"""
SANITIZER = """#!/bin/sh
echo '========= COMPUTE-SANITIZER'
[ "$GTEST_SHARD_INDEX" -lt 2 ] || exit 255
printf '%s' "$LOG"
exit "$STATUS"
"""
OK = "[       OK ] On/Ops.Copy/cuda_bf16 (4 ms)\n"
END = "========= ERROR SUMMARY: 0 errors\n"


def race(first, second):
    return (
        f"========= Error: Race reported between Read access at {first}+0xaf0\n"
        f"=========     and Write access at {second}+0x2b00 [288 hazards]\n========= \n"
    )


def run(log, *flags, status=0):
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, SCRIPT, f"--logs={scratch}"]
        for name, text in (("program", PROGRAM), ("sanitizer", SANITIZER)):
            path = Path(scratch, name)
            path.write_text(text)
            path.chmod(0o755)
            command.append(f"--{name}={path}")
        environment = {**os.environ, "LOG": log, "STATUS": str(status)}
        return subprocess.run([*command, *flags], env=environment, capture_output=True, text=True)


class GpuSanitizeTest(unittest.TestCase):
    def test_a_clean_run_passes_with_fewer_tests_than_jobs(self):
        result = run(OK + END)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        for tool in ("memcheck", "racecheck"):
            self.assertIn(f"{tool}: 2 of 2 tests passed, with 0 faults.\n", result.stdout)

    def test_races_within_cublas_are_counted_apart(self):
        result = run(race("nvjet_sm90_a", "nvjet_sm90_a") + OK + END, "--tool=racecheck")
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        self.assertIn("2 races were reported within cuBLAS", result.stdout)

    def test_anything_else_fails_and_is_shown(self):
        ours = "void baton::cuda::attend<float>(int)"
        overrun = "========= Invalid __global__ read of size 4 bytes\n=========     at nvjet_a\n"
        for log, status, shown in [
            (race(ours, ours) + OK + END, 0, ours),
            (race("nvjet_sm90_a", ours) + OK + END, 0, ours),
            (overrun + OK + END, 0, "Invalid __global__ read"),
            ("[  FAILED  ] On/Ops.Copy/cuda_bf16 (4 ms)\n" + END, 1, "On/Ops.Copy/cuda_bf16"),
            ("[  SKIPPED ] On/Ops.Copy/cuda_bf16 (0 ms)\n" + END, 0, "SKIPPED"),
            (OK, 0, "early"),
            (OK + END, 9, "status 9"),
            (END, 0, "0 of 2 tests passed"),
        ]:
            result = run(log, status=status)
            self.assertEqual(result.returncode, 1, log)
            self.assertIn(shown, result.stdout)

    def test_bad_arguments_are_named(self):
        for flag, message in [
            ("--filter=none", "lists no test for --gtest_filter=none"),
            ("--sanitizer=missing", "there is no program missing: name it with --sanitizer"),
            ("--jobs=0", "--jobs must be at least 1"),
        ]:
            result = run(OK + END, flag)
            self.assertNotEqual(result.returncode, 0)
            self.assertIn(message, result.stderr)


if __name__ == "__main__":
    unittest.main()
