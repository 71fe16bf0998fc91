"""Every code point, in a few contexts, against Hugging Face's tokenizers."""

import json
import os

import pytest
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers
from vocabularies import CASED, FAMILIES, LLAMA3, PUBLISHED, assert_same_ids, folder_of

# Planes 4 to 13 have no characters yet, and planes 15 and 16 are all alike.
IS_THOROUGH = "HODCART_THOROUGH" in os.environ
CODES = [
    code
    for code in range(0x110000)
    if not 0xD800 <= code < 0xE000
    and (IS_THOROUGH or code < 0x20000 or 0x2F800 <= code < 0x2FA20 or code % 61 == 0)
]


def in_context(context):
    texts = [context.replace("@", chr(code)) for code in CODES]
    return ["".join(texts[start : start + 16]) for start in range(0, len(texts), 16)]


@pytest.mark.parametrize("name", [*FAMILIES, *PUBLISHED] if IS_THOROUGH else ["qwen", "bert"])
def test_families(tmp_path, name):
    assert_same_ids(folder_of(name, tmp_path), in_context("a@b @1@\n"))


def saved(tmp_path, normalizer=None, splitter=None):
    """A tokenizer whose ids show each byte, and where each word starts."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({each: number for number, each in enumerate(alphabet)}, []))
    tokenizer.normalizer = normalizer
    last = pre_tokenizers.ByteLevel(add_prefix_space=True, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([splitter, last] if splitter else [last])
    (tmp_path / "tokenizer.json").write_text(json.dumps(json.loads(tokenizer.to_str())))
    return tmp_path


@pytest.mark.parametrize("name", ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents"])
def test_normalizers(tmp_path, name):
    folder = saved(tmp_path, getattr(normalizers, name)())
    assert_same_ids(folder, in_context("e@\u0323@\u0307가@"))


SPLITTERS = {
    "scanned": pre_tokenizers.Split(Regex(LLAMA3), "isolated"),
    "pattern": pre_tokenizers.Split(Regex(CASED), "isolated"),
    "words": pre_tokenizers.Whitespace(),
    "digits": pre_tokenizers.Digits(),
    "bert": pre_tokenizers.BertPreTokenizer(),
}


@pytest.mark.parametrize("name", SPLITTERS)
def test_splitters(tmp_path, name):
    assert_same_ids(saved(tmp_path, splitter=SPLITTERS[name]), in_context("a@1'@"))
