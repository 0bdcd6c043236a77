"""Reads a run's train_log/ with TensorBoard's own readers. Skips if TensorBoard is missing."""

import json
import os
import subprocess
import unittest

from support import RECIPES, RecipeTest, lines_of

try:
    from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator
except ImportError:
    event_accumulator = plugin_event_accumulator = None


@unittest.skipUnless(event_accumulator, "TensorBoard is not installed")
class EventFiles(RecipeTest):
    def train(self, steps, *flags):
        sample = RECIPES / "sample"
        command = [os.environ["BATON"], "train", f"--out_dir={self.folder}", "--src=vi", "--tgt=en"]
        command += [f"--{name}_prefix={sample / name}" for name in ("vocab", "train", "dev")]
        command += ["--device=cpu", "--threads=1", "--num_units=8", "--batch_size=4"]
        command += ["--steps_per_stats=2", "--steps_per_checkpoint=4", "--tgt_max_len_infer=3"]
        subprocess.run(
            [*command, f"--num_train_steps={steps}", *flags], check=True, capture_output=True
        )

    def expect_the_journals(self, steps):
        log = str(self.folder / "train_log")
        events = event_accumulator.EventAccumulator(log).Reload()
        for tag, file, key in [
            ("train_loss", "metrics.jsonl", "loss"),
            ("train_ppl", "metrics.jsonl", "ppl"),
            ("lr", "metrics.jsonl", "lr"),
            ("grad_norm", "metrics.jsonl", "grad_norm"),
            ("dev_ppl", "evaluations.jsonl", "dev_ppl"),
            ("dev_bleu", "evaluations.jsonl", "dev_bleu"),
        ]:
            records = [json.loads(line) for line in lines_of(self.folder / file)]
            records = [record for record in records if key in record]
            scalars = events.Scalars(tag)
            self.assertEqual([s.step for s in scalars], [r["step"] for r in records], tag)
            for scalar, record in zip(scalars, records, strict=True):
                self.assertAlmostEqual(scalar.value, record[key], delta=1e-6 * record[key])
        served = plugin_event_accumulator.EventAccumulator(log).Reload()
        self.assertEqual([event.step for event in served.Tensors("train_loss")], steps)

    def test_a_run_and_its_continuation(self):
        self.train(6)
        self.expect_the_journals([2, 4, 6])
        self.train(10)
        self.train(10)
        self.expect_the_journals([2, 4, 6, 8, 10])

    def test_steps_that_were_lost_are_replaced(self):
        self.train(12)
        for step in (8, 12):
            (self.folder / f"translate.ckpt-{step}.safetensors").unlink()
        (file,) = (self.folder / "train_log").iterdir()
        file.write_bytes(file.read_bytes()[:-5])
        self.train(8, "--learning_rate=0.25")
        self.expect_the_journals([2, 4, 6, 8])


if __name__ == "__main__":
    unittest.main()
