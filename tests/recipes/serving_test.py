"""The recipe that loads the server."""

import json
import unittest

from support import ROOT, RecipeTest

STORED = ROOT / "tests/src/store/version1"


class LoadTest(RecipeTest):
    def test_64_clients_get_the_command_lines_text(self) -> None:
        result = self.run_recipe(
            "serving/load.py",
            *("--model", STORED / "model", "--input", STORED / "pairs.vi"),
            *("--seconds=1", "--json=load.json", "--", "--device=cpu", "--threads=1"),
        )
        self.assertIn("Failures: none", result.stdout)
        report = json.loads((self.folder / "load.json").read_text())
        self.assertGreaterEqual(report["requests"], 64)
        self.assertEqual(report["differing"], 0)
        self.assertGreater(min(report["resident_mib"]), 0)


if __name__ == "__main__":
    unittest.main()
