"""The sample, and the quick start on it."""

import re
import unicodedata
import unittest

from support import RECIPES, RecipeTest, contents, lines_of

SAMPLE = RECIPES / "sample"


class SampleTest(RecipeTest):
    def test_the_generator_gives_the_shipped_text(self):
        self.run_recipe("sample/generate.py", "fresh")
        fresh = contents(self.folder / "fresh")
        self.assertEqual(len(fresh), 8)
        for name, text in fresh.items():
            self.assertTrue(text == (SAMPLE / name).read_bytes(), f"{name} is out of date")

    def test_held_out_sentences_are_new_but_their_words_are_known(self):
        for language in ("vi", "en"):
            train, dev, test, vocabulary = (
                set(lines_of(SAMPLE / f"{name}.{language}"))
                for name in ("train", "dev", "test", "vocab")
            )
            self.assertEqual((dev | test) & train, set())
            self.assertEqual(dev & test, set())
            words = {word for line in train | dev | test for word in line.split(" ")}
            self.assertEqual(words - vocabulary, set())

    def test_vietnamese_is_in_nfc(self):
        for name in ("train", "dev", "test"):
            text = (SAMPLE / f"{name}.vi").read_text(encoding="utf-8")
            self.assertTrue(unicodedata.is_normalized("NFC", text), name)

    def test_english_agrees(self):
        faults = re.compile(
            r"\ba [aeiou]|\ban [^aeiou]|\b(I|you|we|they) (is|has|does|likes|wants|needs)\b"
            r"|^(he|she) (am|are|have|do|like|want|need)\b|^(do|are|have) (he|she)\b",
            re.IGNORECASE,
        )
        self.assertEqual(
            [line for line in lines_of(SAMPLE / "train.en") if faults.search(line)], []
        )


class QuickstartTest(RecipeTest):
    def quickstart(self, *flags):
        output = self.run_recipe("quickstart.sh", "--device", "cpu", *flags).stdout
        return output, float(re.search(r"^BLEU\|\S*tok:none\S* = (\S+)", output, re.MULTILINE)[1])

    def test_learns_the_sample_and_starts_afresh_the_next_time(self):
        output, bleu = self.quickstart()
        self.assertGreater(bleu, 90)
        self.assertIn("model-written", output)
        translations = lines_of(self.folder / "runs/quickstart/test.en")
        self.assertEqual(len(translations), len(lines_of(SAMPLE / "test.vi")))
        self.assertIn(f"Vietnamese  {lines_of(SAMPLE / 'test.vi')[0]}\n", output)
        self.assertIn(f"Baton       {translations[0]}\n", output)
        self.assertIn(f"Reference   {lines_of(SAMPLE / 'test.en')[0]}\n", output)

        _, untrained = self.quickstart("--num_train_steps=20", "--num_units=16")
        self.assertLess(untrained, 20)


if __name__ == "__main__":
    unittest.main()
