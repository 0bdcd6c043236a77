from __future__ import annotations

import errno
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, overload

from . import _core
from ._common import Flag, InputError, ModelInfo, Result, encode_flags, encode_lines

if TYPE_CHECKING:
    from typing_extensions import Unpack


class SearchOptions(TypedDict, total=False):
    """What one call may change. The names are those of the flags of `baton translate`."""

    beam_width: int
    length_penalty_weight: float
    coverage_penalty_weight: float
    sampling_temperature: float
    """Above zero, words are sampled."""
    random_seed: int
    top_k: int
    top_p: float
    min_length: int
    tgt_max_len_infer: int
    no_repeat_ngram_size: int
    retry_cut: bool
    allow_empty: bool
    glossary: Mapping[str, str]
    """Source terms, and the translations that they must get."""
    prefixes: Sequence[str]
    """For each line, how its translation must start."""
    split_sentences: bool
    protect_spans: bool
    replace_unk: bool


class Translator:
    """A trained model on a device. It translates exactly as `baton translate` does.

    Any threads may share one, and calls that wait together are translated in one batch.
    """

    def __init__(self, model: str | os.PathLike[str], **flags: Flag) -> None:
        """Loads a model folder or checkpoint, with flags such as device="cpu" or beam_width=5."""
        path = Path(model).expanduser()
        words = encode_flags("translate", flags)
        try:
            self._core = _core.Translator(os.fsencode(path), words)
        except (InputError, RuntimeError) as error:
            if path.exists():
                raise
            raise FileNotFoundError(errno.ENOENT, str(error), str(path)) from None

    @property
    def info(self) -> ModelInfo:
        return self._core.info()

    @overload
    def translate(self, lines: str, **options: Unpack[SearchOptions]) -> str: ...  # type: ignore[overload-overlap]
    @overload
    def translate(self, lines: Iterable[str], **options: Unpack[SearchOptions]) -> list[str]: ...
    def translate(self, lines: Iterable[str], **options: Unpack[SearchOptions]) -> str | list[str]:
        """A translation for each line, or for one. Many at once are faster than one at a time."""
        if isinstance(lines, str):
            return self.translate([lines], **options)[0]
        results = self._core.translate(encode_lines(lines, "lines"), self._options(options))
        return [result.translations[0].text for result in results]

    def nbest(
        self,
        lines: Iterable[str],
        n: int = 1,
        *,
        alignments: bool = False,
        **options: Unpack[SearchOptions],
    ) -> list[Result]:
        """For each line, its `n` best translations, or `n` samples, with tokens and scores."""
        chosen = self._options(options)
        chosen.num_translations_per_input = n
        chosen.source_tokens = True
        chosen.alignments = alignments
        return self._core.translate(encode_lines(lines, "lines"), chosen)

    def score(
        self, lines: Iterable[str], targets: Iterable[str], *, alignments: bool = False
    ) -> list[Result]:
        """No search: each result has its line of `targets`, with the model's scores for it."""
        chosen = self._core.options()
        chosen.source_tokens = True
        chosen.alignments = alignments
        return self._core.score(
            encode_lines(lines, "lines"), encode_lines(targets, "targets"), chosen
        )

    def _options(self, changes: Mapping[str, Any]) -> _core.Options:
        options = self._core.options()
        for name, value in changes.items():
            if name not in SearchOptions.__annotations__:
                known = ", ".join(SearchOptions.__annotations__)
                raise TypeError(f"unknown option {name!r}; a call takes {known}")
            try:
                if name == "glossary":
                    options.set_glossary(list(dict(value).items()))
                else:
                    setattr(options, name, value)
            except (TypeError, ValueError):
                raise TypeError(f"{name} cannot be {value!r:.80}") from None
        return options
