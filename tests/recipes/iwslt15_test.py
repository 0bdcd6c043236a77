"""The IWSLT'15 recipe on a tiny made-up corpus, served on loopback."""

import gzip
import hashlib
import io
import json
import lzma
import tarfile
import threading
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import RECIPES, RecipeTest, contents, lines_of

GET_DATA = "iwslt15/get-data.sh"
RUN = "iwslt15/run.sh"
MIRROR = "/mirror.tar.gz"
TINY = ("--device=cpu", "--threads=1", "--num_units=16", "--batch_size=8", "--num_train_steps=12")


def tiny_corpus():
    files = {}
    for language in ("vi", "en"):
        lines = (RECIPES / f"sample/train.{language}").read_bytes().splitlines(keepends=True)
        files[f"train.{language}"] = b"".join(lines[:40])
        files[f"tst2012.{language}"] = b"".join(lines[40:45])
        files[f"tst2013.{language}"] = b"".join(lines[45:52])
        files[f"vocab.{language}"] = (RECIPES / f"sample/vocab.{language}").read_bytes()
    return files


CORPUS = tiny_corpus()


def archive(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(f"iwslt15.en-vi/{name}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text))
    return packed.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = self.server.pages.get(self.path)
        if body is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:10] if self.path in self.server.cut_short else body)

    def log_message(self, *_):
        pass


class CorpusTest(RecipeTest):
    """Both addresses point at the server, so no test can reach the real ones."""

    def setUp(self):
        super().setUp()
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.pages = {f"/site/{name}": text for name, text in CORPUS.items()}
        self.server.requests, self.server.cut_short = [], []
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        self.addCleanup(self.server.server_close)
        self.addCleanup(self.server.shutdown)

        sums = [f"{hashlib.sha256(text).hexdigest()}  {name}\n" for name, text in CORPUS.items()]
        (self.folder / "sums").write_text("".join(sums))
        address = f"http://127.0.0.1:{self.server.server_port}"
        self.environment.update(
            BATON_IWSLT15_URL=f"{address}/site",
            BATON_IWSLT15_MIRROR=address + MIRROR,
            BATON_IWSLT15_SUMS=str(self.folder / "sums"),
            no_proxy="*",
        )
        self.data = self.folder / "data"

    def given(self, files):
        folder = self.folder / "my corpus"
        folder.mkdir()
        for name, text in files.items():
            if text is not None:
                (folder / name).write_bytes(text)
        return folder


class DownloadTest(CorpusTest):
    def test_the_shipped_checksums_cover_every_file(self):
        lines = lines_of(RECIPES / "iwslt15/SHA256SUMS")
        self.assertCountEqual([line[66:] for line in lines], CORPUS)

    def test_downloads_once(self):
        for _ in range(2):
            self.run_recipe(GET_DATA, "data")
            self.assertEqual(contents(self.data), CORPUS)
            self.assertCountEqual(self.server.requests, self.server.pages)

    def test_the_mirror_makes_up_for_corrupt_absent_and_partial_files(self):
        self.server.pages["/site/train.vi"] += b"!"
        del self.server.pages["/site/vocab.en"]
        self.server.cut_short.append("/site/tst2013.en")
        self.server.pages[MIRROR] = archive(CORPUS)
        self.assertRegex(self.run_recipe(GET_DATA, "data").stderr, "train.vi .*wrong checksum")
        self.assertEqual(contents(self.data), CORPUS)
        self.assertEqual(self.server.requests.count(MIRROR), 1)

    def test_the_mirror_alone_is_enough(self):
        self.server.pages = {MIRROR: archive(CORPUS)}
        self.run_recipe(GET_DATA, "data")
        self.assertEqual(contents(self.data), CORPUS)

    def test_leaves_no_bad_file_when_the_mirror_fails_too(self):
        self.server.pages["/site/train.vi"] += b"!"
        self.server.cut_short.append("/site/vocab.en")
        good = {name: CORPUS[name] for name in CORPUS.keys() - {"train.vi", "vocab.en"}}
        for mirror in (None, b"not an archive", archive({"train.vi": b"wrong\n"})):
            self.server.pages[MIRROR] = mirror
            result = self.run_recipe(GET_DATA, "data", status=1)
            self.assertIn("could not get train.vi vocab.en", result.stderr)
            self.assertEqual(contents(self.data), good)

    def test_keeps_a_file_that_it_replaces(self):
        self.data.mkdir()
        (self.data / "train.en").write_bytes(b"mine\n")
        self.run_recipe(GET_DATA, "data")
        self.assertEqual(contents(self.data), {**CORPUS, "train.en.rejected": b"mine\n"})


class FolderTest(CorpusTest):
    def test_unpacks_and_leaves_the_folder_alone(self):
        packed = {
            "train.en": None,
            "train.vi": None,
            "train.en.xz": lzma.compress(CORPUS["train.en"]),
            "train.vi.gz": gzip.compress(CORPUS["train.vi"]),
        }
        given = self.given({**CORPUS, **packed})
        before = contents(given)
        self.assertNotIn("Notice", self.run_recipe(GET_DATA, "--from", given, "data").stderr)
        self.assertEqual(contents(self.data), CORPUS)
        self.assertEqual(contents(given), before)
        self.assertEqual(self.server.requests, [])

    def test_goes_on_with_another_training_set(self):
        files = {**CORPUS, "train.en": b"a\n", "train.vi": b"b\n"}
        result = self.run_recipe(GET_DATA, f"--from={self.given(files)}", "data")
        self.assertRegex(result.stderr, "Notice: .* train.en train.vi do not have the official")
        self.assertEqual(contents(self.data), files)

    def test_names_a_missing_file(self):
        given = self.given({**CORPUS, "tst2013.vi": None})
        result = self.run_recipe(GET_DATA, "--from", given, "data", status=1)
        self.assertIn("tst2013.vi is missing", result.stderr)
        self.assertEqual(contents(self.data), {})

    def test_refuses_a_truncated_archive(self):
        cut = lzma.compress(CORPUS["train.en"])[:-20]
        given = self.given({**CORPUS, "train.en": None, "train.en.xz": cut})
        result = self.run_recipe(GET_DATA, "--from", given, "data", status=1)
        self.assertIn("could not read train.en", result.stderr)
        self.assertEqual(contents(self.data), {})

    def test_refuses_to_write_into_the_given_folder(self):
        given = self.given(CORPUS)
        self.run_recipe(GET_DATA, "--from", given, given.name, status=2)
        self.run_recipe(RUN, "--data", given, "--out_dir", given.name, status=2)
        self.assertEqual(contents(given), CORPUS)


class WholeRecipeTest(CorpusTest):
    def check(self, output, model, src, tgt):
        self.assertIn(f"tst2013, {src} to {tgt}", output)
        reference_words = len(CORPUS[f"tst2013.{tgt}"].split())
        self.assertRegex(output, rf"BLEU\|.*tok:none.* ref_len = {reference_words}\)")
        self.assertEqual(len(lines_of(model / f"output_tst2013.{tgt}")), 7)
        self.assertEqual(json.loads((model / "summary.json").read_text())["step"], 12)
        settings = json.loads((model / "baton.json").read_text())
        self.assertEqual((settings["src"], settings["tgt"], settings["num_units"]), (src, tgt, 16))
        return settings

    def test_downloads_trains_decodes_and_scores_and_can_be_repeated(self):
        output = self.run_recipe(RUN, *TINY).stdout
        settings = self.check(output, self.folder / "runs/iwslt15/vi-en-iwslt15", "vi", "en")
        self.assertEqual((settings["attention"], settings["beam_width"]), ("scaled_luong", 10))
        self.assertEqual(
            self.run_recipe(RUN, *TINY).stdout.split("IWSLT")[1], output.split("IWSLT")[1]
        )

    def test_the_other_direction_and_preset_from_a_folder(self):
        given = self.given(CORPUS)
        options = ("--direction", "en-vi", "--preset=tutorial", "--out-dir", "model")
        output = self.run_recipe(RUN, *options, "--data", given.name, *TINY).stdout
        self.assertEqual(self.check(output, self.folder / "model", "en", "vi")["attention"], "")
        self.assertRegex(output, r"(?s)preset tutorial, seed \d+.*other seeds span")
        self.assertEqual(contents(given), CORPUS)
        self.assertEqual(self.server.requests, [])

    def test_the_best_model_translates_ordinary_text(self):
        given = self.given(CORPUS)
        tiny = (*TINY, "--batch_tokens=256", "--sentencepiece_vocab_size=500")
        output = self.run_recipe(RUN, "--preset=best", "--data", given, *tiny).stdout
        model = self.folder / "runs/iwslt15/vi-en-best"
        settings = self.check(output, model, "vi", "en")
        self.assertTrue(settings["moses_corpus"] and settings["tie_embeddings"])
        self.assertTrue((model / "best_bleu/source.spm").exists())
        first = json.loads((model / "first-stage/baton.json").read_text())
        self.assertEqual(first.get("consistency_weight", 0), 0)
        self.assertEqual(settings["consistency_weight"], 2)
        self.assertEqual((settings["num_encoder_layers"], settings["learning_rate"]), (6, 0.001))
        self.assertRegex(output, r"preset best, seed 1\b")
        self.assertRegex(output, r"BLEU\|.*tok:13a.*detok:en")

        (model / "output_tst2013.en").unlink()
        tuning = self.run_recipe(RUN, "--preset=best", "--test=tst2012", "--data", given, *tiny)
        self.assertNotIn("tst2013", tuning.stdout)
        self.assertEqual(len(lines_of(model / "output_tst2012.en")), 5)
        self.assertFalse((model / "output_tst2013.en").exists())

    def test_a_best_model_of_one_stage_resumes_as_it_was(self):
        earlier = self.folder / "best.json"
        earlier.write_text('{"attention": "luong", "sentencepiece_vocab_size": 500}')
        given = ("--data", self.given(CORPUS), *TINY)
        self.run_recipe(RUN, "--settings", earlier, *given)
        self.run_recipe(RUN, "--preset=best", *given)
        model = self.folder / "runs/iwslt15/vi-en-best"
        self.assertEqual(json.loads((model / "baton.json").read_text())["attention"], "luong")
        self.assertFalse((model / "first-stage").exists())

    def test_a_first_stage_of_another_shape_resumes_as_it_was(self):
        given = ("--data", self.given(CORPUS), *TINY)
        given += ("--batch_tokens=256", "--sentencepiece_vocab_size=500")
        model = self.folder / "runs/iwslt15/vi-en-best"
        narrow = ("--settings", RECIPES / "iwslt15/best.json", "--out_dir", model / "first-stage")
        self.run_recipe(RUN, *narrow, *given)
        self.run_recipe(RUN, "--preset=best", *given)
        settings = json.loads((model / "baton.json").read_text())
        self.assertEqual((settings["num_encoder_layers"], settings["consistency_weight"]), (4, 2))

    def test_the_best_model_the_other_way_in_the_home_folder(self):
        self.environment["HOME"] = str(self.folder / "home")
        tiny = (*TINY, "--batch_tokens=256", "--sentencepiece_vocab_size=500")
        options = ("--preset=best", "--direction=en-vi", "--out_dir=~/model")
        output = self.run_recipe(RUN, *options, "--data", self.given(CORPUS), *tiny).stdout
        settings = self.check(output, self.folder / "home/model", "en", "vi")
        self.assertEqual(settings["length_penalty_weight"], 1.0)
        self.assertEqual(settings["num_encoder_layers"], 4)

    def test_gnmt_on_two_ranks(self):
        tiny = (*TINY, "--batch_tokens=256", "--ranks=2", "--strategy=pipeline")
        options = ("--direction=en-vi", "--data", self.given(CORPUS))
        output = self.run_recipe("gnmt/run.sh", *options, *tiny).stdout
        model = self.folder / "runs/iwslt15/en-vi-gnmt"
        self.assertEqual(self.check(output, model, "en", "vi")["encoder_type"], "gnmt")
        self.assertEqual(json.loads((model / "plan.json").read_text())["ranks"], 2)

    def test_wrong_options_are_refused_before_the_download(self):
        wrong = ("--direction=de-en", "--preset=gnmt", "--data", "--data=", "--src=en")
        for option in (*wrong, "--test=train", "--settings=absent.json"):
            self.assertIn(option.split("=")[0], self.run_recipe(RUN, option, status=2).stderr)
        self.assertEqual(self.server.requests, [])

    def test_a_flag_that_baton_refuses_stops_the_recipe(self):
        result = self.run_recipe(RUN, *TINY, "--num_unit=8", status=2)
        self.assertIn("--num_unit", result.stderr)
        self.assertNotIn("BLEU", result.stdout)


if __name__ == "__main__":
    unittest.main()
