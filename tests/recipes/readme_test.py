"""tests/README.md names only tests that exist."""

import re
import unittest

from support import ROOT

TESTS = ROOT / "tests"


def declared_tests():
    names = set()
    for file in TESTS.rglob("*_test.cpp"):
        names.update(re.findall(r"^TEST\w*\((\w+),\s+(\w+)\)", file.read_text("utf-8"), re.M))
    for file in TESTS.rglob("*_test.py"):
        for part in re.split(r"^class ", file.read_text("utf-8"), flags=re.M)[1:]:
            suite = re.match(r"\w+", part)[0]
            names.update((suite, name) for name in re.findall(r"def (test_\w+)", part))
    return names


class Readme(unittest.TestCase):
    def test_names_tests_that_exist(self):
        named = set(re.findall(r"`([A-Z]\w+)\.(\w+)`", (TESTS / "README.md").read_text("utf-8")))
        self.assertTrue(named)
        self.assertEqual(named - declared_tests(), set())


if __name__ == "__main__":
    unittest.main()
