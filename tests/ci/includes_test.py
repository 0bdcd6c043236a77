"""The check of folders and includes, on small made-up trees."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHECK = Path(__file__).resolve().parents[2] / ".ci/check_includes.py"
FOLDERS = ["data", "include", "layers", "layers/backend", "parallel", "src", "tests"]


def check(file, line):
    return check_files({file: line})


def check_files(lines):
    with tempfile.TemporaryDirectory() as scratch:
        for folder in FOLDERS:
            Path(scratch, folder).mkdir()
            Path(scratch, folder, "a.h").touch()
        for file, line in lines.items():
            Path(scratch, file).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, file).write_text(f"#include <vector>\n{line}\n")
        return subprocess.run([sys.executable, CHECK, scratch], capture_output=True, text=True)


class IncludesTest(unittest.TestCase):
    def test_includes_may_point_down(self):
        for file, target in [
            ("src/b.cpp", "parallel"),
            ("src/b.cpp", "data"),
            ("parallel/b.h", "layers/backend"),
            ("layers/b.cpp", "layers/backend"),
        ]:
            result = check(file, f'#include "{target}/a.h"')
            self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_any_other_direction_fails_with_the_file_and_the_line(self):
        for file, line in [
            ("layers/b.cpp", '#include "parallel/a.h"'),
            ("layers/backend/b.cu", '#include "layers/a.h"'),
            ("parallel/b.h", '#include "data/a.h"'),
            ("parallel/b.h", "  #  include <src/a.h>"),
            ("data/b.cpp", '#include "layers/a.h"'),
            ("data/b.cpp", '#include "../src/a.h"'),
            ("data/b.cpp", '#include "data/../src/a.h"'),
            ("include/b.h", '#include "src/a.h"'),
            ("src/b.cpp", '#include "tests/a.h"'),
        ]:
            with self.subTest(file=file, line=line):
                result = check(file, line)
                self.assertEqual(result.returncode, 1)
                self.assertTrue(result.stderr.startswith(f"{file}:2: "), result.stderr)

    def test_a_cycle_of_subfolders_fails_with_each_of_its_includes(self):
        chain = {"src/x/a.h": '#include "src/y/a.h"', "src/y/a.h": '#include "src/y/z/a.h"'}
        self.assertEqual(check_files(chain | {"src/y/z/a.h": ""}).returncode, 0)
        result = check_files(chain | {"src/y/z/a.h": '#include "src/x/a.h"'})
        self.assertEqual(result.returncode, 1)
        self.assertIn("src/x/a.h:2 includes src/y/a.h", result.stderr)
        self.assertIn("src/y/a.h:2 includes src/y/z/a.h", result.stderr)
        self.assertIn("src/y/z/a.h:2 includes src/x/a.h", result.stderr)

    def test_a_folder_may_have_thirty_files(self):
        files = {f"src/x/{number}.cpp": "" for number in range(30)}
        self.assertEqual(check_files(files).returncode, 0)
        result = check_files(files | {"src/x/more.h": ""})
        self.assertEqual(result.returncode, 1)
        self.assertIn("src/x/ has 31 source files", result.stderr)

    def test_a_folder_without_sources_fails(self):
        with tempfile.TemporaryDirectory() as scratch:
            result = subprocess.run([sys.executable, CHECK, scratch], capture_output=True)
        self.assertEqual(result.returncode, 1)


if __name__ == "__main__":
    unittest.main()
