"""Shared by the tests of the recipes. BATON names the built program."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RECIPES = ROOT / "recipes"


def lines_of(path):
    return path.read_text(encoding="utf-8").splitlines()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


class RecipeTest(unittest.TestCase):
    """Runs recipes in a scratch folder, whose name has a space."""

    def setUp(self):
        scratch = tempfile.TemporaryDirectory(prefix="baton recipes ")
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        self.environment = {
            **os.environ,
            "BATON_RUNS_DIR": str(self.folder / "runs"),
            "XDG_CACHE_HOME": str(self.folder / "cache"),
        }

    def run_recipe(self, script, *arguments, status=0):
        result = subprocess.run(
            [RECIPES / script, *arguments],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            check=False,
        )
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result

    def program(self, name, text):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_text(text, encoding="utf-8")
        path.chmod(0o755)
        return path
