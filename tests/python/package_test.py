"""The Python package, as -DBATON_PYTHON=ON lays it out beside the program that BATON names."""

import ast
import json
import math
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import unittest
import urllib.parse
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

PROGRAM = Path(os.environ["BATON"]).resolve()
sys.path.insert(0, str(PROGRAM.parent / "python"))

import baton  # noqa: E402

STORED = Path(__file__).resolve().parents[1] / "src/store/version1"
MODEL = STORED.parent / "version1_subwords/model"
SOURCES, TARGETS = ((STORED / f"pairs.{x}").read_text("utf-8").splitlines() for x in ("vi", "en"))
CPU: dict[str, Any] = {"device": "cpu", "threads": 1}
CPU_FLAGS = ["--device=cpu", "--threads=1"]


def run(*arguments: object, lines: list[str] | None = None) -> str:
    return subprocess.run(
        [PROGRAM, *map(str, arguments)],
        input="".join(line + "\n" for line in lines or []),
        capture_output=True,
        encoding="utf-8",
        check=True,
    ).stdout


class PackageTest(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory(prefix="baton python ")
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        os.environ["XDG_CACHE_HOME"] = str(self.folder / "cache")
        os.environ.pop("BATON_API_KEY", None)
        # A test runner that was started in the background has SIGINT ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)

    def train(self, **more: Any) -> baton.Training:
        flags: dict[str, Any] = {
            "src": "vi",
            "tgt": "en",
            "vocab_prefix": STORED / "vocab",
            "train_prefix": STORED / "pairs",
            "dev_prefix": STORED / "pairs",
            "num_units": 8,
            "batch_size": 4,
            "steps_per_stats": 1,
            "tgt_max_len_infer": 3,
            "random_seed": 1,
            "metrics": ["bleu", "chrf"],
        }
        return baton.train(self.folder / "model", **(CPU | flags | more))

    def expect_interrupted(self, work: Callable[[], object]) -> None:
        """`work` would take minutes. Another thread sends SIGINT as soon as it gets the GIL."""
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(3600)  # So the GIL changes hands only where it is released.
        ready = threading.Event()
        other = threading.Thread(
            target=lambda: ready.wait() and os.kill(os.getpid(), signal.SIGINT)
        )
        other.start()
        with self.assertRaises(KeyboardInterrupt):
            ready.set()
            work()
        other.join()

    def test_python_the_server_and_the_command_line_give_the_same_text(self) -> None:
        lines = [*SOURCES, "", "một hai. Ba https://example.org/a?b=1 {name}"]
        flags = ["--model", MODEL, *CPU_FLAGS, "--beam_width=3"]
        wanted = run("translate", *flags, lines=lines).splitlines()
        self.assertEqual(wanted[: len(TARGETS)], TARGETS)
        translator = baton.Translator(MODEL, **CPU, beam_width=3)
        self.assertEqual(translator.translate(lines), wanted)
        self.assertEqual(translator.translate(line + "\r\n" for line in lines), wanted)
        self.assertEqual(translator.translate([]), [])
        with ThreadPoolExecutor(4) as pool:
            self.assertEqual(list(pool.map(translator.translate, lines)), wanted)

        with subprocess.Popen(
            [PROGRAM, "serve", "--port=0", *flags], stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                form = urllib.parse.urlencode({"q": lines}, doseq=True).encode()
                direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                with direct.open(server.stdout.readline().strip() + "translate", form) as reply:
                    self.assertEqual(json.load(reply)["translatedText"], wanted)
            finally:
                server.terminate()

    def test_gives_nbest_lists_scores_and_alignments(self) -> None:
        translator = baton.Translator(MODEL, **CPU)
        self.assertEqual(
            (translator.info.source_language, translator.info.has_attention), ("vi", True)
        )
        (result,) = translator.nbest(SOURCES[:1], 3, alignments=True, beam_width=4)
        flags = ["--beam_width=4", "--num_translations_per_input=3", "--output_format=json"]
        wanted = json.loads(
            run("translate", "--model", MODEL, *CPU_FLAGS, *flags, lines=SOURCES[:1])
        )
        for got, expected in zip(result.translations, wanted["translations"], strict=True):
            self.assertEqual(got.text, expected["text"])
            self.assertAlmostEqual(got.log_prob, expected["log_prob"], places=4)
            self.assertEqual(len(got.attention), len(got.tokens))
            for place, weights in zip(got.alignment, got.attention, strict=True):
                self.assertEqual(len(weights), len(result.source_tokens))
                self.assertEqual(weights[place], max(weights))
        (scored,) = translator.score(SOURCES[:1], TARGETS[:1])
        self.assertAlmostEqual(
            scored.translations[0].log_prob, result.translations[0].log_prob, places=4
        )
        self.assertEqual(pickle.loads(pickle.dumps(result)), result)

    def test_a_call_steers_the_search_and_logs_its_warnings(self) -> None:
        translator = baton.Translator(MODEL, **CPU)
        self.assertRegex(translator.translate("một hai", prefixes=["three"]), "^three")
        self.assertIn("three", translator.translate("một hai", glossary={"hai": "three"}))
        with self.assertLogs("baton", "WARNING"):
            (result,) = translator.nbest(["một hai ba"], tgt_max_len_infer=1)
        self.assertTrue(result.translations[0].cut)
        self.assertEqual(translator.translate(SOURCES), TARGETS)

    def test_raises_ordinary_exceptions(self) -> None:
        translator = baton.Translator(MODEL, **CPU)
        for error, part, call in [
            (FileNotFoundError, "absent", lambda: baton.Translator(self.folder / "absent")),
            (OSError, "baton python", lambda: baton.Translator(self.folder)),
            (ValueError, "--beam_width", lambda: baton.Translator(MODEL, beam_wdith=2)),
            (ValueError, "beam", lambda: translator.translate(["a"], beam_width=10_000)),
            (TypeError, "beam_width", lambda: translator.translate(["a"], beam_width="x")),
            (TypeError, "unknown option", lambda: translator.translate(["a"], beam=2)),
            (TypeError, r"lines\[1\]", lambda: translator.translate(["a", math.nan])),
            (TypeError, "one string", lambda: baton.score("a b", ["a b"])),
            (ValueError, "2 hypotheses with 1", lambda: baton.score(["a", "b"], ["a"])),
            (ValueError, "references", lambda: baton.score(["a"])),
            (ValueError, "UTF-8", lambda: baton.score(["\udce9"], ["a"])),
            (ValueError, "--preset", lambda: baton.plan(preset="none such")),
            (OSError, "absent", lambda: self.train(train_prefix=self.folder / "absent")),
        ]:
            with self.subTest(part), self.assertRaisesRegex(error, part):
                call()
        for bad in ("a\nb", "a\0", "\udce9"):
            with self.assertRaises(baton.BadLine) as caught:
                translator.translate(["một", bad])
            self.assertEqual(pickle.loads(pickle.dumps(caught.exception)).index, 1)
        self.assertEqual(translator.translate(SOURCES), TARGETS)

    def test_releases_the_gil_and_honours_ctrl_c(self) -> None:
        translator = baton.Translator(MODEL, **CPU)
        lines = SOURCES * 2500
        self.expect_interrupted(lambda: translator.translate(lines, beam_width=8, min_length=50))
        self.assertEqual(translator.translate(SOURCES), TARGETS)
        self.expect_interrupted(lambda: baton.score(lines, lines, confidence=True, resamples=10**6))

    def test_scores_as_the_command_line_does(self) -> None:
        output = TARGETS[1:] + TARGETS[:1]
        flags = ["--json", "--metrics=bleu,ter", "--sentence_level", "--ref", STORED / "pairs.en"]
        with (STORED / "pairs.en").open(encoding="utf-8") as references:
            got = baton.score(output, references, metrics=["bleu", "ter"], sentence_level=True)
        self.assertEqual(got, json.loads(run("score", *flags, lines=output)))
        self.assertGreater(got["ter"], 0)
        both = baton.score(output, TARGETS, output, baseline=TARGETS, resamples=10)
        self.assertEqual((both["chrf"], both["details"]["chrf"]["baseline"]["p_value"]), (100, 1))

    def test_plans(self) -> None:
        flags = ["--preset=tutorial", "--cluster=2xa100-nvlink", "--json"]
        got = baton.plan(preset="tutorial", cluster="2xa100-nvlink")
        self.assertEqual(got["chosen"], json.loads(run("plan", *flags))["chosen"])

    def test_trains_with_progress_and_carries_on_after_any_stop(self) -> None:
        seen: list[baton.Progress] = []
        first = self.train(num_train_steps=4, progress=seen.append)
        self.assertEqual((first.finished, first.step), (True, 4))
        self.assertEqual(
            first.summary, json.loads((self.folder / "model/summary.json").read_text())
        )
        logged = (self.folder / "model/metrics.jsonl").read_text().splitlines()
        steps = [one for one in seen if one.kind == "metrics"]
        self.assertEqual([one.values for one in steps], list(map(json.loads, logged)))
        self.assertEqual(
            [(one.step, one.last_step) for one in steps], [(i + 1, 4) for i in range(4)]
        )
        self.assertIn("dev_chrf", seen[-1].values)

        def press_ctrl_c(_progress: baton.Progress) -> None:
            os.kill(os.getpid(), signal.SIGINT)

        endless = {"num_train_steps": 10**8}
        stopped = self.train(**endless, progress=lambda progress: progress.step < 6)
        self.assertFalse(stopped.finished)
        self.assertGreaterEqual(stopped.step, 6)
        with self.assertRaises(ZeroDivisionError):
            self.train(**endless, progress=lambda _progress: 1 / 0)
        with self.assertRaises(KeyboardInterrupt):
            self.train(**endless, progress=press_ctrl_c)
        self.assertGreater(
            self.train(**endless, progress=lambda _progress: False).step, stopped.step
        )
        self.assertEqual(len(baton.Translator(self.folder / "model", **CPU).translate(SOURCES)), 40)

    def test_runs_as_the_program_and_has_true_types(self) -> None:
        version = subprocess.check_output(
            [sys.executable, "-B", "-m", "baton", "--version"], cwd=sys.path[0], text=True
        )
        self.assertEqual(version, f"baton {baton.__version__}\n")
        package = Path(baton.__file__).parent
        self.assertTrue((package / "py.typed").is_file())

        def declared(node: Any) -> set[str]:
            members = (x for x in node.body if not isinstance(x, ast.ImportFrom))
            return {getattr(x, "name", None) or x.target.id for x in members} - {"__init__"}

        stub = ast.parse((package / "_core.pyi").read_text())
        classes = [x for x in stub.body if isinstance(x, ast.ClassDef)]
        for node, real in [
            (stub, baton._core),
            *((x, getattr(baton._core, x.name)) for x in classes),
        ]:
            self.assertEqual(declared(node), {x for x in dir(real) if not x.startswith("_")})


if __name__ == "__main__":
    unittest.main()
