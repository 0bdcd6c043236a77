"""The recipes that train on translations, and the one that measures everyday text."""

import json
import unittest

from support import RECIPES, RecipeTest, lines_of

LANGUAGES = ("--src=vi", "--tgt=en")
MACHINE = ("--device=cpu", "--threads=1")
TINY = (*MACHINE, "--num_units=8", "--batch_tokens=256", "--beam_width=1", "--num_train_steps=2")

# It knows one sentence in two spellings, and one name. It copies numbers, but cuts codes short.
FAKE_TRANSLATOR = """#!/usr/bin/env python3
import os, sys
if sys.argv[1] != "translate":
    os.execv(os.environ["REAL_BATON"], ["baton", *sys.argv[1:]])
known = {"Tôi đang học ở đây.": "I am learning it here."}
known["Toi dang hoc o day."] = "I AM LEARNING IT HERE."
known[os.environ["NAMED"]] = os.environ["NAME"]
for line in sys.stdin.buffer.read().decode().splitlines():
    text = known.get(line, line.partition("-")[0] if "Mã của bạn" in line else "x")
    sys.stdout.buffer.write(f"{text}\\n".encode())
"""


class MixingTest(RecipeTest):
    def setUp(self):
        super().setUp()
        for language in ("vi", "en"):
            self.write(f"pairs.{language}", lines_of(RECIPES / f"sample/train.{language}")[:40])

    def write(self, name, lines):
        (self.folder / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")

    def train(self, script, *arguments):
        data = (*LANGUAGES, "--corpus=pairs", "--dev_pairs=4", "--filter_length_ratio=0")
        return self.run_recipe(f"synthetic/{script}", *data, *TINY, *arguments)

    def test_back_translates_and_keeps_the_result_until_the_text_changes(self):
        text = lines_of(RECIPES / "sample/test.en")
        self.write("news", text[:7])
        # With some seeds, a model of two steps writes a blank line, and that pair is dropped.
        flags = ("--monolingual=news", "--corpus_weights=1,1", "--random_seed=2")
        arguments = ("back-translate.sh", *flags)
        log = self.train(*arguments).stderr
        self.assertRegex(log, r"Corpus pairs: \d+ pairs, en to vi, no tag")
        self.assertRegex(log, r"synthetic: 7 pairs, vi to en, tag <bt>; an epoch draws 2\d")
        synthetic = self.folder / "runs/back-translation/vi-en/backward/synthetic.vi"
        written = synthetic.stat().st_mtime_ns
        self.train(*arguments)
        self.assertEqual(synthetic.stat().st_mtime_ns, written)
        self.write("news", text[:3])
        self.train(*arguments)
        self.assertEqual(len(lines_of(synthetic)), 3)

    def test_trains_on_its_own_translations_and_the_result_can_be_measured(self):
        log = self.train("self-train.sh", "--out_dir=out").stderr
        self.assertEqual(
            lines_of(self.folder / "out/forward-1/synthetic.vi"), lines_of(self.folder / "pairs.vi")
        )
        self.assertEqual(
            lines_of(self.folder / "out/backward-1/synthetic.en"),
            lines_of(self.folder / "pairs.en"),
        )
        self.assertRegex(log, r"Corpus out/forward-1/synthetic: 3\d pairs, vi to en")
        self.assertRegex(log, r"Corpus out/backward-1/synthetic: 3\d pairs, vi to en")
        self.assertIn("with a sentence of the dev set", log)
        files = ("--model=out/model", "--source=pairs.vi", "--ref=pairs.en", "--detokenize=en")
        table = self.run_recipe("everyday/measure.py", *files, "--trials=2", "--", *MACHINE).stdout
        self.assertRegex(table, r"40 sources +BLEU")
        self.assertIn("case:lc", table)

    def test_measures_each_form_of_the_text(self):
        self.write("test.vi", ["Tôi đang học ở đây."])
        self.write("test.en", ["I am learning it here."])
        self.write("baton.json", ['{"src": "vi"}'])
        named, _, names = lines_of(RECIPES / "everyday/names.tsv")[0].split("\t")
        self.environment.update(NAMED=named, NAME=names.split(";")[0])
        self.environment["REAL_BATON"] = self.environment["BATON"]
        self.environment["BATON"] = str(self.program("fake", FAKE_TRANSLATOR))
        files = ("--model=.", "--source=test.vi", "--ref=test.en", "--json=report.json")
        self.run_recipe("everyday/measure.py", *files, "--trials=10")
        report = json.loads((self.folder / "report.json").read_text())
        self.assertEqual(
            {name: round(bleu) for name, bleu in report["bleu"].items()},
            {"clean": 100, "capitals": 0, "lower case": 0, "no diacritics": 100},
        )
        self.assertEqual(report["copied"], {"six-digit numbers": 0.2, "codes": 0})
        self.assertEqual(report["names"]["kept"], 1)
        result = self.run_recipe("everyday/measure.py", *files, "--src=de", status=1)
        self.assertIn("--templates", result.stderr)

    def test_names_what_is_missing(self):
        for script, flags, status, part in (
            ("back-translate.sh", ["--corpus=pairs"], 2, "--monolingual"),
            ("back-translate.sh", ["--corpus=pairs", "--monolingual=absent"], 1, "absent"),
            ("self-train.sh", ["--corpus=absent"], 1, "absent.vi"),
            ("self-train.sh", ["--corpus=pairs", "--models=0"], 2, "--models"),
        ):
            result = self.run_recipe(f"synthetic/{script}", *LANGUAGES, *flags, status=status)
            self.assertIn(part, result.stderr)


if __name__ == "__main__":
    unittest.main()
