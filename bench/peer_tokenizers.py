"""The other tokenizers' side of the trials on text. Each trial makes its tokenizer anew."""

import json
import os
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from serve import Measurements, Request, serve

os.environ["RAYON_NUM_THREADS"] = "2"
GPT2_PATTERN = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s"

# It encodes the texts, and gives a function that counts their tokens afterwards.
Encoder = Callable[[list[str]], Callable[[], int]]


def hugging_face(file: Path) -> Encoder:
    import tokenizers

    tokenizer: Any = tokenizers.Tokenizer.from_file(str(file))
    if hasattr(tokenizer, "compile"):
        encode_batch = tokenizer.compile().encode_batch
    else:
        encode_batch = tokenizer.encode_batch_fast

    def encode(texts: list[str]) -> Callable[[], int]:
        encodings = encode_batch(texts, add_special_tokens=False)
        return lambda: sum(len(each.ids) for each in encodings)

    return encode


def tiktoken_from(file: Path) -> Encoder:
    import tiktoken

    described = json.loads(file.read_text("utf-8"))
    plain = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = enumerate((byte for byte in range(256) if byte not in plain), 256)
    byte_of = {chr(byte): byte for byte in plain} | {chr(code): byte for code, byte in others}
    vocab = described["model"]["vocab"]
    ranks = {bytes(map(byte_of.__getitem__, token)): rank for token, rank in vocab.items()}
    steps = described["pre_tokenizer"].get("pretokenizers")
    pattern = steps[0]["pattern"]["Regex"] if steps else GPT2_PATTERN
    encoding = tiktoken.Encoding("own", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})

    def encode(texts: list[str]) -> Callable[[], int]:
        # Its own batch call makes a future and a list of Python's numbers for each text.
        def encode_part(first: int) -> list[Any]:
            part = texts[first : first + 64]
            return [encoding.encode_to_numpy(text, disallowed_special=()) for text in part]

        with ThreadPoolExecutor(2) as pool:
            parts = list(pool.map(encode_part, range(0, len(texts), 64)))
        return lambda: sum(len(ids) for part in parts for ids in part)

    return encode


def gigatoken_from(file: Path) -> Encoder:
    import gigatoken

    tokenizer = gigatoken.Tokenizer(file)

    def encode(texts: list[str]) -> Callable[[], int]:
        ids = tokenizer.encode_batch(texts)
        return lambda: len(ids.layout.content)

    return encode


def encoding(request: Request) -> Measurements:
    texts = pq.read_table(request["data"])["text"].to_pylist()
    size = sum(len(text.encode()) for text in texts)
    makers = {"tokenizers": hugging_face, "tiktoken": tiktoken_from, "gigatoken": gigatoken_from}
    began = perf_counter()
    encode = makers[request["contender"].split()[0]](Path(request["tokenizer"]) / "tokenizer.json")
    opened = perf_counter()
    count = encode(texts)
    seconds = perf_counter() - opened
    return {"rate": size / seconds / 1e6, "opening": 1e3 * (opened - began), "tokens": count()}


def text_to_rows(request: Request) -> Measurements:
    import datasets
    import tokenizers

    datasets.disable_progress_bars()
    shutil.rmtree(request["cache"], ignore_errors=True)
    began = perf_counter()
    tokenizer = tokenizers.Tokenizer.from_file(request["tokenizer"] + "/tokenizer.json")
    end = tokenizer.token_to_id("<|endoftext|>")

    def pack(texts: list[str]) -> dict[str, Any]:
        parts = (part for each in tokenizer.encode_batch_fast(texts) for part in (each.ids, [end]))
        ids = np.concatenate([np.array(part, np.uint16) for part in parts])
        return {"tokens": list(ids[: len(ids) // 1024 * 1024].reshape(-1, 1024))}

    table = datasets.Dataset.from_parquet(request["data"], cache_dir=request["cache"])
    rows = table.map(pack, input_columns="text", batched=True, remove_columns=table.column_names)
    count = sum(len(batch["tokens"]) for batch in rows.shuffle(0).with_format("numpy").iter(16))
    seconds = perf_counter() - began
    shutil.rmtree(request["cache"])
    return {"milliseconds": 1e3 * seconds, "rows": count}


serve({"encoding": encoding, "text_to_rows": text_to_rows})
