#!/usr/bin/env python3
"""Writes the quick start's sample: Vietnamese-English pairs drawn from a small grammar."""

import argparse
import random
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from recipes.sample import lexicon
from recipes.sample.lexicon import Noun, Subject, Text

T = TypeVar("T")

SIZES = {"test": 200, "dev": 200, "train": 6000}
NOTHING = Text("", "")
DEFINITE = ("this", "these", "owned")


@dataclass(frozen=True)
class Phrase:
    vi: str
    en: str
    be: str


def with_article(en: str) -> str:
    return f"{'an' if en[0] in 'aeiou' else 'a'} {en}"


def agree(subject: Subject, base: str, third_person: str) -> str:
    return third_person if subject.be == "is" else base


def tidy(text: str) -> str:
    text = " ".join(text.split())
    return text[0].upper() + text[1:]


class Grammar:
    """A method that offers several frames returns one of them, in both languages."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)

    def pick(self, choices: Sequence[T]) -> T:
        # Only random() is promised to give the same numbers in every version of Python.
        return choices[int(self.random.random() * len(choices))]

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def sometimes(self, probability: float, choices: Sequence[Text]) -> Text:
        return self.pick(choices) if choices and self.chance(probability) else NOTHING

    def noun(self, groups: Sequence[str] = tuple(lexicon.NOUNS)) -> Noun:
        return self.pick(lexicon.NOUNS[self.pick(groups)])

    def subject(self, *, asked: bool = False) -> Subject:
        """People do not ask about themselves, and do not tell others what those are doing."""
        unwanted = ("I", "we") if asked else ("you",)
        person = self.pick([one for one in lexicon.SUBJECTS if one.en not in unwanted])
        if self.chance(0.25):
            relative = self.pick(lexicon.RELATIVES)
            return Subject(f"{relative.vi} của {person.vi}", f"{person.possessive} {relative.en}")
        if self.chance(0.1):
            job = self.pick(lexicon.JOBS)
            if self.chance(0.5):
                return Subject(f"những {job.vi} này", f"these {job.en}s", "are")
            return Subject(f"{job.vi} đó", f"that {job.en}")
        return person

    def owner(self, other_than: Subject | None) -> Text:
        person = self.pick([one for one in lexicon.SUBJECTS if one != other_than])
        if person.en in ("I", "you") and self.chance(0.5):
            relative = self.pick(lexicon.RELATIVES)
            return Text(f"{relative.vi} {person.vi}", f"{person.possessive} {relative.en} 's")
        return Text(person.vi, person.possessive)

    def modifier(self, noun: Noun, qualities: bool) -> Text:
        choices = [Text(lexicon.COLOURS[colour], colour) for colour in noun.colours]
        if qualities:
            choices += [Text(lexicon.ADJECTIVES[key][0], key) for key in noun.qualities]
        return self.sometimes(0.6, choices)

    def thing(
        self,
        noun: Noun,
        determiners: Sequence[str],
        subject: Subject | None = None,
        qualities: bool = True,
    ) -> Phrase:
        """Vietnamese puts adjective, demonstrative and owner after the noun, English before it."""
        modifier = self.modifier(noun, qualities)
        vi = f"{noun.classifier} {noun.vi} {modifier.vi}"
        one, many = (f"{modifier.en} {form}".strip() for form in (noun.en, noun.plural))
        pointer, this, these = self.pick([("này", "this", "these"), ("đó", "that", "those")])
        number, owner = self.pick(lexicon.NUMBERS), self.owner(subject)
        phrases = {
            "a": Phrase(f"một {vi}", with_article(one), "is"),
            "number": Phrase(f"{number.vi} {vi}", f"{number.en} {many}", "are"),
            "this": Phrase(f"{vi} {pointer}", f"{this} {one}", "is"),
            "these": Phrase(f"những {vi} {pointer}", f"{these} {many}", "are"),
            "owned": Phrase(f"{vi} của {owner.vi}", f"{owner.en} {one}", "is"),
        }
        return phrases[self.pick(determiners)]

    def action(self) -> tuple[str, str]:
        s, v = self.subject(), self.pick(lexicon.VERBS)
        noun = self.noun(v.objects)
        o = self.thing(noun, v.determiners, s)
        at = self.sometimes(0.3, [lexicon.PLACES[key] for key in v.places])
        ago = self.sometimes(0.6, lexicon.PAST_TIMES)
        soon = self.sometimes(0.6, lexicon.FUTURE_TIMES)
        act, rest = f"{v.vi.format(o.vi)} {at.vi}", f"{o.en} {at.en}"
        has, wants = agree(s, "have", "has"), agree(s, "want", "wants")
        frames = [
            (f"{ago.vi} {s.vi} đã {act} .", f"{s.en} {v.past} {rest} {ago.en} ."),
            (f"{soon.vi} {s.vi} sẽ {act} .", f"{s.en} will {v.base} {rest} {soon.en} ."),
            (f"{s.vi} đang {act} .", f"{s.en} {s.be} {v.gerund} {rest} ."),
            (f"{s.vi} vừa {act} .", f"{s.en} {has} just {v.participle} {rest} ."),
            (f"{s.vi} muốn {act} .", f"{s.en} {wants} to {v.base} {rest} ."),
        ]
        return self.pick(frames)

    def denial(self) -> tuple[str, str]:
        s, v = self.subject(), self.pick(lexicon.VERBS)
        o = self.thing(self.noun(v.objects), [d for d in v.determiners if d in DEFINITE], s)
        ago = self.sometimes(0.5, lexicon.PAST_TIMES)
        act, rest = v.vi.format(o.vi), f"{v.base} {o.en}"
        has, does = agree(s, "have", "has"), agree(s, "do", "does")
        frames = [
            (f"{ago.vi} {s.vi} đã không {act} .", f"{s.en} did not {rest} {ago.en} ."),
            (f"{s.vi} sẽ không {act} .", f"{s.en} will not {rest} ."),
            (f"{s.vi} chưa {act} .", f"{s.en} {has} not {v.participle} {o.en} yet ."),
            (f"{s.vi} không muốn {act} .", f"{s.en} {does} not want to {rest} ."),
            (f"{s.vi} không thể {act} .", f"{s.en} cannot {rest} ."),
            (f"đừng {act} .", f"do not {rest} ."),
        ]
        return self.pick(frames)

    def question(self) -> tuple[str, str]:
        s, v = self.subject(asked=True), self.pick(lexicon.VERBS)
        noun = self.noun(v.objects)
        o = self.thing(noun, [d for d in v.determiners if d in DEFINITE], s)
        act, rest = v.vi.format(o.vi), f"{s.en} {v.base} {o.en}"
        has, does = agree(s, "have", "has"), agree(s, "do", "does")
        counted = f"{noun.classifier} {noun.vi}"
        frames = [
            (f"{s.vi} đã {act} chưa ?", f"{has} {s.en} {v.participle} {o.en} yet ?"),
            (f"{s.vi} có muốn {act} không ?", f"{does} {s.en} want to {v.base} {o.en} ?"),
            (f"ai đã {act} ?", f"who {v.past} {o.en} ?"),
            # "khi nào" asks about the past at the end of a sentence, and about the future in front.
            (f"{s.vi} đã {act} khi nào ?", f"when did {rest} ?"),
            (f"khi nào {s.vi} sẽ {act} ?", f"when will {rest} ?"),
            (f"tại sao {s.vi} muốn {act} ?", f"why {does} {s.en} want to {v.base} {o.en} ?"),
            (
                f"{s.vi} đã {v.vi.format(counted + ' nào')} ?",
                f"which {noun.en} did {s.en} {v.base} ?",
            ),
        ]
        if v.places:
            frames.append((f"{s.vi} đã {act} ở đâu ?", f"where did {rest} ?"))
        if v.vi.endswith("{}"):
            frames.append(
                (f"{s.vi} đang {v.vi.format('gì')} ?", f"what {s.be} {s.en} {v.gerund} ?")
            )
        return self.pick(frames)

    def state(self) -> tuple[str, str]:
        asked = self.chance(0.35)
        s = self.subject(asked=asked)
        vi, base, third_person, objects, determiners = self.pick(lexicon.STATES)
        noun = self.noun(objects)
        o, does = self.thing(noun, determiners, s), agree(s, "do", "does")
        counted = f"{noun.classifier} {noun.vi}"
        if base == "like" and asked:
            return f"{s.vi} có {vi} {o.vi} không ?", f"{does} {s.en} {base} {o.en} ?"
        if asked:
            return (
                f"{s.vi} {vi} bao nhiêu {counted} ?",
                f"how many {noun.plural} {does} {s.en} {base} ?",
            )
        if self.chance(0.7):
            return f"{s.vi} {vi} {o.vi} .", f"{s.en} {agree(s, base, third_person)} {o.en} ."
        if base == "like":
            return f"{s.vi} không {vi} {o.vi} .", f"{s.en} {does} not {base} {o.en} ."
        return (
            f"{s.vi} không {vi} {counted} nào .",
            f"{s.en} {does} not {base} any {noun.plural} .",
        )

    def description(self) -> tuple[str, str]:
        noun = self.noun()
        t = self.thing(noun, DEFINITE, qualities=False)
        en = self.pick(noun.qualities)
        vi, more = lexicon.ADJECTIVES[en]
        frames = [
            (f"{t.vi} rất {vi} .", f"{t.en} {t.be} very {en} ."),
            (f"{t.vi} không {vi} lắm .", f"{t.en} {t.be} not very {en} ."),
            (f"{t.vi} có {vi} không ?", f"{t.be} {t.en} {en} ?"),
        ]
        other = self.thing(noun, ["this", "owned"], qualities=False)
        if other.vi.split()[-1] != t.vi.split()[-1]:  # Another demonstrative or owner.
            frames.append(
                (f"{t.vi} {vi} hơn {other.vi} .", f"{t.en} {t.be} {more} than {other.en} .")
            )
        return self.pick(frames)

    def location(self) -> tuple[str, str]:
        noun = self.noun([key for key, nouns in lexicon.NOUNS.items() if nouns[0].spots])
        at = lexicon.PLACES[self.pick(noun.spots)]
        mine, some = self.thing(noun, ["owned"]), self.thing(noun, ["a", "number"])
        frames = [
            (f"{mine.vi} {at.vi} .", f"{mine.en} is {at.en} ."),
            (f"{mine.vi} ở đâu ?", f"where is {mine.en} ?"),
            (f"có {some.vi} {at.vi} .", f"there {some.be} {some.en} {at.en} ."),
        ]
        return self.pick(frames)

    def profession(self) -> tuple[str, str]:
        asked = self.chance(0.3)
        s, job = self.subject(asked=asked), self.pick(lexicon.JOBS)
        while s.en.startswith(("that", "these")):
            s = self.subject(asked=asked)
        role = f"{job.en}s" if s.en in ("we", "they") else with_article(job.en)
        if asked:
            return f"{s.vi} có phải là {job.vi} không ?", f"{s.be} {s.en} {role} ?"
        frames = [
            (f"{s.vi} là {job.vi} .", f"{s.en} {s.be} {role} ."),
            (f"{s.vi} không phải là {job.vi} .", f"{s.en} {s.be} not {role} ."),
        ]
        return self.pick(frames)

    def sentence(self) -> Text:
        kinds = [self.action] * 5 + [self.question] * 4 + [self.state, self.description] * 3
        kinds += [self.denial, self.location] * 2 + [self.profession]
        vi, en = self.pick(kinds)()
        return Text(tidy(vi), tidy(en))


def draw_splits() -> dict[str, list[Text]]:
    """No sentence occurs twice, in either language."""
    grammar = Grammar(seed=1)
    seen: set[str] = set()
    splits: dict[str, list[Text]] = {}
    for name, size in SIZES.items():
        pairs = splits[name] = []
        while len(pairs) < size:
            pair = grammar.sentence()
            if seen.isdisjoint((pair.vi, pair.en)):
                seen.update((pair.vi, pair.en))
                pairs.append(pair)
    return splits


def vocabulary(lines: list[str]) -> list[str]:
    counts = Counter(word for line in lines for word in line.split())
    return ["<unk>", "<s>", "</s>", *sorted(counts, key=lambda word: (-counts[word], word))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parent)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    splits = draw_splits()
    for language in ("vi", "en"):
        files = {name: [getattr(pair, language) for pair in splits[name]] for name in splits}
        files["vocab"] = vocabulary(files["train"])
        for name, lines in files.items():
            (folder / f"{name}.{language}").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
