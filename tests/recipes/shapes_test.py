"""recipes/shapes/sweep.py, on made-up step times and on the real program."""

import json
import shlex
import sys
import unittest
from xml.etree import ElementTree

from support import RecipeTest

FAKE = """
import json, sys
flags = dict(flag[2:].split("=") for flag in sys.argv if "=" in flag)
ms = {"100": 1.09, "128": 1, "500": 3.4, "512": 3}.get(flags.get("num_units"), 2)
ms *= {"1": 1.01, "3": 1.39}.get(flags.get("num_decoder_layers"), 1)
ms *= {"bahdanau": 1.21, "luong": 1.19}.get(flags.get("attention"), 1)
print(json.dumps({"step_ms": ms, "device": "<Card> & co", "precision": "bf16"}))
"""
SVG = "{http://www.w3.org/2000/svg}"


class ShapesTest(RecipeTest):
    def sweep(self, *arguments, status):
        files = ("--json=out/report.json", "--plot=plots/shapes.svg")
        output = self.run_recipe("shapes/sweep.py", *files, *arguments, status=status).stdout
        report = json.loads((self.folder / "out/report.json").read_text())
        return output, report["sweeps"], ElementTree.parse(self.folder / "plots/shapes.svg")

    def fake(self):
        (self.folder / "fake.py").write_text(FAKE)
        return f"--baton={shlex.join([sys.executable, '-S', 'fake.py'])}"

    def test_names_and_draws_just_the_points_beyond_their_bounds(self):
        limits = ("--sweeps=width,depth,score", "--widths=500,100")
        output, sweeps, plot = self.sweep(self.fake(), *limits, "--", "--num_units=7", status=1)
        self.assertEqual([one["value"] for one in sweeps["width"]], [100, 128, 500, 512])
        cliffs = [one["value"] for points in sweeps.values() for one in points if one["cliff"]]
        self.assertEqual(cliffs, [500, 1, "bahdanau"])
        self.assertRegex(output, r"width +500 +512 +3.400 +1.13x +1.10x +cliff")
        self.assertIn("3 of 8 bounds are broken", output)
        self.assertEqual(len(plot.findall(f"{SVG}circle")), 10)
        self.assertEqual(len(plot.findall(f"{SVG}rect[@x]")), 3)

    def test_labels_another_cards_limits_as_emulated(self):
        limits = ("--sweeps=width", "--widths=100", "--", "--gpu_limits=t4")
        _, _, plot = self.sweep(self.fake(), *limits, status=0)
        title = "Emulated: <Card> & co, bf16, --preset=iwslt15 --gpu_limits=t4"
        self.assertIn(title, [text.text for text in plot.iter(f"{SVG}text")])

    def test_runs_the_real_program(self):
        limits = ("--sweeps=batch,length", "--batches=3", "--lengths=4,2", "--")
        tiny = ("--num_units=8", "--src_vocab_size=20", "--tgt_vocab_size=20", "--batch_size=2")
        _, sweeps, plot = self.sweep(*limits, *tiny, "--device=cpu", "--threads=1", status=0)
        self.assertEqual([one["value"] for one in sweeps["length"]], [2, 4])
        self.assertEqual(len(plot.findall(f"{SVG}circle")), 3)


if __name__ == "__main__":
    unittest.main()
