"""Tokenizers of each family: published ones, and small ones with the same components."""

import functools
import json
import os
import random
from pathlib import Path

import answers
import pytest
import torch
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

os.environ.setdefault("HF_HUB_ETAG_TIMEOUT", "3")
ROOT = Path(__file__).parents[2]
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN = LLAMA3.replace("{1,3}", "")
GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
CASED = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
PUBLISHED = [
    "distilbert/distilgpt2",
    "FacebookAI/roberta-base",
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-cased",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]
CJK = [
    "今天早上下了雨，所以我们在屋里把三百二十块砖又数了一遍。",
    "荷車は坂の途中で止まり、レンガが１２個落ちました。ｶﾞﾗｽは無事です。",
    "수레에 벽돌을 싣고 언덕을 넘었습니다. 내일도 같은 길로 갑니다.",
]
AWKWARD = [
    *"abesStTdlLrvmI019 \n\r\t'.,!-_#<>/",
    *"  \u00a0\u0085\u3000\u200b\x00\x1c\ufffd▁ſİẞΣǅ²٣Ⅷéßﬁ한😀𠀀中文のか",
    *"\u0301\u0323\u0308\u0345\u3099\u1100\u1161\u11a8\u11a7\uff9e\u0f73\u212b",
    *["'ll", "'RE", " the", "ing", "   ", "\n\n", "12345", " do not", "<s>", "</s>", "<mask>"],
    *["[MASK]", "[CLS]", "<|endoftext|>", "<|im_end|>", "<|eot_id|>", "<bos>", "<think>", "Hod"],
]


@functools.cache
def corpus():
    """Prose, code and CJK."""
    files = sorted((ROOT / "docs").glob("*.md"))[:6] + sorted(ROOT.glob("runtime/pool/src/*.cpp"))
    return [file.read_text() for file in files] + CJK * 20


@functools.cache
def random_texts():
    draw = random.Random(0)
    texts = ["".join(draw.choices(AWKWARD, k=draw.randrange(24))) for _ in range(4000)]
    return texts + [
        each * size for each in ("a", "ab", " ", "中", "\u0301", "=") for size in (49, 999)
    ]


def trained(tokenizer, trainer):
    tokenizer.train_from_iterator(corpus() + random_texts()[:500], trainer)
    return tokenizer


def byte_level(special, pattern=None, normalizer=None, **options):
    tokenizer = Tokenizer(models.BPE(**options))
    steps = [pre_tokenizers.Split(Regex(pattern), "isolated")] if pattern else []
    steps.append(pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not pattern))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    tokenizer.normalizer = normalizer
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=2000, initial_alphabet=alphabet, show_progress=False)
    trained(tokenizer, trainer).add_special_tokens(special)
    return tokenizer


def starting_with(tokenizer, token):
    tokenizer.post_processor = processors.TemplateProcessing(
        f"{token} $A", special_tokens=[(token, tokenizer.token_to_id(token))]
    )
    return tokenizer


def with_byte_fallback(special, normalizer=None, pre_tokenizer=None, strips=True):
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    first = ["<unk>", *special, *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(
        vocab_size=2000, special_tokens=first, limit_alphabet=150, show_progress=False
    )
    described = json.loads(trained(tokenizer, trainer).to_str())
    del described["added_tokens"][1 + len(special) :]
    for left, right in [("▁", "▁"), ("▁▁", "▁▁"), (".", "▁")]:  # These cross the ends of words.
        described["model"]["vocab"].setdefault(left + right, len(described["model"]["vocab"]))
        described["model"]["merges"].append([left, right])
    tokenizer = Tokenizer.from_str(json.dumps(described))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(steps + [decoders.Strip(" ", 1, 0)] * strips)
    return starting_with(tokenizer, special[0])


def wordpiece(normalizer, pre_tokenizer):
    tokenizer = Tokenizer(models.WordPiece())
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    tokenizer.decoder = decoders.WordPiece()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    special = ["[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    return trained(
        tokenizer,
        trainers.WordPieceTrainer(vocab_size=2000, special_tokens=special, show_progress=False),
    )


def roberta():
    tokenizer = byte_level(["<s>", "</s>", AddedToken("<mask>", lstrip=True)])
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    ends = [(token, tokenizer.token_to_id(token)) for token in ("</s>", "<s>")]
    tokenizer.post_processor = processors.RobertaProcessing(*ends)
    tokenizer.add_tokens([AddedToken("Hod", single_word=True), AddedToken("ing", rstrip=True)])
    return tokenizer


def qwen():
    tokenizer = byte_level(["<|im_start|>", "<|im_end|>"], QWEN, normalizers.NFC())
    tokenizer.add_tokens([AddedToken("<think>", normalized=False)])
    return tokenizer


def with_unknown(fuses):
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=fuses))
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.decoder = decoders.Metaspace()
    trainer = trainers.BpeTrainer(
        vocab_size=1000, special_tokens=["<unk>"], limit_alphabet=80, show_progress=False
    )
    trained(tokenizer, trainer).add_tokens(["ﬁ Hod"])
    return tokenizer


LLAMA3_MARKS = ["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
FAMILIES = {
    "gpt2": lambda: byte_level(["<|endoftext|>"]),
    "roberta": roberta,
    "llama3": lambda: starting_with(
        byte_level(LLAMA3_MARKS, LLAMA3, ignore_merges=True), LLAMA3_MARKS[0]
    ),
    "qwen": qwen,
    "cased": lambda: byte_level(["<s>"], CASED),
    "llama2": lambda: with_byte_fallback(
        ["<s>", "</s>"],
        normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]),
    ),
    "mistral": lambda: with_byte_fallback(
        ["<s>", "</s>"], None, pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    ),
    "gemma": lambda: with_byte_fallback(
        ["<bos>", "<start_of_turn>", "<end_of_turn>"],
        normalizers.Replace(" ", "▁"),
        pre_tokenizers.Split(" ", "merged_with_previous"),
        strips=False,
    ),
    "bert": lambda: wordpiece(normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()),
    "stripped": lambda: wordpiece(
        normalizers.Sequence(
            [
                normalizers.NFKD(),
                normalizers.StripAccents(),
                normalizers.Lowercase(),
                normalizers.Replace(Regex(r"\d{2,}"), "0"),
                normalizers.Strip(),
            ]
        ),
        pre_tokenizers.Whitespace(),
    ),
    "unknown": lambda: with_unknown(fuses=False),
    "fused": lambda: with_unknown(fuses=True),
}


@functools.cache
def described(family):
    return FAMILIES[family]().to_str()


@functools.cache
def published(name, files=("*.json",)):
    """A model's folder, or None where there is no network."""
    from huggingface_hub import snapshot_download

    try:
        folder = Path(snapshot_download(name, allow_patterns=list(files)))
    except OSError:
        return None
    return folder


def folder_of(name, tmp_path):
    if name in FAMILIES:
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "tokenizer.json").write_text(described(name))
        return tmp_path / name
    return published(name) or pytest.skip(f"{name} cannot be fetched")


def reference_in(folder, parses_special=False):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = not parses_special
    return tokenizer


def assert_same_ids(folder, texts, parses_special=False, adds_special=True):
    request = {"parse_special": parses_special, "add_special": adds_special}
    [reply] = answers.text(request | {"tokenizer": str(folder), "texts": texts})
    assert "error" not in reply, reply
    expected = reference_in(folder, parses_special).encode_batch_fast(
        texts, add_special_tokens=adds_special
    )
    for text, ours, theirs in zip(texts, reply["ids"], expected, strict=True):
        if ours.tolist() != theirs.ids:
            pytest.fail(f"{text[:200]!a} gives {ours[:60].tolist()}, not {theirs.ids[:60]}")
    return [torch.tensor(each.ids, dtype=torch.long) for each in expected]
