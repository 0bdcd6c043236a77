"""The planner's recipes, on tiny models."""

import json
import unittest

from support import RECIPES, RecipeTest

TINY = ("--num_units=8", "--batch_size=8", "--device=cpu", "--threads=1", "--trial_runs=false")
BRIEF = ("--rounds=1", "--steps_per_round=1")


def plan(strategy, ranks, predicted, measured):
    figures = {"predicted_step_ms": predicted, "measured_step_ms": measured}
    memory = {"predicted_memory_bytes": 103, "measured_memory_bytes": 100}
    return {"strategy": strategy, "ranks": ranks, **figures, **memory}


class PlannerTest(RecipeTest):
    def setUp(self):
        super().setUp()
        self.environment["XDG_CACHE_HOME"] = str(self.folder / "cache")

    def read(self, name):
        return json.loads((self.folder / name).read_text())

    def test_compare_runs_every_strategy(self):
        output = self.run_recipe("planner/compare.sh", *TINY, *BRIEF, "--ranks=3").stdout
        compared = self.read("runs/compare/comparison.json")["compared"]
        for strategy, one in zip(["single", "data", "pipeline", "hybrid"], compared, strict=False):
            self.assertEqual(one["strategy"], strategy)
            self.assertIn(strategy, output)

    def test_accuracy_keeps_each_case(self):
        cases = ("--sizes=small", "--ranks=2", "--keep=kept", "--json=report.json")
        self.run_recipe("planner/accuracy.py", *cases, "--", *TINY, *BRIEF)
        fast, slow = self.read("report.json")["cases"]
        self.assertEqual((fast["emulated"], slow["emulated"]), (False, True))
        self.assertEqual(self.read("kept/cpu-small-2-slow.json"), slow)
        self.assertIn("topology", self.read("kept/cpu-small-2-slow.profile.json"))

    def test_accuracy_judges_the_choice_by_the_later_runs(self):
        plans = [plan("single", 1, 11, 10), plan("data", 2, 6, 12), plan("pipeline", 2, 8, 8)]
        chosen = {"strategy": "data", "ranks": 2, "measured_trial_ms": 1}
        case = {"case": "a", "chosen": chosen, "compared": plans, "planning_seconds": 1}
        (self.folder / "a.json").write_text(json.dumps({"cases": [case]}))
        self.run_recipe("planner/accuracy.py", "--merge", "a.json", "a.json", "--json=all.json")
        report = self.read("all.json")
        self.assertEqual((len(report["verdicts"]), report["winners"]), (2, ["pipeline"]))
        for key, value in {
            "worst_over_best": 0.5,
            "worst_over_one_device": 0.2,
            "median_error": 0.1,
            "worst_memory_error": 0.03,
        }.items():
            self.assertAlmostEqual(report[key], value)

        (self.folder / "b.json").write_text("[]")
        refusal = self.run_recipe("planner/accuracy.py", "--merge", "b.json", status=1)
        self.assertIn("--merge takes reports", refusal.stderr)

    def test_cost_times_planning_afresh_and_from_the_cache(self):
        self.run_recipe("planner/cost.py", "--presets=tutorial", "--json=report.json", "--", *TINY)
        (result,) = self.read("report.json")["presets"]
        self.assertEqual([result[key]["cached"] for key in ("afresh", "cached")], [False, True])
        self.assertEqual(result["cluster"]["devices"], 64)

    def test_second_device_reports_both_speeds_and_the_reason(self):
        data = (f"--data={RECIPES / 'sample'}", "--dev=dev", "--steps=6", "--json=report.json")
        slow = ("--link_latency_us=20000", "--micro_batches=1")
        output = self.run_recipe("planner/second_device.py", *data, "--", *TINY, *slow).stdout
        report = self.read("report.json")
        self.assertEqual(report["ratio"], report["two"]["wps"] / report["one"]["wps"])
        self.assertEqual(report["two"]["plan"]["ranks"], 1)
        self.assertIn("a second would", output)


if __name__ == "__main__":
    unittest.main()
