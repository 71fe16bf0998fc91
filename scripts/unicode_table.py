"""Writes what Hugging Face's tokenizers believes of each character, as a table for hodcart::text.

Its parts know different versions of Unicode, so each property is asked of the part that uses it.

usage: ./dev exec python scripts/unicode_table.py > runtime/decoders/text/src/unicode_table.inc
"""

import itertools
import textwrap

import tokenizers
from tokenizers import Regex, normalizers, pre_tokenizers

CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
EVERYTHING = "".join(CHARACTERS)
# The order is that of `category_names` in unicode.hpp.
CATEGORIES = (
    "Cn Cc Cf Co Lu Ll Lt Lm Lo Nd Nl No Mn Mc Me Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Zs Zl Zp"
)
FIRST_FLAG = 5


def removed_by(normalizer: normalizers.Normalizer) -> set[str]:
    return set(CHARACTERS) - set(normalizer.normalize_str(EVERYTHING))


def matching(pattern: str) -> set[str]:
    return removed_by(normalizers.Replace(Regex(pattern), ""))


def changes(normalizer: normalizers.Normalizer) -> dict[str, str]:
    results = ((each, normalizer.normalize_str(each)) for each in CHARACTERS)
    return {each: result for each, result in results if result != each}


def cut_into(splitter: pre_tokenizers.PreTokenizer, pieces: int) -> set[str]:
    return {each for each in CHARACTERS if len(splitter.pre_tokenize_str(f"a{each}a")) == pieces}


def bert(*, clean_text: bool = False, strip_accents: bool = False) -> normalizers.Normalizer:
    return normalizers.BertNormalizer(clean_text, False, strip_accents, False)


def flags() -> list[set[str]]:
    """In the order of `Property` in unicode.hpp."""
    nfd = normalizers.NFD()
    decomposed = changes(nfd)
    whole = [each for each in CHARACTERS if each not in decomposed]
    # The marks of the highest and the lowest combining class change places with any other.
    reordered = {
        each for each in whole if nfd.normalize_str(f"\u0345{each}\u0334") != f"\u0345{each}\u0334"
    }
    spaces = matching(r"\s")
    if spaces != cut_into(pre_tokenizers.WhitespaceSplit(), 2):
        raise RuntimeError("the patterns and the splitters disagree on white space")
    return [
        spaces,
        cut_into(pre_tokenizers.Whitespace(), 1),
        cut_into(pre_tokenizers.Digits(), 3),
        cut_into(pre_tokenizers.Punctuation(), 3),
        removed_by(bert(clean_text=True)) - {each for each in spaces if bert_keeps(each)},
        removed_by(bert(strip_accents=True)) - set(decomposed),
        removed_by(normalizers.StripAccents()),
        reordered | {each for parts in decomposed.values() for each in parts[1:]},
        {parts[0] for parts in decomposed.values()},
        set(changes(normalizers.NFC())),
        set(decomposed),
        set(changes(normalizers.NFKC())),
        set(changes(normalizers.NFKD())),
    ]


def bert_keeps(character: str) -> bool:
    return bool(bert(clean_text=True).normalize_str(character))


def main() -> None:
    properties = [0] * 0x110000
    for number, category in enumerate(CATEGORIES.split()[1:], 1):
        for each in matching(rf"\p{{{category}}}"):
            properties[ord(each)] = number
    lower = changes(normalizers.Lowercase())
    for bit, members in enumerate([*flags(), set(lower)], FIRST_FLAG):
        for each in members:
            properties[ord(each)] |= 1 << bit

    def described(code: int) -> tuple[int, int]:
        return properties[code], ord(lower.get(chr(code), chr(code))[0]) - code

    runs = (
        f"{{{next(codes):#x},{bits:#x},{step}}},"
        for (bits, step), codes in itertools.groupby(range(0x110000), described)
    )
    print(f"// scripts/unicode_table.py made this with tokenizers {tokenizers.__version__}.")
    print(textwrap.fill(" ".join(runs), 100))


if __name__ == "__main__":
    main()
