"""Text to tokens."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import inputs
import pyarrow as pa
import pyarrow.parquet as pq
from harness import ROOT, Arena, Contender, named
from results import Row, Target

from suites.loading import CACHE

LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def manuals(name: str, copies: int = 1, by_line: bool = False) -> Path:
    def write(path: Path) -> None:
        files = sorted(inputs.debian_data("manuals").rglob("*.txt"))
        texts = [file.read_text("utf-8") for file in files]
        if by_line:
            texts = [line for text in texts[::4] for line in text.splitlines() if line]
        pq.write_table(pa.table({"text": texts * copies}), path, row_group_size=1000)

    return inputs.made(f"{name}.parquet", write)


def published(model: str, pattern: str = "") -> Path:
    """A model's tokenizer, which neither pads nor truncates."""

    def write(folder: Path) -> None:
        from huggingface_hub import hf_hub_download
        from tokenizers import Regex, Tokenizer, pre_tokenizers

        tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
        tokenizer.no_padding()
        tokenizer.no_truncation()
        if pattern:
            last = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
            split = pre_tokenizers.Split(Regex(pattern), "isolated")
            tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, last])
        folder.mkdir(exist_ok=True)
        tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
        if tokenizer.token_to_id("<|endoftext|>") is not None:
            (folder / "tokenizer_config.json").write_text(
                json.dumps({"eos_token": "<|endoftext|>"})
            )

    return inputs.made(model.replace("/", "-") + ("-split" if pattern else ""), write)


def text(arena: Arena) -> Iterator[Row]:
    here = (sys.executable, "-B", str(ROOT / "bench/peer_tokenizers.py"))
    apart = inputs.peer_in("tokenizers", "peer_tokenizers.py")
    reference = Contender("tokenizers 0.23", here, every=2)
    tiktoken, newest, gigatoken = (
        Contender(name, apart) for name in ("tiktoken", "tokenizers 1.0", "gigatoken")
    )
    everyone = [tiktoken, newest, gigatoken]
    gpt2, documents = published("distilbert/distilgpt2"), manuals("manuals")
    cases = {
        "GPT-2": (gpt2, documents, everyone),
        "Llama 3's pattern": (
            published("distilbert/distilgpt2", LLAMA3_PATTERN),
            documents,
            everyone,
        ),
        "GPT-2, line by line": (gpt2, manuals("lines", by_line=True), everyone),
        "SmolLM2": (published("HuggingFaceTB/SmolLM2-135M-Instruct"), documents, [newest]),
        "BERT": (published("google-bert/bert-base-uncased"), documents, [newest]),
    }
    for name, (tokenizer, data, peers) in cases.items():
        contenders = [Contender("hodcart"), reference, *peers]
        contest = arena.contest("encoding", contenders, 5, data=data, tokenizer=tokenizer)
        contest.require_agreement("tokens", 0)
        targets = [Target(15, [reference.name])] + [Target(6, ["tiktoken"])] * (tiktoken in peers)
        yield contest.row(f"encoding with {name}", "rate", "MB/s", *targets)
        if name == "GPT-2":
            yield contest.row("opening its tokenizer", "opening", "ms")

    arena.restart()
    contenders = [Contender("hodcart"), Contender("datasets.map", here, every=2)]
    contest = arena.contest(
        "text_to_rows", contenders, 5, data=documents, tokenizer=gpt2, cache=CACHE
    )
    contest.require_agreement("rows", 10)
    target = Target(10, ["datasets.map"])
    yield contest.row("from Parquet to packed rows", "milliseconds", "ms", target)
    for copies in (20, 80):
        arena.restart()
        data = manuals(f"manuals-{copies}", copies)
        contest = arena.contest(
            "text_to_rows", named("hodcart"), 1, data=data, tokenizer=gpt2, cache=CACHE
        )
        yield contest.row(f"its memory for {copies} times the text", "memory", "MiB")
