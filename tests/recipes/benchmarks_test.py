"""The logic of the two benchmark recipes, mostly against fake_programs.py."""

import json
import shlex
import sys
import tempfile
import unittest
from pathlib import Path

from support import RecipeTest, lines_of

FAKE = shlex.join([sys.executable, str(Path(__file__).resolve().with_name("fake_programs.py"))])
TINY = ("--num_units=16", "--src_vocab_size=50", "--tgt_vocab_size=50", "--rounds=1")


class BenchmarkTest(RecipeTest):
    def report(self):
        return json.loads((self.folder / "out/report.json").read_text())

    def calls(self, program=None):
        events = [json.loads(line) for line in lines_of(self.folder / "calls")]
        if program is None:
            return events
        return [one for one in events if (one["event"], one["program"]) == ("start", program)]


class BaselineTest(BenchmarkTest):
    def compare(self, *arguments, status=0, gpu=True):
        self.environment["FAKE_GPU"] = "yes" if gpu else ""
        common = ("--baton", FAKE, "--python", FAKE, "--json=out/report.json", "--warm_up_jobs=1")
        return self.run_recipe("baseline/compare.py", *common, *arguments, status=status)

    def test_ratios_are_against_the_best_mode_of_each_preset(self):
        output = self.compare().stdout
        results = self.report()["presets"]
        ratios = {result["preset"]: result["speed_up"] for result in results}
        self.assertEqual(ratios, {"tutorial": 1.5, "iwslt15": 3, "gnmt": 9})
        self.assertEqual([len(result["baseline"]) for result in results], [5, 5, 5])
        self.assertRegex(output, r"iwslt15 +PyTorch graph \(best\) +float16 +6.000 .* 1.00x")
        self.assertRegex(output, r"iwslt15 +PyTorch eager +fp32 +40.000 .* 0.15x")
        self.assertRegex(output, r"iwslt15 +Baton +bf16 +2.000 +2,944,000 +3.00x")

    def test_options_limit_what_runs_and_reach_both_programs(self):
        limits = ("--presets=gnmt", "--modes=graph", "--types=bfloat16", "--batch_size=64")
        self.compare(*limits, "--", "--lstm_kernels=cudnn")
        (ours,), (theirs,) = self.calls("baton"), self.calls("baseline")
        self.assertEqual(
            [ours[key] for key in ("preset", "batch_size", "device", "lstm_kernels")],
            ["gnmt", "64", "cuda", "cudnn"],
        )
        self.assertEqual(
            [theirs[key] for key in ("models", "batch", "device", "modes", "half")],
            ["gnmt", "64", "cuda", "graph", "bfloat16"],
        )

    def test_a_width_reaches_both_programs(self):
        limits = ("--presets=iwslt15", "--modes=graph", "--types=bfloat16")
        self.assertIn("500 units", self.compare(*limits, "--num_units=500").stdout)
        (ours,), (theirs,) = self.calls("baton"), self.calls("baseline")
        self.assertEqual((ours["num_units"], theirs["units"]), ("500", "500"))

    def test_timing_starts_after_the_warm_ups_and_ignores_their_tuning(self):
        self.compare("--warm_up_jobs=4")
        self.assertEqual([call["modes"] for call in self.calls("baseline")[:6]], ["compiled"] * 6)
        timed = self.calls()[-4:]
        self.assertEqual([one["event"] for one in timed], ["start", "end"] * 2)
        self.assertEqual({one["models"] for one in timed}, {"tutorial,iwslt15,gnmt"})
        self.assertFalse(timed[0]["tuned"])

    def test_compiled_code_can_be_kept(self):
        with tempfile.TemporaryDirectory() as cache:
            self.compare(f"--cache={cache}", "--warm_up_jobs=1")
            self.assertTrue(list(Path(cache).iterdir()))

    def test_the_cpu_has_one_mode_and_equal_threads(self):
        self.compare("--threads=3", gpu=False)
        (theirs,) = self.calls("baseline")
        self.assertEqual((theirs["modes"], theirs["device"], theirs["omp"]), ("eager", "cpu", "3"))
        ours = {(call["device"], call["threads"]) for call in self.calls("baton")}
        self.assertEqual(ours, {("cpu", "3")})
        self.assertIn("needs a GPU", self.compare("--device=cuda", gpu=False, status=1).stderr)

    def test_different_shapes_are_not_compared(self):
        self.assertIn("not comparable", self.compare("--", "--src_len=10", status=1).stderr)

    def test_a_failed_mode_gives_no_ratio_but_earlier_times_are_shown(self):
        self.environment["FAKE_FAILURE"] = "--half=float16"
        result = self.compare(status=1)
        self.assertEqual(result.stdout, "")
        self.assertRegex(result.stderr, '(?s)"mode": "compiled".*made-up failure.*status 1')

    def test_bad_settings_are_named(self):
        self.assertIn("'fast' is not one of", self.compare("--modes=fast", status=2).stderr)
        self.assertIn("cannot run ./absent", self.compare("--baton=./absent", status=1).stderr)
        self.environment["FAKE_FAILURE"] = "-c"
        self.assertIn("cannot import PyTorch", self.compare(status=1).stderr)

    def test_reads_the_real_program(self):
        real = ("--baton", self.environment["BATON"], "--presets=iwslt15", "--batch_size=4")
        self.compare(*real, "--threads=1", "--", *TINY, gpu=False)
        (result,) = self.report()["presets"]
        self.assertAlmostEqual(result["speed_up"] * result["baton"]["step_ms"], 40)


class ScalingTest(BenchmarkTest):
    def measure(self, *arguments, status=0, baton=("--baton", FAKE)):
        common = (*baton, "--json=out/report.json")
        return self.run_recipe("scaling/measure.py", *common, *arguments, status=status)

    def test_ranks_may_leave_partitions_idle(self):
        self.measure("--device=cuda", "--partitions=5", "--strategies=data")
        asked = {(call["ranks"], call["gpu_partitions"]) for call in self.calls("baton")}
        self.assertEqual(asked, {("1", "5"), ("4", "5")})

    def test_speed_up_is_over_the_fastest_single_rank(self):
        output = self.measure("--micro_batches=8").stdout
        self.assertEqual(self.report()["reference_step_ms"], 80)
        self.assertRegex(output, r"data +- +4 +4 +20.00 +3.0 +4.00x")
        for schedule in ("gpipe", "1f1b", "deferred"):
            self.assertRegex(output, rf"pipeline +{schedule} +1\+1\+1\+1 +8 +32.00 +3.0 +2.50x")
            self.assertRegex(output, rf"hybrid +{schedule} +1\+3 +8 +25.00 +3.0 +3.20x")
        self.assertNotIn("emulated", output.lower())
        fixed = {(one["batch_size"], one["threads"], one["preset"]) for one in self.calls("baton")}
        self.assertEqual(fixed, {("256", "1", "gnmt")})

    def test_partitions_are_labelled_and_the_reference_has_only_one(self):
        output = self.measure("--device=cuda", "--strategies=data").stdout
        self.assertIn("Speed-up (emulated)", output)
        self.assertTrue(self.report()["emulated"])
        sizes = [(call["ranks"], call["gpu_partitions"]) for call in self.calls("baton")]
        self.assertEqual(sizes, [("1", "4"), ("1", "4"), ("4", "4")])

    def test_says_when_there_are_too_few_cores(self):
        self.assertIn("too few cores", self.measure("--ranks=4096", "--strategies=data").stdout)

    def test_refuses_a_plan_other_than_the_one_asked_for(self):
        result = self.measure("--", "--strategy=single", status=1)
        self.assertIn("asked for the data strategy on 4 ranks, but Baton ran single", result.stderr)

    def test_runs_the_real_program(self):
        plans = ("--ranks=3", "--batch_size=12", "--micro_batches=6", "--schedules=deferred")
        self.measure(*plans, "--", *TINY, baton=())
        strategies = [run["plan"]["strategy"] for run in self.report()["runs"]]
        self.assertEqual(strategies, ["single"] * 3 + ["data", "pipeline", "hybrid"])


if __name__ == "__main__":
    unittest.main()
