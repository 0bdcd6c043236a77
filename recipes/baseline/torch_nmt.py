#!/usr/bin/env python3
"""The PyTorch baseline: the three reference models as a PyTorch user would write them.

  torch_nmt.py bench [--models tutorial,iwslt15,gnmt] [--modes eager,graph,compiled]
  torch_nmt.py train --model iwslt15 --data DIR --src vi --tgt en

`bench` times whole updates (forward, backward, clipping, SGD) on full batches of one shape.
Modes: eager (fp32 weights, TF32 products), graph (16-bit autocast, the update replayed as one
CUDA graph), compiled (graph, with the decoder step and the loss through torch.compile).
`--half float16` lets PyTorch pick cuDNN's persistent kernels; it pays for no loss scaling.
`train` runs eager updates on a corpus, then reports greedy BLEU on tst2012 and tst2013.
Words per second count source plus target tokens, without padding.
"""

import argparse
import json
import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

UNK, BOS, EOS = 0, 1, 2
IGNORE = -100
DROPOUT = 0.2
BATCH = 128
MAX_LEN = 50

State = Any  # What a model carries from its encoder to its decoder, and between decoder calls.
Pair = tuple[list[int], list[int]]


@dataclass(frozen=True)
class Shape:
    units: int
    src_vocab: int
    tgt_vocab: int
    src_len: int
    tgt_len: int


SHAPES = {
    "tutorial": Shape(128, 7709, 17191, 24, 22),
    "iwslt15": Shape(512, 7709, 17191, 24, 22),
    "gnmt": Shape(1024, 32000, 32000, 30, 30),
}


def run_lstm(lstm: nn.LSTM, x: Tensor, lengths: Tensor | None) -> Any:
    if lengths is None:
        return lstm(x)
    y, state = lstm(pack_padded_sequence(x, lengths, enforce_sorted=False))
    return pad_packed_sequence(y)[0], state


class Seq2Seq(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.src_embed = nn.Embedding(shape.src_vocab, shape.units)
        self.tgt_embed = nn.Embedding(shape.tgt_vocab, shape.units)
        self.project = nn.Linear(shape.units, shape.tgt_vocab, bias=False)
        self.drop = nn.Dropout(DROPOUT)

    def initialize(self) -> "Seq2Seq":
        for name, p in self.named_parameters():
            if "bias_" in name:
                nn.init.zeros_(p)
                if "bias_ih" in name:
                    nn.init.ones_(p.data.chunk(4)[1])  # forget gate
            elif p.dim() > 0:
                nn.init.uniform_(p, -0.1, 0.1)
        return self

    def loss(self, hidden: Tensor, labels: Tensor) -> Tensor:
        logits = self.project(hidden).flatten(0, 1)
        return F.cross_entropy(logits, labels.flatten(), reduction="sum") / labels.shape[1]


class Tutorial(Seq2Seq):
    """Two layers a side, no attention."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.encoders = nn.ModuleList(nn.LSTM(shape.units, shape.units) for _ in range(2))
        self.decoders = nn.ModuleList(nn.LSTM(shape.units, shape.units) for _ in range(2))

    def encode(self, src: Tensor, lengths: Tensor | None, bias: Tensor) -> State:
        x, states = self.src_embed(src), []
        for layer in self.encoders:
            x, state = run_lstm(layer, self.drop(x), lengths)
            states.append(state)
        return states

    def decode(self, tgt: Tensor, states: State) -> tuple[Tensor, State]:
        x, after = self.tgt_embed(tgt), []
        for layer, state in zip(self.decoders, states, strict=True):
            x, last = layer(self.drop(x), state)
            after.append(last)
        return x, after


class Iwslt15(Seq2Seq):
    """A bidirectional encoder layer, two decoder layers, scaled Luong attention, input feeding."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        n = shape.units
        self.encoder = nn.LSTM(n, n, bidirectional=True)
        self.keys = nn.Linear(2 * n, n, bias=False)
        self.scale = nn.Parameter(torch.ones(()))
        self.lower, self.upper = nn.LSTMCell(2 * n, n), nn.LSTMCell(n, n)
        self.mix = nn.Linear(3 * n, n, bias=False)

    def encode(self, src: Tensor, lengths: Tensor | None, bias: Tensor) -> State:
        memory, (h, c) = run_lstm(self.encoder, self.drop(self.src_embed(src)), lengths)
        memory = memory.transpose(0, 1).contiguous()
        return (self.keys(memory), memory, bias), (h[0], c[0], h[1], c[1], torch.zeros_like(h[0]))

    def step(
        self,
        x: Tensor,
        keys: Tensor,
        memory: Tensor,
        bias: Tensor,
        h0: Tensor,
        c0: Tensor,
        h1: Tensor,
        c1: Tensor,
        feed: Tensor,
    ) -> tuple[Tensor, ...]:
        h0, c0 = self.lower(self.drop(torch.cat([x, feed], 1)), (h0, c0))
        h1, c1 = self.upper(self.drop(h0), (h1, c1))
        scores = torch.bmm(keys, h1[:, :, None])[:, :, 0] * self.scale + bias
        context = torch.bmm(scores.softmax(1)[:, None], memory)[:, 0]
        return h0, c0, h1, c1, self.mix(torch.cat([h1, context], 1))

    def decode(self, tgt: Tensor, state: State) -> tuple[Tensor, State]:
        source, carry = state
        outputs = []
        for x in self.tgt_embed(tgt):
            carry = self.step(x, *source, *carry)
            outputs.append(carry[-1])
        return torch.stack(outputs), (source, carry)


class Gnmt(Seq2Seq):
    """Four layers a side, residuals, normalised Bahdanau attention on the bottom decoder layer."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        n = shape.units
        self.bottom = nn.LSTM(n, n, bidirectional=True)
        self.encoders = nn.ModuleList(nn.LSTM(m, n) for m in (2 * n, n, n))
        self.keys, self.query = nn.Linear(n, n), nn.Linear(n, n, bias=False)
        self.direction = nn.Parameter(torch.empty(n))
        self.gain = nn.Parameter(torch.tensor(n**-0.5))
        self.cell = nn.LSTMCell(2 * n, n)
        self.decoders = nn.ModuleList(nn.LSTM(2 * n, n) for _ in range(3))

    def encode(self, src: Tensor, lengths: Tensor | None, bias: Tensor) -> State:
        x, (h, c) = run_lstm(self.bottom, self.drop(self.src_embed(src)), lengths)
        states = []
        for i, layer in enumerate(self.encoders):
            y, state = run_lstm(layer, self.drop(x), lengths)
            x = y + x if i else y
            states.append(state)
        memory = x.transpose(0, 1).contiguous()
        return (self.keys(memory), memory, bias), (h[1], c[1], torch.zeros_like(h[1])), states

    def step(
        self,
        x: Tensor,
        keys: Tensor,
        memory: Tensor,
        bias: Tensor,
        h: Tensor,
        c: Tensor,
        context: Tensor,
    ) -> tuple[Tensor, ...]:
        h, c = self.cell(self.drop(torch.cat([x, context], 1)), (h, c))
        v = self.gain * self.direction / self.direction.norm()
        scores = torch.tanh(keys + self.query(h)[:, None]) @ v + bias
        return h, c, torch.bmm(scores.softmax(1)[:, None], memory)[:, 0]

    def decode(self, tgt: Tensor, state: State) -> tuple[Tensor, State]:
        source, carry, states = state
        steps = []
        for x in self.tgt_embed(tgt):
            carry = self.step(x, *source, *carry)
            steps.append(carry)
        x, contexts = (torch.stack([s[k] for s in steps]) for k in (0, 2))
        after = []
        for i, layer in enumerate(self.decoders):
            y, last = layer(self.drop(torch.cat([x, contexts], 2)), states[i])
            x = y + x if i else y
            after.append(last)
        return x, (source, carry, after)


MODELS: dict[str, type[Seq2Seq]] = {"tutorial": Tutorial, "iwslt15": Iwslt15, "gnmt": Gnmt}


def update(
    model: Seq2Seq,
    optimizer: torch.optim.Optimizer,
    src: Tensor,
    lengths: Tensor | None,
    bias: Tensor,
    tgt: Tensor,
    labels: Tensor,
    half: torch.dtype | None = None,
) -> Tensor:
    optimizer.zero_grad()
    with torch.autocast(src.device.type, half, enabled=half is not None):
        loss = model.loss(model.decode(tgt, model.encode(src, lengths, bias))[0], labels)
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 5.0)
    optimizer.step()
    return loss.detach()


def finish(device: str) -> float:
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def captured(step: Callable[[], Tensor]) -> Callable[[], Tensor]:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = step()
    return lambda: (graph.replay(), loss)[1]


def bench_one(name: str, mode: str, args: argparse.Namespace) -> dict[str, object]:
    shape = replace(SHAPES[name], units=args.units or SHAPES[name].units)
    batch, device = args.batch, args.device
    half = None if mode == "eager" else getattr(torch, args.half)
    model = MODELS[name](shape).initialize().to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, fused=device == "cuda")
    src = torch.randint(3, shape.src_vocab, (shape.src_len, batch), device=device)
    tgt = torch.randint(3, shape.tgt_vocab, (shape.tgt_len + 1, batch), device=device)
    bias = torch.zeros(batch, shape.src_len, device=device)
    if mode == "compiled":
        torch.compiler.reset()
        model.loss = torch.compile(model.loss)
        if hasattr(model, "step"):
            model.step = torch.compile(model.step)

    def step() -> Tensor:
        return update(model, optimizer, src, None, bias, tgt[:-1], tgt[1:], half)

    run = step if mode == "eager" else captured(step)
    repeats = 10 if device == "cuda" else 1
    times = []
    for _ in range(6):
        start = finish(device)
        for _ in range(repeats):
            loss = run()
        times.append((finish(device) - start) / repeats)
    seconds = statistics.median(times[1:])
    words = batch * (shape.src_len + shape.tgt_len)
    return {
        "model": name,
        "mode": mode,
        "batch": batch,
        "units": shape.units,
        "step_ms": round(seconds * 1e3, 3),
        "wps": round(words / seconds),
        "loss": round(loss.item(), 2),
    }


def bench(args: argparse.Namespace) -> None:
    for mode in args.modes.split(",") if args.device == "cuda" else ["eager"]:
        for name in args.models.split(","):
            print(json.dumps(bench_one(name, mode, args)), flush=True)


def read_lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").removesuffix("\n").split("\n")


def padded(rows: Sequence[list[int]], value: int, device: str) -> Tensor:
    return pad_sequence([torch.tensor(r) for r in rows], padding_value=value).to(device)


def source_batch(rows: Sequence[list[int]], device: str) -> tuple[Tensor, Tensor, Tensor]:
    lengths = torch.tensor([len(r) for r in rows])
    beyond = torch.arange(int(lengths.max()))[None] >= lengths[:, None]
    return padded(rows, EOS, device), lengths, (beyond * -1e9).to(device)


def bucketed(pairs: list[Pair]) -> Iterator[list[Pair]]:
    """Endless batches from five length buckets, reshuffled each epoch."""
    buckets: dict[int, list[Pair]] = {}
    while True:
        random.shuffle(pairs)
        for pair in pairs:
            key = max(len(pair[0]), len(pair[1]) + 1) // 10
            buckets.setdefault(key, []).append(pair)
            if len(buckets[key]) == BATCH:
                yield buckets.pop(key)


@torch.no_grad()
def translate(model: Seq2Seq, rows: list[list[int]], device: str) -> list[list[int]]:
    outputs = []
    for i in range(0, len(rows), BATCH):
        src, lengths, bias = source_batch(rows[i : i + BATCH], device)
        state = model.encode(src, lengths, bias)
        words = [torch.full((1, src.shape[1]), BOS, device=device)]
        for _ in range(2 * len(src)):
            hidden, state = model.decode(words[-1], state)
            words.append(model.project(hidden).argmax(2))
        outputs += [r[: (r + [EOS]).index(EOS)] for r in torch.cat(words[1:]).T.tolist()]
    return outputs


def train(args: argparse.Namespace) -> None:
    import sacrebleu

    vocab = {side: read_lines(args.data / f"vocab.{side}") for side in (args.src, args.tgt)}

    def encoded(split: str, side: str) -> list[list[int]]:
        index = {word: i for i, word in enumerate(vocab[side])}
        lines = read_lines(args.data / f"{split}.{side}")
        return [[index.get(word, UNK) for word in line.split()] for line in lines]

    pairs = zip(encoded("train", args.src), encoded("train", args.tgt), strict=True)
    batches = bucketed([(s[:MAX_LEN], t[:MAX_LEN]) for s, t in pairs if s and t])
    shape = Shape(SHAPES[args.model].units, len(vocab[args.src]), len(vocab[args.tgt]), 0, 0)
    model = MODELS[args.model](shape).initialize().to(args.device)
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
    decay_from = args.steps * 2 // 3
    decay_every = max(1, (args.steps - decay_from) // 4)
    words, start = 0, finish(args.device)
    for step in range(args.steps):
        if args.model == "iwslt15" and step >= decay_from:  # the luong234 scheme
            optimizer.param_groups[0]["lr"] = 0.5 ** ((step - decay_from) // decay_every)
        sources, targets = zip(*next(batches), strict=True)
        loss = update(
            model,
            optimizer,
            *source_batch(sources, args.device),
            padded([[BOS] + t for t in targets], EOS, args.device),
            padded([t + [EOS] for t in targets], IGNORE, args.device),
        )
        predicted = sum(len(t) + 1 for t in targets)
        words += sum(map(len, sources)) + predicted
        if (step + 1) % 1000 == 0:
            print(f"step {step + 1} ppl {(loss * BATCH / predicted).exp():.1f}", flush=True)
    seconds = finish(args.device) - start
    result = {
        "model": args.model,
        "steps": args.steps,
        "train_s": round(seconds, 1),
        "wps": round(words / seconds),
    }
    model.eval()
    for split in ("tst2012", "tst2013"):
        outputs = translate(model, encoded(split, args.src), args.device)
        text = [" ".join(vocab[args.tgt][w] for w in row) for row in outputs]
        references = read_lines(args.data / f"{split}.{args.tgt}")
        bleu = sacrebleu.corpus_bleu(text, [references], tokenize="none", force=True)
        result[f"{split}_bleu"] = round(bleu.score, 2)
    print(json.dumps(result))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--seed", type=int, default=1)
    commands = parser.add_subparsers(required=True)
    timing = commands.add_parser("bench")
    timing.add_argument("--models", default=",".join(MODELS))
    timing.add_argument("--modes", default="eager,graph")
    timing.add_argument("--half", choices=["bfloat16", "float16"], default="bfloat16")
    timing.add_argument("--batch", type=int, default=BATCH)
    timing.add_argument("--units", type=int, help="default: each model's own")
    timing.set_defaults(run=bench)
    training = commands.add_parser("train")
    training.add_argument("--model", choices=MODELS, default="tutorial")
    training.add_argument("--data", type=Path, required=True)
    training.add_argument("--src", default="vi")
    training.add_argument("--tgt", default="en")
    training.add_argument("--steps", type=int, default=12000)
    training.set_defaults(run=train)
    args = parser.parse_args()
    random.seed(args.seed)
    torch.manual_seed(args.seed)
    torch.backends.cuda.matmul.allow_tf32 = True
    args.run(args)


if __name__ == "__main__":
    main()
