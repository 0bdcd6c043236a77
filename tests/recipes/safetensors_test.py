"""Reads checkpoints with the safetensors library. Skips if that or NumPy is missing."""

import os
import subprocess
import unittest

from support import RECIPES, ROOT, RecipeTest

try:
    import numpy as np
    from safetensors import safe_open
    from safetensors.numpy import load_file
except ImportError:
    safe_open = None


@unittest.skipUnless(safe_open, "safetensors and NumPy are not installed")
class Checkpoints(RecipeTest):
    def baton(self, *arguments):
        subprocess.run([os.environ["BATON"], *arguments], check=True, capture_output=True)

    def test_hold_weights_moments_and_averages(self):
        sample, model = RECIPES / "sample", self.folder / "model"
        self.baton(
            *("train", f"--out_dir={model}", "--src=vi", "--tgt=en", "--device=cpu", "--threads=1"),
            *(f"--{name}_prefix={sample / name}" for name in ("vocab", "train", "dev")),
            *("--num_units=7", "--attention=luong", "--optimizer=adam", "--moving_average=0.9"),
            *("--num_train_steps=2", "--steps_per_checkpoint=1", "--tgt_max_len_infer=2"),
        )
        self.baton("average", f"--model={model}", "--last=2", f"--output={self.folder / 'mean'}")
        first, last = (load_file(model / f"translate.ckpt-{step}.safetensors") for step in (1, 2))
        best, mean = (
            load_file(folder / "translate.ckpt-2.safetensors")
            for folder in (model / "best_bleu", self.folder / "mean")
        )
        kinds = ("", "adam.m/", "adam.v/", "average/")
        self.assertEqual(set(last), {kind + name for kind in kinds for name in best})
        self.assertIn((224, 7), [tensor.shape for tensor in best.values()])
        for name, tensor in best.items():
            self.assertEqual(tensor.dtype, np.float32)
            np.testing.assert_array_equal(tensor, last[f"average/{name}"])
            expected = (first[f"average/{name}"] + tensor) / 2
            np.testing.assert_allclose(mean[name], expected, atol=1e-7)
            # After one update, Adam's moments are 0.1 g and 0.001 g².
            squares = (10 * first[f"adam.m/{name}"]) ** 2
            np.testing.assert_allclose(1000 * first[f"adam.v/{name}"], squares, 1e-3, 1e-30)

    def test_of_every_stored_format_have_their_metadata(self):
        files = list((ROOT / "tests/src/store").glob("version*/*/*.safetensors"))
        self.assertTrue(files)
        for file in files:
            with safe_open(file, framework="numpy") as checkpoint:
                self.assertEqual(file.stem, f"translate.ckpt-{checkpoint.metadata()['step']}")
            self.assertTrue(all(np.isfinite(one).all() for one in load_file(file).values()))


if __name__ == "__main__":
    unittest.main()
