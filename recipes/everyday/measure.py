#!/usr/bin/env python3
"""Measures a model on text as people type it.

It translates a test set as it is, in capitals, in lower case and without diacritics, and gives the
lower-cased sacreBLEU of each. It also counts how often a six-digit number, or a code such as
VN123-B4, comes through unchanged, and for Vietnamese how many of the names in names.tsv do. Flags
after -- go to `baton translate`.
"""

import argparse
import html
import json
import random
import re
import string
import subprocess
import sys
import tempfile
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from recipes import benchmark
from recipes.benchmark import Failure, Record

# Model-written sentences with a place for a number or a code.
TEMPLATES = {
    "vi": [
        "Mã của bạn là {}.",
        "Đơn hàng {} sẽ đến vào ngày mai.",
        "Tôi đã nhập {} nhưng không có gì xảy ra.",
        "Bạn có thể kiểm tra số {} giúp tôi không?",
        "Họ nói rằng {} là số của chúng tôi.",
    ],
    "en": [
        "Your code is {}.",
        "Order {} will arrive tomorrow.",
        "I typed {} but nothing happened.",
        "Could you check number {} for me?",
        "They said that {} is our number.",
    ],
}

# Model-written too: a Vietnamese sentence, its translation, and the names in that.
NAMES = Path(__file__).with_name("names.tsv")


def without_diacritics(line: str) -> str:
    letters = unicodedata.normalize("NFD", line).replace("đ", "d").replace("Đ", "D")
    return unicodedata.normalize("NFC", re.sub("(?<=[A-Za-z])[\u0300-\u036f]+", "", letters))


def make_number(generator: random.Random) -> str:
    return str(generator.randrange(100_000, 1_000_000))


def make_code(generator: random.Random) -> str:
    first, second, third = generator.choices(string.ascii_uppercase, k=3)
    return f"{first}{second}{generator.randrange(100, 1000)}-{third}{generator.randrange(10)}"


FORMS: dict[str, Callable[[str], str]] = {
    "clean": str,
    "capitals": str.upper,
    "lower case": str.lower,
    "no diacritics": without_diacritics,
}
COPIES = {"six-digit numbers": make_number, "codes": make_code}


def is_copied(item: str, translation: str) -> bool:
    """A number may have gained a separator of thousands, but nothing else may have changed."""
    pattern = f"{item[:3]}[,.]?{item[3:]}" if item.isdigit() else re.escape(item)
    return re.search(rf"(?<![\w-]){pattern}(?![\w-]|[,.]\d)", translation) is not None


def has_name(name: str, translation: str) -> bool:
    """Its diacritics and spaces may differ: Ha Noi counts for Hanoi."""
    letters = " ?".join(map(re.escape, name.replace(" ", "")))
    found = re.finditer(rf"\b{letters}\b", without_diacritics(translation), re.IGNORECASE)
    return any(match[0][0].isupper() for match in found)


def split_lines(text: str) -> list[str]:
    # str.splitlines would also split at separators that Baton keeps inside a line.
    return text.removesuffix("\n").split("\n")


def read_lines(path: Path) -> list[str]:
    try:
        return split_lines(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise Failure(f"{path} is not plain text in UTF-8") from error


def pipe(command: Sequence[str], lines: Sequence[str]) -> list[str]:
    with tempfile.TemporaryFile() as text:
        text.write("".join(f"{line}\n" for line in lines).encode())
        text.seek(0)
        result = subprocess.run(command, stdin=text, stdout=subprocess.PIPE, check=False)
    if result.returncode != 0:
        raise Failure(f"a baton command ended with status {result.returncode}")
    return split_lines(result.stdout.decode())


def find_templates(file: Path | None, language: str) -> list[str]:
    if file is None and language not in TEMPLATES:
        raise Failure(
            f"give --templates, with sentences in {language} that have a place for a code"
        )
    templates = [line for line in read_lines(file) if line.strip()] if file else TEMPLATES[language]
    if not templates or not all("{}" in line for line in templates):
        raise Failure(f"each line of {file} must have a {{}}")
    return templates


def measure_names(translate: Sequence[str]) -> Record:
    rows = [line.split("\t") for line in read_lines(NAMES)]
    translations = pipe(translate, [row[0] for row in rows])
    kept = [
        has_name(name.strip(), translation)
        for row, translation in zip(rows, translations, strict=True)
        for name in row[2].split(";")
    ]
    return {"kept": sum(kept), "all": len(kept)}


def collect(args: argparse.Namespace) -> Record:
    settings = json.loads((args.model / "baton.json").read_text(encoding="utf-8"))
    language = args.src or settings["src"]
    templates = find_templates(args.templates, language)
    sources = read_lines(args.source)
    if args.detokenize:
        sources = [html.unescape(line) for line in sources]
    baton = benchmark.Baton(args)
    translate = [*baton.command, "translate", f"--model={args.model}", *baton.user_flags]
    score = [*baton.command, "score", "--json", "--metrics=bleu", "--lowercase"]
    score += [f"--ref={args.ref}", f"--detokenize={args.detokenize}"]

    report: Record = {"bleu": {}, "copied": {}, "sentences": len(sources), "trials": args.trials}
    for name, form in FORMS.items():
        scores = json.loads("".join(pipe(score, pipe(translate, list(map(form, sources))))))
        report["bleu"][name] = scores["bleu"]
        report["signature"] = scores["signatures"]["bleu"]
    generator = random.Random(1)
    for name, make in COPIES.items():
        items = [make(generator) for _ in range(args.trials)]
        lines = [templates[i % len(templates)].replace("{}", item) for i, item in enumerate(items)]
        report["copied"][name] = sum(map(is_copied, items, pipe(translate, lines))) / args.trials
    if language == "vi":
        report["names"] = measure_names(translate)
    return report


def describe(report: Record) -> str:
    clean = report["bleu"]["clean"]
    scores = [
        [name, f"{bleu:.1f}", f"{bleu - clean:+.1f}"] for name, bleu in report["bleu"].items()
    ]
    copies = [[name, f"{share:.1%}"] for name, share in report["copied"].items()]
    names = report.get("names")
    return "\n\n".join(
        [
            benchmark.table([[f"{report['sentences']} sources", "BLEU", "Change"], *scores], 1),
            benchmark.table([[f"{report['trials']} of each", "Copied"], *copies], 1),
            *([f"{names['kept']} of {names['all']} names came through"] if names else []),
            f"BLEU|{report['signature']}",
        ]
    )


def main() -> None:
    parser = benchmark.make_parser(__doc__, "translate")
    parser.add_argument("--model", type=Path, required=True, help="a model folder")
    parser.add_argument("--source", type=Path, required=True, help="the text to translate")
    parser.add_argument("--ref", type=Path, required=True, help="its reference translation")
    parser.add_argument(
        "--detokenize",
        metavar="LANGUAGE",
        default="",
        help="both files are Moses-tokenised, as IWSLT'15 is; this is the reference's language",
    )
    parser.add_argument("--src", help="the language of the source (default: the model's)")
    parser.add_argument(
        "--templates",
        metavar="FILE",
        type=Path,
        help="sentences with {} in place of a number or a code (default: five, for vi and en)",
    )
    parser.add_argument(
        "--trials", type=benchmark.positive, default=500, help="numbers, and codes (default: 500)"
    )
    benchmark.main(parser, collect, describe)


if __name__ == "__main__":
    main()
