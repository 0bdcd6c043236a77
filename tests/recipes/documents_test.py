"""The recipe that measures paragraphs, spans and terms, on a stored model of five words."""

import json
import unittest

from support import ROOT, RecipeTest

MODEL = ROOT / "tests/src/store/version1_subwords/model"


class DocumentsTest(RecipeTest):
    def measure(self, sources: str, references: str, status: int = 0) -> str:
        (self.folder / "test.vi").write_text(sources, encoding="utf-8")
        (self.folder / "test.en").write_text(references, encoding="utf-8")
        files = ("--source=test.vi", "--reference=test.en", "--json=report.json")
        result = self.run_recipe(
            "documents/measure.py",
            *(f"--model={MODEL}", *files, "--tokenized", "--", "--device=cpu", "--threads=1"),
            status=status,
        )
        return str(result.stdout + result.stderr)

    def test_splitting_gives_a_paragraph_the_score_of_its_sentences(self) -> None:
        text = self.measure(
            "ba !\nnăm !\nhai !\nbốn !\nmột !\n" * 2, "three\nfive\ntwo\nfour\none\n" * 2
        )
        self.assertIn("5 on a line", text)
        report = json.loads((self.folder / "report.json").read_text(encoding="utf-8"))
        self.assertEqual(report["bleu"]["together_split"], report["bleu"]["apart_split"])
        self.assertLess(report["bleu"]["together_whole"], report["bleu"]["together_split"])
        self.assertEqual(len(report["survival"]), 6)
        for count in report["survival"].values():
            self.assertEqual(count["kept"], count["of"])

    def test_refuses_files_of_unequal_length(self) -> None:
        self.assertIn("has 2 lines", self.measure("ba\nba\n", "three\n", status=1))


if __name__ == "__main__":
    unittest.main()
