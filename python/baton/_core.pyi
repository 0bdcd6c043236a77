from collections.abc import Callable, Sequence

from ._common import ModelInfo, Result

version: str

class Options:
    beam_width: int
    num_translations_per_input: int
    length_penalty_weight: float
    coverage_penalty_weight: float
    sampling_temperature: float
    random_seed: int
    top_k: int
    top_p: float
    min_length: int
    tgt_max_len_infer: int
    no_repeat_ngram_size: int
    retry_cut: bool
    allow_empty: bool
    prefixes: list[str]
    split_sentences: bool
    protect_spans: bool
    replace_unk: bool
    source_tokens: bool
    alignments: bool
    def set_glossary(self, terms: Sequence[tuple[str, str]], /) -> None: ...

class Translator:
    def __init__(self, model: bytes, flags: Sequence[bytes], /) -> None: ...
    def info(self) -> ModelInfo: ...
    def options(self) -> Options: ...
    def translate(self, lines: Sequence[bytes], options: Options, /) -> list[Result]: ...
    def score(
        self, lines: Sequence[bytes], targets: Sequence[bytes], options: Options, /
    ) -> list[Result]: ...

def flag_repeats(command: str, name: str, /) -> bool: ...
def score(
    flags: Sequence[bytes],
    hypotheses: Sequence[bytes],
    references: Sequence[Sequence[bytes]],
    baseline: Sequence[bytes],
    /,
) -> str: ...
def train(
    flags: Sequence[bytes], on_record: Callable[[str, int, str], bool], /
) -> tuple[bool, int, str]: ...
