#!/usr/bin/env python3
"""Measures how a model of ordinary text copes with paragraphs, protected spans and a glossary.

The test set is translated a sentence to a line, and again with several on a line, each with and
without sentence splitting. All four are scored by BLEU on the joined lines. Then addresses, slots,
tags and emoji are put into its sentences, and words of its references are required as terms.

Flags after -- go to `baton translate`, as in `-- --beam_width=5 --device=cpu`.
"""

import argparse
import html
import json
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from recipes import benchmark
from recipes.benchmark import Failure, Record

SPANS = {
    "web addresses": ["https://example.org/ve?id=42", "www.example.com/a_(b)"],
    "mail addresses": ["an.nguyen@example.vn"],
    "format slots": ["{name}", "%1$s", "{{ count }}"],
    "emoji": ["🎉", "👍🏽", "🇻🇳"],
}
TAGS = [("<b>", "</b>"), ('<a href="https://example.org/">', "</a>")]


def read_lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")


def detokenized(line: str) -> str:
    line = re.sub(r'" (.*?) "', r'"\1"', html.unescape(line))
    return re.sub(r" (?=[.,!?;:%)]|'\w)|(?<=[($]) ", "", line)


def joined(lines: list[str], count: int) -> list[str]:
    return [" ".join(lines[start : start + count]) for start in range(0, len(lines), count)]


class Runner:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.baton = benchmark.Baton(args)
        self.model = str(args.model)
        self.folder = folder

    def write(self, name: str, lines: list[str]) -> str:
        path = self.folder / name
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return str(path)

    def translate(self, lines: list[str], *flags: str) -> list[str]:
        output = self.folder / "output"
        files = ["--input", self.write("input", lines), "--output", str(output)]
        command = [*self.baton.command, "translate", "--quiet", "--model", self.model, *files]
        benchmark.run([*command, *flags, *self.baton.user_flags])
        return read_lines(output)

    def bleu(self, hypotheses: list[str], references: list[str]) -> float:
        command = [*self.baton.command, "score", "--metrics=bleu", "--json"]
        with Path(self.write("hypotheses", hypotheses)).open("rb") as lines:
            result = subprocess.run(
                [*command, "--ref", self.write("references", references)],
                stdin=lines,
                stdout=subprocess.PIPE,
                check=False,
            )
        if result.returncode != 0:
            raise Failure(f"`baton score` ended with status {result.returncode}")
        return float(json.loads(result.stdout)["bleu"])


def paragraph_scores(
    runner: Runner, sources: list[str], references: list[str], count: int
) -> Record:
    scores = {}
    for name, flag in (("split", "--split_sentences"), ("whole", "--split_sentences=false")):
        apart = joined(runner.translate(sources, flag), count)
        together = runner.translate(joined(sources, count), flag)
        scores[f"apart_{name}"] = runner.bleu(apart, joined(references, count))
        scores[f"together_{name}"] = runner.bleu(together, joined(references, count))
    return scores


def span_survival(runner: Runner, sources: list[str], generator: random.Random) -> Record:
    """A span survives if the output has it exactly as often as the input."""
    kinds = [*SPANS, "tags"]
    cases = []
    for index, source in enumerate(sources):
        words = source.split()
        kind = kinds[index % len(kinds)]
        at = generator.randrange(len(words))
        if kind == "tags":
            spans = list(generator.choice(TAGS))
            words[at] = words[at].join(spans)
        else:
            spans = [generator.choice(SPANS[kind])]
            words.insert(at, spans[0])
        cases.append((kind, spans, " ".join(words)))
    outputs = runner.translate([line for _, _, line in cases])
    kept = Counter(
        kind
        for (kind, spans, line), output in zip(cases, outputs, strict=True)
        if all(output.count(span) == line.count(span) for span in spans)
    )
    tried = Counter(kind for kind, _, _ in cases)
    return {kind: {"kept": kept[kind], "of": tried[kind]} for kind in tried}


def term_survival(runner: Runner, sources: list[str], references: list[str]) -> Record:
    """Each sentence, as a term of its own, requires the longest word of its reference."""
    terms = {}
    for source, reference in zip(sources, references, strict=True):
        if words := re.findall(r"\w+", reference):
            terms[" ".join(re.sub(r"\W", " ", source).lower().split())] = max(words, key=len)
    terms.pop("", None)
    glossary = runner.write("glossary.tsv", [f"{key}\t{term}" for key, term in terms.items()])
    outputs = runner.translate(list(terms), "--glossary", glossary)
    kept = sum(term in output for term, output in zip(terms.values(), outputs, strict=True))
    return {"kept": kept, "of": len(terms)}


def collect(args: argparse.Namespace) -> Record:
    sources, references = read_lines(args.source), read_lines(args.reference)
    if len(sources) != len(references):
        raise Failure(
            f"{args.source} has {len(sources)} lines, and its reference {len(references)}"
        )
    pairs = [pair for pair in zip(sources, references, strict=True) if pair[0].strip()]
    if args.tokenized:
        pairs = [(detokenized(source), detokenized(reference)) for source, reference in pairs]
    if not pairs:
        raise Failure(f"{args.source} has no text")
    sources, references = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    with tempfile.TemporaryDirectory() as folder:
        runner = Runner(args, Path(folder))
        return {
            "lines": len(sources),
            "sentences": args.sentences,
            "bleu": paragraph_scores(runner, sources, references, args.sentences),
            "survival": {
                **span_survival(runner, sources, random.Random(1)),
                "glossary terms": term_survival(runner, sources, references),
            },
        }


def describe(report: Record) -> str:
    bleu = report["bleu"]
    scores = [["BLEU", "Split", "Not split"]] + [
        [name, f"{bleu[f'{key}_split']:.2f}", f"{bleu[f'{key}_whole']:.2f}"]
        for name, key in (
            ("1 on a line", "apart"),
            (f"{report['sentences']} on a line", "together"),
        )
    ]
    survival = [["Kind", "Came through", "Of"]] + [
        [kind, str(count["kept"]), str(count["of"])] for kind, count in report["survival"].items()
    ]
    return f"{benchmark.table(scores, 1)}\n\n{benchmark.table(survival, 1)}"


def main() -> None:
    parser = benchmark.make_parser(__doc__)
    parser.add_argument("--model", type=Path, required=True, help="a model folder")
    parser.add_argument("--source", type=Path, required=True, help="a sentence on each line")
    parser.add_argument("--reference", type=Path, required=True, help="their translations")
    parser.add_argument("--sentences", type=benchmark.positive, default=5, help="default: 5")
    parser.add_argument(
        "--tokenized", action="store_true", help="Moses has tokenised the two files: undo that"
    )
    benchmark.main(parser, collect, describe)


if __name__ == "__main__":
    main()
