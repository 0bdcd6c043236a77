"""recipes/precisions.sh, on a tiny model of the sample corpus."""

import os
import subprocess
import unittest

from support import RECIPES, RecipeTest

SAMPLE = RECIPES / "sample"


class PrecisionsTest(RecipeTest):
    def test_prints_a_row_for_each_precision_and_beam(self) -> None:
        model = self.folder / "a model"
        text = self.folder / "text"
        for language in ("vi", "en"):
            lines = (SAMPLE / f"test.{language}").read_bytes().splitlines(keepends=True)
            text.with_suffix(f".{language}").write_bytes(b"".join(lines[:8]))
        flags = [f"--{name}_prefix={text}" for name in ("train", "dev")]
        flags += ["--src=vi", "--tgt=en", "--device=cpu", "--threads=1", "--num_train_steps=2"]
        subprocess.run(
            [os.environ["BATON"], "train", f"--out_dir={model}", *flags]
            + [f"--vocab_prefix={SAMPLE / 'vocab'}", "--num_units=64"],
            env=self.environment,
            capture_output=True,
            check=True,
        )
        files = [f"--model={model}", f"--source={text}.vi", f"--ref={text}.en"]

        output = self.run_recipe("precisions.sh", *files, "--beams=1,2").stdout
        rows = [line.split() for line in output.splitlines()[1:]]
        expected = [[name, beam] for beam in "12" for name in ("fp32", "bf16", "int8")]
        self.assertEqual([row[:2] for row in rows], expected)
        self.assertLess(float(rows[2][2]), 0.3 * float(rows[0][2]))

        refused = self.run_recipe("precisions.sh", *files, "--no_such_flag", status=1)
        self.assertIn("unknown flag --no_such_flag", refused.stderr)

    def test_needs_its_files(self) -> None:
        self.assertIn("--model is required", self.run_recipe("precisions.sh", status=2).stderr)


if __name__ == "__main__":
    unittest.main()
