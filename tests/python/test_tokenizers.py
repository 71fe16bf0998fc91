"""Ids and texts against Hugging Face's tokenizers."""

import codecs
import json

import answers
import pytest
import torch
from tokenizers import Regex, Tokenizer, pre_tokenizers
from vocabularies import (
    FAMILIES,
    GPT2,
    LLAMA3,
    PUBLISHED,
    QWEN,
    assert_same_ids,
    corpus,
    described,
    folder_of,
    random_texts,
    reference_in,
)


@pytest.fixture
def written(tmp_path):
    def write(text, name="tokenizer.json"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path

    return write


@pytest.mark.parametrize("name", [*FAMILIES, *PUBLISHED])
def test_ids_and_texts_are_the_references(tmp_path, name):
    folder = folder_of(name, tmp_path)
    assert_same_ids(folder, corpus() + random_texts())
    ids = assert_same_ids(folder, random_texts(), parses_special=True, adds_special=False)
    reference = reference_in(folder)
    size = reference.get_vocab_size()
    torch.manual_seed(0)
    ids = [*ids[:500], *torch.randint(size, (200, 9)), *torch.randint(300, (200, 5))]
    request = {"tokenizer": str(folder), "ids": ids}
    replies = answers.text(request, request | {"skip_special": False})
    for skips, reply in zip((True, False), replies, strict=True):
        assert reply["size"] == size
        assert reply["texts"] == reference.decode_batch([each.tolist() for each in ids], skips)


BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
SPLITTERS = [
    *(
        pre_tokenizers.Split(Regex(r"[\s[.,]]|\d"), how, invert)
        for how in BEHAVIORS
        for invert in (False, True)
    ),
    pre_tokenizers.Digits(individual_digits=True),
    pre_tokenizers.Sequence([pre_tokenizers.Digits(), pre_tokenizers.Punctuation("contiguous")]),
    pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace(prepend_scheme="first")]
    ),
]


@pytest.mark.parametrize("splitter", SPLITTERS, ids=range(len(SPLITTERS)))
def test_splitters(written, splitter):
    tokenizer = Tokenizer.from_str(described("mistral"))
    tokenizer.pre_tokenizer = splitter
    assert_same_ids(written(tokenizer.to_str()), random_texts()[:1000], parses_special=True)


@pytest.mark.parametrize("pattern", [GPT2, LLAMA3, QWEN], ids=["gpt2", "llama3", "qwen"])
def test_a_scanner_cuts_where_its_pattern_does(written, pattern):
    # Each word that the pattern gives is one token, so any other cut changes the ids.
    splitter = pre_tokenizers.Split(Regex(pattern), "isolated")
    words = {word for text in random_texts() for word, _ in splitter.pre_tokenize_str(text)}
    vocab = {word: number for number, word in enumerate(sorted(words))}
    model = {"type": "BPE", "ignore_merges": True, "vocab": vocab, "merges": []}
    for spelling in (pattern, f"(?:{pattern})"):  # Only PCRE2 takes the second.
        split = {"pattern": {"Regex": spelling}, "behavior": "Isolated", "invert": False}
        file = {"model": model, "pre_tokenizer": split | {"type": "Split"}}
        assert_same_ids(written(json.dumps(file)), random_texts())


@pytest.mark.parametrize("name", ["gpt2", "qwen", "llama2", "bert"])
def test_one_long_word(tmp_path, name):
    # A quadratic step would take minutes on these.
    texts = ["e" * 300_000, "tensor" * 50_000, "a" + "\u0301\u0323" * 100_000, " " * 300_000 + "x"]
    assert_same_ids(folder_of(name, tmp_path), texts)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model": {"type": "Unigram", "vocab": []}}, 'model "Unigram"'),
        ({"model": {"unk_id": 0, "vocab": []}}, 'model "Unigram"'),
        ({"normalizer": {"type": "Precompiled"}}, 'normalizer "Precompiled"'),
        ({"pre_tokenizer": {"type": "UnicodeScripts"}}, 'pre-tokenizer "UnicodeScripts"'),
        ({"post_processor": {"type": "Other"}}, 'post-processor "Other"'),
        ({"decoder": {"type": "CTC"}}, 'decoder "CTC"'),
        ({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": r"\w+"}}}, r"it has \w"),
        ({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "a*"}}}, "an empty text"),
        ({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": r"\p{Han}"}}}, '"Han"'),
        ({"model": {"vocab": {}, "merges": [], "end_of_word_suffix": "</w>"}}, "end_of_word"),
        ({"model": {"vocab": {}, "merges": [], "dropout": 0.1}}, "dropout"),
        ({"model": {"vocab": {"a": 0}, "merges": ["a a"]}}, 'needs the token "aa"'),
        ({"model": {"vocab": {"a": 0, "b": 0}, "merges": []}}, "twice"),
        ({"model": {"vocab": {"a": 1 << 40}, "merges": []}}, "ids are below"),
        ({"model": None}, 'lacks "model"'),
    ],
)
def test_what_is_not_known_is_refused_by_name(written, change, named):
    folder = written(json.dumps(json.loads(described("gpt2")) | change))
    [reply] = answers.text({"tokenizer": str(folder)})
    assert named in reply["error"]
    assert "tokenizer.json" in reply["error"]


def test_the_folder_names_the_end_token(written, tmp_path):
    def ask(**request):
        return answers.text({"tokenizer": str(tmp_path)} | request)[0]

    assert "has no tokenizer.json" in ask()["error"]
    written(codecs.BOM_UTF8 + described("llama2").encode())
    assert ask()["end_token"] == -1
    written('{"bos_token_id": 1, "eos_token_id": [7, 8]}', "config.json")
    assert ask()["end_token"] == 7
    written('{"eos_token": {"lstrip": false, "content": "<s>"}}', "special_tokens_map.json")
    assert ask()["end_token"] == 1
    written(json.dumps({"model_max_length": 10**30, "eos_token": "</s>"}), "tokenizer_config.json")
    assert ask()["end_token"] == 2
    assert ask(ids=[torch.tensor([5, -100])])["error"] == "no token has the id -100"
    written('{"eos_token": "<end>"}', "tokenizer_config.json")
    assert 'lacks the end token "<end>"' in ask()["error"]
