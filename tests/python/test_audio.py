"""Waveforms against soundfile and soxr, and files that are bad."""

import io
import struct
import tarfile

import answers
import numpy as np
import pytest
import soxr
import torch
from sounds import FORMATS, mono, sound, written


def assert_near(ours, expected, tolerance):
    torch.testing.assert_close(ours, torch.as_tensor(expected), rtol=0, atol=tolerance)


@pytest.mark.parametrize("kind", FORMATS)
def test_channels_are_averaged_and_resampled(hear, kind):
    rates = [48000, 16000, 8000] if kind == "opus" else [44100, 16000, 8000]
    clips = [written(sound(1.3, rate, 1 + (rate > 8000)), kind, rate) for rate in rates]
    reply = hear(clips, lengths=True)
    for data, rate, [ours], length in zip(
        clips, rates, reply["batches"], reply["lengths"], strict=True
    ):
        assert_near(
            ours, soxr.resample(mono(data), rate, 16000) if rate != 16000 else mono(data), 2e-6
        )
        assert length == len(ours)


@pytest.mark.parametrize("kind", ["wav", "flac", "ogg", "opus", "mp3"])
@pytest.mark.parametrize("rate", [16000, 48000, 22050, 8000])
def test_a_window_is_a_part_of_the_whole(hear, kind, rate):
    if (kind, rate) == ("opus", 22050):
        pytest.skip("Opus has no such rate")
    clips = [written(sound(4, rate, 2), kind, rate)]
    [[whole]] = hear(clips)["batches"]
    assert_near(hear(clips, seconds=0.5)["batches"][0][0], whole[:8000], 2e-5)
    request = {"seconds": 0.5, "random": True, "epochs": 12}
    windows = hear(clips, **request)["batches"]
    starts = set()
    for [window] in windows:
        start = int((whole.unfold(0, 40, 1) - window[:40]).abs().sum(1).argmin())
        # After a seek, Opus only converges to the same samples.
        assert_near(window, whole[start : start + 8000], 2e-3 if kind == "opus" else 2e-5)
        starts.add(start)
    assert len(starts) == 12
    assert max(starts) - min(starts) > 28000
    torch.testing.assert_close(
        hear(clips, workers=0, **request)["batches"], windows, rtol=0, atol=0
    )


def test_padding_is_silence(hear):
    clips = [written(sound(seconds)) for seconds in (0.1, 0.3)]
    for request, length in [({}, 4800), ({"seconds": 0.2, "pad": True}, 3200)]:
        [batch] = hear(clips, batch_size=2, **request)["batches"]
        assert_near(batch[0], np.pad(mono(clips[0]), (0, length - 1600)), 0)
        assert_near(batch[1], mono(clips[1])[:length], 0)


def with_flac_length(data, change):
    [field] = struct.unpack_from(">Q", data, 18)
    return data[:18] + struct.pack(">Q", field >> 36 << 36 | change(field % 2**36)) + data[26:]


def with_wav_size(data, size):
    place = data.index(b"data") + 4
    return data[:place] + struct.pack("<I", size) + data[place + 4 :]


@pytest.mark.parametrize("request_", [{}, {"seconds": 0.1}], ids=["whole", "window"])
def test_a_bad_file_names_itself(hear, request_):
    whole = {kind: written(sound(2), kind) for kind in FORMATS}
    flac, cut = whole["flac"], "cut short"
    cases = [
        (data[: int(len(data) * part)], cut) for data in whole.values() for part in (0.6, 0.95)
    ]
    cases += [(data[:30], cut) for data in whole.values()]
    cases += [
        (b"", "an empty file"),
        (b"<html>Not found</html>", 'begins with "<html>Not fo"'),
        (b"\0\0\0\x20ftypM4A \0\0", "but MP4 or M4A"),
        (written(sound(0), "wav"), "no samples"),
        (written(np.full(99, np.nan, np.float32)), "NaN"),
        (written(sound(3.1), "mp3"), "longer than max_seconds, 3"),
        (with_flac_length(flac, lambda _: 2**35), "longer than max_seconds"),
        (
            with_flac_length(flac, lambda length: length + 1),
            "gives 32001 samples, but it has fewer",
        ),
        (
            with_flac_length(flac, lambda length: length // 2),
            "gives 16000 samples, but it has more",
        ),
        (with_wav_size(whole["wav"], 1000), "gives 1000 bytes of samples, but 64000 follow"),
        (whole["ogg"] + whole["ogg"], "several Ogg streams"),
    ]
    reply = hear([data for data, _ in cases], max_seconds=3, lengths=True, **request_)
    assert reply["batches"] == []
    for number, ((_, part), message) in enumerate(zip(cases, reply["skipped"], strict=True)):
        assert f"{number:03}.clip" in message
        assert part in message


def test_files_as_other_programs_write_them(hear):
    wav, flac = (written(sound(2), kind) for kind in ("wav", "flac"))
    tag = b"ID3\4\0\0\0\0\1\0" + bytes(128)
    clips = [
        with_wav_size(wav, 0xFFFFFFFF),
        wav + b"LIST\4\0\0\0INFO",
        with_flac_length(flac, lambda _: 0),
        tag + flac + b"TAG" + bytes(125),
    ]
    reply = hear(clips)
    assert reply["skipped"] == []
    for [ours], source in zip(reply["batches"], [wav, wav, flac, flac], strict=True):
        assert_near(ours, mono(source), 0)


def test_an_mp3_without_a_count_of_frames_is_read_whole(hear):
    # Its first frames are the largest, so a length that is estimated from them is far too short.
    samples = np.concatenate([sound(0.5), np.zeros((80000, 1), np.float32), sound(0.5)])
    data = written(samples, "mp3", bitrate_mode="VARIABLE", compression_level=0.1)
    second_frame = data.index(data[:2], data.index(b"LAME"))
    [[ours]] = hear([data[second_frame:] + b"TAG" + bytes(125)])["batches"]
    assert len(samples) <= len(ours) < len(samples) + 2400
    assert ours[-6000:].abs().max() > 0.1


def test_manifests_shards_and_parquet(parquet, tmp_path):
    clips = {"a.wav": written(sound(0.2)), "b.wav": b"no sound"}
    with tarfile.open(tmp_path / "clips.tar", "w") as tar:
        for name, data in clips.items():
            (tmp_path / name).write_bytes(data)
            header = tarfile.TarInfo(name)
            header.size = len(data)
            tar.addfile(header, io.BytesIO(data))
    (tmp_path / "list.csv").write_text("path,word\na.wav,yes\nb.wav,no\ngone.wav,no\n")
    table = parquet({"audio": [{"bytes": data, "path": name} for name, data in clips.items()]})
    requests = [
        {"table": [str(tmp_path / "list.csv")], "root": str(tmp_path)},
        {"shards": [str(tmp_path / "clips.tar")], "field": "wav"},
        {"table": [table], "field": "audio"},
    ]
    replies = answers.audio(*[each | {"max_tokens": 4000} for each in requests])
    for reply, name in zip(replies, ["b.wav", "clips.tar/b.wav", "t.parquet"], strict=True):
        assert_near(reply["batches"][0][0], mono(clips["a.wav"]), 0)
        assert any(name in message and "not WAV" in message for message in reply["skipped"])
    assert any("gone.wav" in message for message in replies[0]["skipped"])


def test_max_tokens_counts_frames(hear):
    draw = np.random.default_rng(0)
    clips = [written(sound(draw.uniform(0.1, 1), 8000), "flac", 8000) for _ in range(40)]
    reply = hear(clips, mel={"whisper": 80}, max_tokens=300, batch_size=40, lengths=True)
    assert reply["lengths"] == [2 * len(mono(data)) // 160 for data in clips]
    assert sum(map(len, reply["batches"])) == 40
    assert 200 < max(len(batch) * batch.size(2) for batch in reply["batches"]) <= 300


@pytest.mark.parametrize(
    ("options", "part"),
    [
        ({"pad": True}, "need `seconds`"),
        ({"time_masks": 1}, "`masks` need `mel`"),
        ({"rate": 8000, "mel": {"whisper": 80}}, "a rate of 16000"),
        ({"mel": {"f_max": 9000.0}}, "f_max"),
        ({"mel": {"win_length": 401}}, "win_length"),
        ({"field": "sound"}, 'no field "sound"'),
    ],
)
def test_bad_options(hear, options, part):
    assert part in hear([written(sound())], **options)["error"]
