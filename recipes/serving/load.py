#!/usr/bin/env python3
"""Loads `baton serve` with clients that each send one line a request, as fast as it answers.

It starts its own server on loopback, and stops it. It reports failures, latencies and memory, and
the throughput beside that of `baton translate` on the same file. Neither counts loading the model.
Throughput is given by the clock and by CPU time, which is the fairer on a busy machine. The flags
after -- go to both.
"""

import argparse
import http.client
import itertools
import json
import os
import re
import resource
import subprocess
import sys
import time
import urllib.parse
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from recipes import benchmark
from recipes.benchmark import Failure, Record

LONGEST_WAIT_SECONDS = 300


@dataclass(frozen=True)
class Answer:
    line: int
    seconds: float
    text: str = ""
    failure: str = ""


def clocks() -> tuple[float, float]:
    """The time, and the CPU time of the child processes that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.monotonic(), usage.ru_utime + usage.ru_stime


def translate_file(command: list[str], lines: list[str]) -> tuple[list[str], list[float]]:
    """The translations, and what they add to each of the `clocks` in a run with no input."""

    def timed(text: str) -> tuple[str, list[float]]:
        start = clocks()
        done = subprocess.run(
            command, input=text, capture_output=True, encoding="utf-8", check=False
        )
        if done.returncode != 0:
            raise Failure(done.stderr.strip())
        return done.stdout, [now - then for now, then in zip(clocks(), start, strict=True)]

    loading = min(timed("")[1] for _ in range(2))
    output, seconds = timed("".join(line + "\n" for line in lines))
    # With a tiny input, the noise of loading can outweigh the work.
    return output.split("\n")[:-1], [
        max(whole - idle, whole / 100) for whole, idle in zip(seconds, loading, strict=True)
    ]


@contextmanager
def serving(command: list[str]) -> Iterator[tuple[int, int]]:
    """The port and the process id of a server."""
    environment = {name: value for name, value in os.environ.items() if name != "BATON_API_KEY"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            port = urllib.parse.urlsplit(server.stdout.readline() if server.stdout else "").port
            if port is None:
                raise Failure("the server did not start")
            yield port, server.pid
        finally:
            server.terminate()
            try:
                server.wait(LONGEST_WAIT_SECONDS)
            except subprocess.TimeoutExpired:
                server.kill()
    if server.returncode != 0:
        raise Failure(f"the server ended with status {server.returncode}")


def resident_mib(pid: int) -> float:
    found = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def client(port: int, lines: list[str], turns: Iterator[int], deadline: float) -> list[Answer]:
    """Sends at least one request, and stops at the deadline or when the connection fails."""
    answers: list[Answer] = []
    with closing(http.client.HTTPConnection("127.0.0.1", port, LONGEST_WAIT_SECONDS)) as connection:
        while not answers or time.monotonic() < deadline:
            line = next(turns) % len(lines)
            body = json.dumps({"q": lines[line]}).encode()
            start = time.monotonic()
            try:
                connection.request("POST", "/translate", body, {"Content-Type": "application/json"})
                response = connection.getresponse()
                text = json.load(response).get("translatedText", "")
            except (OSError, ValueError, http.client.HTTPException) as error:
                return [*answers, Answer(line, 0, failure=type(error).__name__)]
            failure = "" if response.status == 200 else f"status {response.status}"
            answers.append(Answer(line, time.monotonic() - start, text, failure))
    return answers


def collect(args: argparse.Namespace) -> Record:
    lines = args.input.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")
    program = benchmark.Baton(args).command
    flags = [f"--model={args.model}", *args.flags]
    wanted, (file_seconds, file_cpu) = translate_file([*program, "translate", *flags], lines)

    memory = []
    serve = [*program, "serve", *flags, "--host=127.0.0.1", "--port=0"]
    with ThreadPoolExecutor(args.clients) as pool, serving(serve) as (port, pid):
        turns = itertools.count()
        start, loading_cpu = time.monotonic(), cpu_seconds(pid)
        clients = [
            pool.submit(client, port, lines, turns, start + args.seconds)
            for _ in range(args.clients)
        ]
        while wait(clients, timeout=args.seconds / 6).not_done:
            memory.append(resident_mib(pid))
        seconds = time.monotonic() - start
        server_cpu = max(cpu_seconds(pid) - loading_cpu, 0.01)
        memory.append(resident_mib(pid))

    answers = [answer for one in clients for answer in one.result()]
    failures = Counter(answer.failure for answer in answers if answer.failure)
    good = [answer for answer in answers if not answer.failure]
    if not good:
        raise Failure(f"every request failed: {dict(failures)}")
    latencies = sorted(1000 * answer.seconds for answer in good)
    served_words = sum(len(lines[answer.line].split()) for answer in good)
    file_words = sum(len(line.split()) for line in lines)
    return {
        "clients": args.clients,
        "seconds": seconds,
        "requests": len(answers),
        "failures": dict(failures),
        "differing": sum(answer.text != wanted[answer.line] for answer in good),
        "latency_ms": {
            f"p{share}": latencies[(len(good) - 1) * share // 100] for share in (50, 90, 99, 100)
        },
        "resident_mib": memory,
        "server_words_per_s": served_words / seconds,
        "file_words_per_s": file_words / file_seconds,
        "server_words_per_cpu_s": served_words / server_cpu,
        "file_words_per_cpu_s": file_words / file_cpu,
    }


def describe(report: Record) -> str:
    def compared(unit: str) -> str:
        served, alone = report[f"server_words_per_{unit}"], report[f"file_words_per_{unit}"]
        share = f" ({served / alone:.0%})" if alone else ""
        return f"{served:.0f} served, {alone:.0f} from the file{share}"

    latencies = ", ".join(f"{name} {ms:.0f}" for name, ms in report["latency_ms"].items())
    return "\n".join(
        [
            f"{report['clients']} clients sent {report['requests']} requests"
            f" in {report['seconds']:.1f} s",
            f"Failures: {report['failures'] or 'none'}",
            f"Texts that differ from the command line's: {report['differing']}",
            f"Latency in ms: {latencies}",
            f"Resident MiB over time: {' '.join(f'{mib:.0f}' for mib in report['resident_mib'])}",
            f"Source words a second: {compared('s')}",
            f"For a second of CPU time: {compared('cpu_s')}",
        ]
    )


if __name__ == "__main__":
    parser = benchmark.make_parser(__doc__, "serve")
    parser.add_argument("--model", required=True, help="a model folder")
    parser.add_argument("--input", required=True, type=Path, help="a file of lines to translate")
    parser.add_argument("--clients", type=benchmark.positive, default=64, help="default: 64")
    parser.add_argument("--seconds", type=benchmark.positive, default=60, help="default: 60")
    benchmark.main(parser, collect, describe)
