import json
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from vocabularies import corpus, folder_of, reference_in


def megatron_documents(prefix):
    index = prefix.with_suffix(".idx").read_bytes()
    magic, version, code, count, marks = struct.unpack_from("<9sQBQQ", index)
    assert (magic, version, code, marks) == (b"MMIDIDX\0\0", 1, 8, count + 1)
    lengths = np.frombuffer(index, np.int32, count, 34)
    offsets = np.frombuffer(index, np.int64, count, 34 + 4 * count)
    assert np.frombuffer(index, np.int64, offset=34 + 12 * count).tolist() == list(range(marks))
    tokens = prefix.with_suffix(".bin").read_bytes()
    assert len(tokens) == 2 * lengths.sum()
    places = zip(lengths, offsets, strict=True)
    return [np.frombuffer(tokens, np.uint16, *place).tolist() for place in places]


def test_a_table_becomes_megatrons_files(command, tmp_path):
    folder = folder_of("gpt2", tmp_path)
    texts = [line for text in corpus() for line in text.splitlines()]
    pq.write_table(pa.table({"body": texts}), tmp_path / "a.parquet", row_group_size=300)
    words = ["tokenize", tmp_path / "a.parquet", "--tokenizer", folder, "--column", "body"]
    words += ["--output", tmp_path / "out"]
    assert "give --end-token" in command(*words, status=1).stderr
    done = command(*words, "--end-token", "<|endoftext|>")
    reference = reference_in(folder)
    end = reference.token_to_id("<|endoftext|>")
    expected = [[*each.ids, end] for each in reference.encode_batch(texts)]
    assert megatron_documents(tmp_path / "out") == expected
    assert done.stdout.startswith(f"{len(texts)} documents and {sum(map(len, expected))} tokens")
    assert str(len(texts)) in command("inspect", tmp_path / "out.bin").stdout.replace(",", "")


def test_a_bad_row_leaves_the_old_files(command, tmp_path):
    def run(texts, *more, status=0):
        rows = "".join(json.dumps({"text": text}) + "\n" for text in texts)
        (tmp_path / "a.jsonl").write_text(rows)
        words = ["--tokenizer", folder_of("gpt2", tmp_path), "--no-end-token", *more]
        done = command(
            "tokenize", tmp_path / "a.jsonl", "--output", tmp_path / "out", *words, status=status
        )
        return len(megatron_documents(tmp_path / "out")), done.stderr

    assert run(["one"]) == (1, "")
    count, complaint = run(["one", None, "three"], status=1)
    assert count == 1
    assert "null" in complaint
    assert run(["one", None, "three"], "--max-skipped", "1")[0] == 2
