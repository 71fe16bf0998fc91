"""Words that espeak-ng says, heard by the sample and by a pretrained Whisper."""

import os
import subprocess

import pytest
import soundfile
import soxr
from vocabularies import ROOT, published


@pytest.fixture(scope="module")
def spoken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spoken")
    if subprocess.run([ROOT / "scripts/speak-words", folder], timeout=300).returncode != 0:
        pytest.skip("espeak-ng cannot be had")
    return folder


def test_the_sample_knows_words_of_other_speakers(build, spoken):
    words = [build / "samples/spoken_words", "--manifest", spoken / "words.csv"]
    said = subprocess.run(words, capture_output=True, text=True, check=True).stdout
    print(said)
    assert float(said.split("%")[0]) > 80


@pytest.mark.skipif("HODCART_THOROUGH" not in os.environ, reason="it fetches a model")
def test_whisper_hears_the_same_words(hear, spoken):
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    folder = published("openai/whisper-tiny", ("*.json", "*.txt", "model.safetensors"))
    model = WhisperForConditionalGeneration.from_pretrained(folder)
    processor = WhisperProcessor.from_pretrained(folder)
    paths = sorted(spoken.glob("*-m3-130.wav"))
    waves = [soxr.resample(*soundfile.read(path, dtype="float32"), 16000) for path in paths]
    theirs = processor(waves, sampling_rate=16000, return_tensors="pt").input_features
    request = {"mel": {"whisper": 80}, "seconds": 30, "pad": True, "batch_size": len(paths)}
    [ours] = hear([path.read_bytes() for path in paths], **request)["batches"]
    heard, expected = (
        processor.batch_decode(model.generate(each, language="en", max_new_tokens=6), True)
        for each in (ours, theirs)
    )
    print(heard)
    assert heard == expected
    assert len(set(heard)) > 5
