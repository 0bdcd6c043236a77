"""The recipe for a user's own corpus, on ordinary text that is made from the sample."""

import gzip
import json
import unittest

from support import RECIPES, RecipeTest, lines_of

RUN = "own-corpus/run.sh"
TINY = ("--device=cpu", "--threads=1", "--num_units=16", "--batch_tokens=256", "--beam_width=1")


def ordinary(language):
    lines = lines_of(RECIPES / f"sample/train.{language}")[:200]
    return [line.replace(" .", ".").replace(" ,", ",").replace(" ?", "?") for line in lines]


class OwnCorpusTest(RecipeTest):
    def train(self, *arguments):
        return self.run_recipe(RUN, *arguments, *TINY, "--num_train_steps=5")

    def test_two_files_are_enough(self):
        for language in ("vi", "en"):
            text = "\n".join(ordinary(language))
            (self.folder / f"my text.{language}").write_text(text, encoding="utf-8")
        result = self.train("--src", "en", "--tgt", "vi", "--corpus", "my text", "--dev_pairs=12")
        model = self.folder / "runs/own-corpus/en-vi"
        self.assertIn("Filters removed", result.stderr)
        self.assertIn("translate --model", result.stdout)
        self.assertEqual(len(lines_of(model / "output_dev")), 12)
        self.assertIn("dev_sacrebleu", json.loads((model / "summary.json").read_text()))

    def test_a_gzipped_table_with_its_own_dev_and_test_sets(self):
        rows = [f"{vi}\t{en}\n" for vi, en in zip(ordinary("vi"), ordinary("en"), strict=True)]
        (self.folder / "all.tsv.gz").write_bytes(gzip.compress("".join(rows[9:]).encode()))
        (self.folder / "dev.tsv").write_text("".join(rows[:5]), encoding="utf-8")
        (self.folder / "test.tsv").write_text("".join(rows[5:9]), encoding="utf-8")
        sets = ("--corpus=all.tsv.gz", "--dev=dev.tsv", "--test=test")
        self.train("--src=vi", "--tgt=en", *sets, "--out_dir=model")
        self.assertEqual(len(lines_of(self.folder / "model/output_dev")), 5)
        self.assertEqual(len(lines_of(self.folder / "model/output_test")), 4)

    def test_takes_the_dev_set_by_the_flag_of_baton_train_too(self):
        sets = (f"--corpus={RECIPES}/sample/test", f"--dev_prefix={RECIPES}/sample/dev")
        self.train("--src=vi", "--tgt=en", *sets, "--out_dir=model", "--tgt_max_len_infer=2")
        self.assertEqual(len(lines_of(self.folder / "model/output_dev")), 200)

    def test_names_what_is_missing(self):
        self.assertIn("--corpus", self.run_recipe(RUN, "--src=vi", "--tgt=en", status=2).stderr)
        absent = self.run_recipe(RUN, "--src=vi", "--tgt=en", "--corpus=absent", status=1)
        self.assertIn("absent.vi", absent.stderr)


if __name__ == "__main__":
    unittest.main()
