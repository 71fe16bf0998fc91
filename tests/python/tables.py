"""Tars for the tests, and a table's reply as plain values."""

import io
import json
import tarfile

import torch


def tar_of(members, mode="w", form=tarfile.PAX_FORMAT):
    """Members are a dict or pairs. One that is text is a hard link to the member of that name."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode, format=form) as tar:
        for name, data in members.items() if isinstance(members, dict) else members:
            header = tarfile.TarInfo(name)
            if isinstance(data, str):
                header.type, header.linkname, data = tarfile.LNKTYPE, data, b""
            header.size = len(data)
            tar.addfile(header, io.BytesIO(data))
    return buffer.getvalue()


def plain_row(row):
    if isinstance(row, torch.Tensor):
        return row.numpy().tobytes()
    return row.encode() if isinstance(row, str) else row


def columns_in(reply):
    """Lists without their padding, and bytes for a ragged field."""
    assert "error" not in reply, reply["error"]
    columns = {}
    for batch in reply["batches"]:
        for name, field in batch.items():
            if name.endswith(".lengths"):
                continue
            if not isinstance(field, torch.Tensor):
                rows = [*map(plain_row, field)]
            elif f"{name}.lengths" in batch:
                lengths = batch[f"{name}.lengths"].tolist()
                rows = [row[:length] for row, length in zip(field.tolist(), lengths, strict=True)]
            else:
                rows = field.tolist()
            columns.setdefault(name, []).extend(rows)
    return columns


def check_errors(ask, cases):
    """Each case is a part of the message, and its request."""
    for (expected, _), reply in zip(cases, ask(*(case[1] for case in cases)), strict=True):
        assert expected in reply.get("error", "nothing was refused"), expected


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)
