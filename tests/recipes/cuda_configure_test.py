"""The choice of GPU architectures and the check of NVIDIA's libraries, with fake tools."""

import subprocess
import unittest

from support import ROOT, RecipeTest

CUDA_12_6 = "50 52 53 60 61 62 70 72 75 80 86 87 89 90"
CUDA_13 = "75 80 86 87 88 89 90 100 103 110 120 121"


class CudaConfigureTest(RecipeTest):
    def evaluate(self, commands: str) -> tuple[str, str]:
        """Returns the variable `out` after the commands, and the warnings on one line."""
        script = self.folder / "script.cmake"
        script.write_text(
            "cmake_minimum_required(VERSION 3.22)\n"
            f'include("{ROOT}/cmake/CudaArchitectures.cmake")\n'
            f'{commands}\nmessage(STATUS "${{out}}")\n',
            encoding="utf-8",
        )
        result = subprocess.run(
            ["cmake", "-P", script],
            env={**self.environment, "PATH": f"{self.folder}/bin:{self.environment['PATH']}"},
            cwd=self.folder,
            capture_output=True,
            encoding="utf-8",
            check=False,
        )
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout.removeprefix("--").strip(), " ".join(result.stderr.split())

    def architectures(self, toolkit: str, cards: str, status: int = 0) -> tuple[str, str]:
        self.program("bin/nvcc", f"#!/bin/sh\nprintf 'sm_%s\\n' {toolkit}\n")
        self.program("bin/nvidia-smi", f"#!/bin/sh\nprintf '%s\\n' {cards}\nexit {status}\n")
        return self.evaluate(
            'baton_toolkit_architectures(known nvcc)\nbaton_present_architectures(out "${known}" X)'
        )

    def test_builds_once_for_each_kind_of_card(self) -> None:
        self.assertEqual(self.architectures(CUDA_13, "8.9 12.0 8.9"), ("89;120", ""))

    def test_leaves_out_a_card_and_names_the_toolkit_it_needs(self) -> None:
        for toolkit, card, need in (
            (CUDA_13, "6.1", "CUDA 12.5 to 12.9"),
            (CUDA_12_6, "12.0", "CUDA 12.8 or newer"),
            (CUDA_12_6, "5.2", "6.0 or more"),
        ):
            chosen, warnings = self.architectures(toolkit, f"8.9 {card}")
            self.assertEqual(chosen, "89")
            self.assertIn(f"compute capability {card} is left out", warnings)
            self.assertIn(need, warnings)

    def test_takes_the_usual_ones_when_no_card_is_left(self) -> None:
        middle = "75-real;80-real;86-real;89-real"
        self.assertEqual(self.architectures(CUDA_13, "7.0")[0], f"{middle};90;100-real;120")
        self.assertEqual(
            self.architectures(CUDA_12_6, "'NVML library version: 535.1'", status=18),
            (f"61-real;70-real;{middle};90", ""),
        )

    def test_refuses_old_libraries_by_name(self) -> None:
        def fault(cudnn: tuple[int, int], nccl: tuple[int, int]) -> str:
            for name, file, (major, minor) in (
                ("CUDNN", "cudnn_version.h", cudnn),
                ("NCCL", "nccl.h", nccl),
            ):
                (self.folder / file).write_text(
                    f"#define {name}_MAJOR {major}\n#define {name}_MINOR {minor}\n",
                    encoding="utf-8",
                )
            return self.evaluate(f'baton_library_fault(out "{self.folder}" "{self.folder}")')[0]

        self.assertEqual(fault((9, 0), (2, 18)), "")
        self.assertRegex(fault((8, 9), (2, 28)), "cuDNN 8.9 .* older than 9.0")
        self.assertRegex(fault((9, 19), (2, 9)), "NCCL 2.9 .* older than 2.18")


if __name__ == "__main__":
    unittest.main()
