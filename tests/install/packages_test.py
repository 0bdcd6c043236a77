"""Installs the build that BATON is in, in each way, under a scratch folder, and uses the result."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
STORED = HERE.parent / "src/store/version1"
BUILD = Path(os.environ["BATON"]).resolve().parent


class InstalledTest(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory(prefix="baton install ")
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("BATON")}

    def call(self, *command, text=""):
        result = subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment,
            input=text,
            capture_output=True,
            encoding="utf-8",
        )
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout

    def install(self):
        """Moves the installation too, as a user may."""
        self.call("cmake", "--install", BUILD, "--prefix", self.folder / "first")
        return (self.folder / "first").rename(self.folder / "prefix")

    def pack(self, generator, pattern):
        self.call("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", ".")
        (package,) = self.folder.glob(pattern)
        return package

    def expect_a_working_baton(self, prefix, *flags):
        """Returns the BLEU of the quick start."""
        files = set(prefix.rglob("*"))
        output = self.call(prefix / "share/baton/recipes/quickstart.sh", "--device=cpu", *flags)
        self.assertIn(f"{prefix.resolve()}/bin/baton", output)
        self.assertTrue((self.folder / "runs/quickstart/test.en").is_file())
        self.assertEqual(set(prefix.rglob("*")), files)
        for recipe in ("iwslt15", "gnmt", "own-corpus"):
            self.call(prefix / "share/baton/recipes" / recipe / "run.sh", "--help")
        for page in ("doc/baton/recipes/README.md", "baton/docs/planner.md"):
            self.assertTrue((prefix / "share" / page).is_file(), page)

        sample = prefix / "share/baton/recipes/sample"
        self.call(
            prefix / "bin/baton",
            "train",
            "--preset=gnmt",
            "--num_units=8",
            "--num_train_steps=1",
            "--device=cpu",
            "--threads=1",
            "--src=vi",
            "--tgt=en",
            "--out_dir=preset",
            "--tgt_max_len_infer=2",
            *(f"--{x}_prefix={sample / x}" for x in ("vocab", "train", "dev")),
        )
        saved = json.loads((self.folder / "preset/baton.json").read_text())
        self.assertEqual(saved["attention"], "normed_bahdanau")
        return float(re.search(r"^BLEU\S* = (\S+)", output, re.MULTILINE)[1])

    def test_cmake_install(self):
        self.assertGreater(self.expect_a_working_baton(self.install()), 90)

    def test_tarball(self):
        self.call("tar", "xf", self.pack("TGZ", "*.tar.gz"))
        (prefix,) = self.folder.glob("baton-*/bin")
        self.expect_a_working_baton(prefix.parent, "--num_train_steps=10", "--beam_width=1")

    @unittest.skipUnless(shutil.which("dpkg-shlibdeps"), "dpkg-dev is not installed")
    def test_deb(self):
        package = self.pack("DEB", "*.deb")
        needs = self.call("dpkg-deb", "--field", package, "Depends")
        for library in ("libdnnl", "libgloo", "libsentencepiece", "libstdc++"):
            self.assertIn(library, needs)
        self.call("dpkg-deb", "--extract", package, "root")
        self.expect_a_working_baton(
            self.folder / "root/usr", "--num_train_steps=10", "--beam_width=1"
        )

    def test_another_project_finds_the_library_and_translates(self):
        prefix = self.install()
        self.call("cmake", "-S", HERE / "consumer", "-B", "b", f"-DCMAKE_PREFIX_PATH={prefix}")
        self.call("cmake", "--build", "b")
        source, target = ((STORED / f"pairs.{x}").read_text(encoding="utf-8") for x in ("vi", "en"))
        output = self.call(
            "b/consumer", STORED / "model", "--device=cpu", "--threads=1", text=source
        )
        self.assertEqual(output, target)

    def test_bash_completes_with_the_installed_script(self):
        prefix = self.install()
        script = """
            source "$1/share/bash-completion/completions/baton"
            complete -p baton
            COMP_WORDS=("$1/bin/baton" train --preset = gn --later) COMP_CWORD=4
            _baton "${COMP_WORDS[0]}"
            echo "${COMPREPLY[@]}"
        """
        output = self.call("bash", "-ec", script, "bash", prefix)
        self.assertEqual(output, "complete -o default -F _baton baton\ngnmt\n")


if __name__ == "__main__":
    unittest.main()
