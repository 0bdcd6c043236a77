"""setup.sh on a pretended machine: its PATH has only harmless tools and the fakes below."""

import re
import shutil
import unittest

from support import RECIPES, RecipeTest, lines_of

LIBRARIES = re.findall(r"\S+-dev\b", (RECIPES / "setup.sh").read_text(encoding="utf-8"))


class SetupTest(RecipeTest):
    def setUp(self):
        super().setUp()
        self.log = self.folder / "log"
        self.log.touch()
        self.build = self.folder / "my build"
        self.build.mkdir()
        for name in ("g++", "cmake", "ninja", "ccache", "pkg-config", "apt-get"):
            self.fake(name, f'echo "{name} $*" >>"{self.log}"')
        self.fake("id", "echo 0")
        self.installed(LIBRARIES)
        for name in ("bash", "dirname", "env", "sed"):
            (self.folder / "bin" / name).symlink_to(shutil.which(name))
        self.environment = {
            "PATH": str(self.folder / "bin"),
            "BATON_BUILD_DIR": str(self.build),
            "BATON_JOBS": "3",
        }

    def fake(self, name, body):
        self.program(f"bin/{name}", f"#!/bin/sh\n{body}\n")

    def installed(self, packages, removed="none"):
        listing = "".join(f"[{package} installed]" for package in packages)
        self.fake("dpkg-query", f"echo '{listing}[{removed} config-files]'")

    def configured(self, cache=""):
        (self.build / "build.ninja").touch()
        (self.build / "CMakeCache.txt").write_text(cache)

    def calls(self, start):
        return [line for line in lines_of(self.log) if line.startswith(start)]

    def test_configures_with_ninja_and_builds_the_targets(self):
        self.run_recipe("setup.sh", "-DBATON_CUDA=OFF", "baton", "data_tests")
        configure, build = lines_of(self.log)
        self.assertTrue(configure.endswith(f"-B {self.build} -G Ninja -DBATON_CUDA=OFF"), configure)
        self.assertEqual(
            build, f"cmake --build {self.build} --parallel 3 --target baton data_tests"
        )

    def test_only_builds_when_all_is_in_place(self):
        self.configured()
        self.run_recipe("setup.sh")
        self.assertEqual(
            lines_of(self.log), [f"cmake --build {self.build} --parallel 3 --target baton"]
        )

    def test_installs_only_what_is_missing(self):
        self.installed(set(LIBRARIES) - {"libgloo-dev"}, removed="libgloo-dev")
        (self.folder / "bin/ninja").unlink()
        self.run_recipe("setup.sh")
        (call,) = self.calls("apt-get install")
        packages = [word for word in call.split()[2:] if word[0].islower()]
        self.assertEqual(packages, ["ninja-build", "libgloo-dev"])

    def test_uses_sudo_unless_root(self):
        self.installed(LIBRARIES[1:])
        self.fake("id", "echo 1000")
        self.fake("sudo", f'echo sudo >>"{self.log}"; "$@"')
        self.run_recipe("setup.sh")
        self.assertEqual(len(self.calls("sudo")), 2)
        self.assertEqual(len(self.calls("apt-get")), 2)

    def test_names_the_packages_that_it_cannot_install(self):
        self.installed(LIBRARIES[1:])
        self.fake("id", "echo 1000")
        result = self.run_recipe("setup.sh", status=1)
        self.assertIn(f"apt-get install {LIBRARIES[0]}\n", result.stderr)
        self.assertEqual(lines_of(self.log), [])

    def test_builds_on_other_systems_without_installing(self):
        (self.folder / "bin/dpkg-query").unlink()
        self.assertIn("libdnnl-dev", self.run_recipe("setup.sh").stderr)
        self.assertEqual(self.calls("apt-get"), [])
        self.assertEqual(len(self.calls("cmake --build")), 1)

    def test_warns_and_looks_again_only_if_a_gpu_is_unused(self):
        self.configured("BATON_WHY_NO_CUDA:INTERNAL=nccl was not found\n")
        self.assertNotIn("WARNING", self.run_recipe("setup.sh").stderr)
        self.assertEqual(self.calls("cmake -S"), [])
        self.fake("nvidia-smi", "echo 'GPU 0: A card'")
        self.assertRegex(self.run_recipe("setup.sh").stderr, "has a GPU.*\nnccl was not found")
        self.assertEqual(len(self.calls("cmake -S")), 1)

    def test_fails_when_the_build_fails(self):
        self.configured()
        self.fake("cmake", "exit 1")
        self.run_recipe("setup.sh", status=1)

    def test_help_and_wrong_usage_do_nothing(self):
        for script in ("setup.sh", "quickstart.sh", "../tests/run.sh", "../.ci/run"):
            self.assertTrue(self.run_recipe(script, "--help").stdout.startswith("Usage: "))
        self.assertIn("--fast", self.run_recipe("setup.sh", "--fast", status=2).stderr)
        self.assertEqual(lines_of(self.log), [])


if __name__ == "__main__":
    unittest.main()
