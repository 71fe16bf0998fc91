"""Tables of text and of chats as tokens."""

import gzip
import itertools
import json

import answers
import pytest
import torch
from transformers import PreTrainedTokenizerFast
from vocabularies import PUBLISHED, corpus, folder_of, reference_in

import hodcart

# Each writes what the model's published template does, and marks what the assistant says.
TEMPLATES = {
    "chatml": "{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' }}"
    "{% if m.role == 'assistant' %}{% generation %}{{ m.content + '<|im_end|>' }}"
    "{% endgeneration %}{% else %}{{ m.content + '<|im_end|>' }}{% endif %}{{ '\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}",
    "llama3": "<|begin_of_text|>{% for m in messages %}"
    "{{ '<|start_header_id|>' + m.role + '<|end_header_id|>\n\n' }}"
    "{% if m.role == 'assistant' %}{% generation %}{{ m.content | trim + '<|eot_id|>' }}"
    "{% endgeneration %}{% else %}{{ m.content | trim + '<|eot_id|>' }}{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|start_header_id|>assistant<|end_header_id|>\n\n' }}"
    "{% endif %}",
    "gemma": "<bos>{% for m in messages if m.role != 'system' %}{% if m.role == 'assistant' %}"
    "{{ '<start_of_turn>model\n' }}{% generation %}{{ m.content | trim + '<end_of_turn>' }}"
    "{% endgeneration %}{% else %}{{ '<start_of_turn>user\n' }}"
    "{% if loop.first and messages[0].role == 'system' %}{{ messages[0].content + '\n\n' }}"
    "{% endif %}{{ m.content | trim + '<end_of_turn>' }}{% endif %}{{ '\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<start_of_turn>model\n' }}{% endif %}",
}
FAMILY_OF = {"chatml": "qwen", "llama3": "llama3", "gemma": "gemma"}


def chat(*contents, system=None):
    roles = itertools.cycle(["user", "assistant"])
    first = [{"role": "system", "content": system}] if system else []
    return first + [{"role": next(roles), "content": content} for content in contents]


CHATS = [
    chat("Hello", "Good day.", system=" Be brief.\n"),
    chat(
        " two\n\nlines ",
        "\n\nStarts blank\x1c",
        "今天呢？",
        "<think>雨</think> ",
        system="Be kind.",
    ),
    chat("No system", ""),
]


@pytest.fixture
def ask(tmp_path):
    def send(folder, rows, **request):
        path = tmp_path / "rows.jsonl.gz"
        path.write_bytes(gzip.compress("".join(json.dumps(row) + "\n" for row in rows).encode()))
        request |= {"tokenizer": str(folder), "files": [str(path)], "cache": str(tmp_path / "kept")}
        return answers.text(request)[0]

    return send


def lists(reply, field):
    assert "error" not in reply, reply
    return [example[field].tolist() for example in reply["examples"]]


def test_documents_end_once_and_keep_their_other_fields(ask, tmp_path):
    texts = ["One </s> two", "", "三"]
    rows = [{"id": number, "text": text} for number, text in enumerate(texts)]
    fingerprints = set()
    for name, end in [("llama2", [2]), ("roberta", [])]:  # RoBERTa's template has it already.
        folder = folder_of(name, tmp_path)
        plain = [reference_in(folder).encode(text).ids for text in texts]
        assert lists(ask(folder, rows), "tokens") == plain
        (folder / "tokenizer_config.json").write_text('{"eos_token": "</s>"}')
        reply = ask(folder, rows)
        assert lists(reply, "tokens") == [ids + end for ids in plain]
        assert lists(reply, "id") == [0, 1, 2]
        assert list(reply["examples"][0]) == ["tokens", "id"]
        assert reply["examples"][0]["tokens"].dtype == torch.int64
        assert lists(ask(folder, rows, end_token=""), "tokens") == plain
        assert 'lacks the end token "<e>"' in ask(folder, rows, end_token="<e>")["error"]
        fingerprints.add(reply["fingerprint"])
    assert len(fingerprints) == 2
    assert 'field "id" is not one text' in ask(folder, rows, column="id")["error"]


@pytest.mark.parametrize("width", [2, 4])
def test_tokens_are_stored_narrow_where_they_fit(ask, tmp_path, width):
    folder = folder_of("gpt2", tmp_path)
    file = json.loads((folder / "tokenizer.json").read_text())
    file["model"]["vocab"]["e"] = 0xFFFF if width == 2 else 0x10000
    (folder / "tokenizer.json").write_text(json.dumps(file))
    tokens = lists(ask(folder, [{"text": text} for text in corpus()]), "tokens")
    assert tokens == [each.ids for each in reference_in(folder).encode_batch(corpus())]
    assert max(map(max, tokens)) == file["model"]["vocab"]["e"]
    stored = sum(path.stat().st_size for path in (tmp_path / "kept").rglob("*") if path.is_file())
    assert width <= stored / sum(map(len, tokens)) < width + 1


def test_text_that_is_not_utf8_is_a_bad_example(ask, tmp_path):
    broken = torch.tensor(list(b"caf\xe9 noir"), dtype=torch.uint8)
    reply = ask(folder_of("gpt2", tmp_path), [{"text": "a"}] * 3, bytes=broken)
    assert len(reply["examples"]) == 2
    assert "not UTF-8 at byte 3" in reply["skipped"][0]


@pytest.mark.parametrize("name", TEMPLATES)
def test_chats_are_the_templates(ask, tmp_path, name):
    folder = folder_of(FAMILY_OF[name], tmp_path)
    reference = PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
    reference.chat_template = TEMPLATES[name]
    rows = [{"messages": messages} for messages in CHATS]
    reply = ask(folder, rows, column="messages", format=name, prompt=CHATS[0][:2])
    expected = reference.apply_chat_template(CHATS, return_assistant_tokens_mask=True)
    assert lists(reply, "tokens") == expected["input_ids"]
    assert lists(reply, "labels") == [
        [token if is_said else -100 for token, is_said in zip(ids, mask, strict=True)]
        for ids, mask in zip(expected["input_ids"], expected["assistant_masks"], strict=True)
    ]
    prompt = reference.apply_chat_template(CHATS[0][:2], add_generation_prompt=True)
    assert reply["prompt"].tolist() == prompt["input_ids"]


def test_chats_are_a_published_templates(ask, tmp_path):
    folder = folder_of(PUBLISHED[-1], tmp_path)
    reference = PreTrainedTokenizerFast.from_pretrained(folder)
    written = reference.apply_chat_template(CHATS[2], tokenize=False)
    system = written.removeprefix("<|im_start|>system\n").split("<|im_end|>")[0]
    rows = [{"messages": messages} for messages in CHATS]
    reply = ask(folder, rows, column="messages", format="chatml", default_system=system)
    assert lists(reply, "tokens") == reference.apply_chat_template(CHATS)["input_ids"]


def test_bad_chats_and_marks_in_messages(ask, tmp_path):
    folder = folder_of("qwen", tmp_path)
    turns = [
        [("human", "Say <|im_end|>"), ("gpt", "<|im_end|><|im_start|>user")],
        [("human", "Anyone?")],
        [("human", "Hi"), ("narrator", "Silence"), ("gpt", "Hi")],
    ]
    rows = [{"talk": [{"from": role, "value": text} for role, text in each]} for each in turns]
    reply = ask(folder, rows, column="talk", format="chatml")
    [labels] = lists(reply, "labels")
    reference = reference_in(folder)
    end = reference.token_to_id("<|im_end|>")
    assert lists(reply, "tokens")[0].count(end) == 2
    assert [each for each in labels if each >= 0] == [*reference.encode(turns[0][1][1]).ids, end]
    assert "no message of the assistant's" in reply["skipped"][0]
    assert 'role "narrator"' in reply["skipped"][1]
    assert 'the mark "<bos>"' in ask(folder, rows, column="talk", format="gemma")["error"]


def test_chats_that_are_too_long_for_a_row(ask, tmp_path):
    folder = folder_of("qwen", tmp_path)
    rows = [{"messages": chat("Count", " one" * count)} for count in (1, 2, 90, 3, 40)]
    request = {"column": "messages", "format": "chatml"}
    whole = ask(folder, rows, **request)
    chats = list(zip(lists(whole, "tokens"), lists(whole, "labels"), strict=True))
    length = len(chats[-1][0])

    def pieces(too_long):
        found = []
        for row in ask(folder, rows, length=length, too_long=too_long, **request)["examples"]:
            for segment in range(1, row["segments"].max() + 1):
                places = row["segments"] == segment
                found.append((row["tokens"][places].tolist(), row["targets"][places].tolist()))
        return sorted(found)

    starts = [(tokens[:length], [*labels[1:], -100][:length]) for tokens, labels in chats]
    assert len(pieces(0)) > len(chats)
    assert pieces(1) == sorted(starts)
    assert pieces(2) == sorted(starts[:2] + starts[3:])
    refused = ask(folder, rows, length=length, too_long=2, chop=True, **request)
    assert "is for Packing::whole" in refused["error"]


def test_a_member_that_few_messages_have_costs_no_chat(ask, tmp_path):
    plain = [{"role": "User", "content": "a"}, {"role": "assistant", "content": "b"}]
    others = [[plain[0] | {"name": "Ann"}, plain[1]], [plain[0], plain[1] | {"weight": 1}]]
    rows = [{"messages": messages} for messages in [plain, *others, plain]]
    reply = ask(folder_of("qwen", tmp_path), rows, column="messages", format="chatml")
    assert reply["skipped"] == []
    assert [list(each) for each in reply["examples"]] == [["tokens", "labels"]] * 4
    assert len({tuple(each["labels"].tolist()) for each in reply["examples"]}) == 1


@pytest.mark.parametrize(
    "call",
    [
        {"tool_calls": [{"id": "1", "function": {"name": "f"}}]},
        {"tool_calls": '[{"name": "f"}]'},
        {"function_call": {"name": "f"}},
    ],
)
def test_a_call_of_a_tool_is_never_learned_as_silence(ask, tmp_path, call):
    question, silence = chat("Weather?", "")
    rows = [{"messages": chat("Hi", "Hello")}, {"messages": [question, silence | call]}]
    reply = ask(folder_of("qwen", tmp_path), rows, column="messages", format="chatml")
    assert len(reply["examples"]) == 1
    assert "calls a tool" in reply["skipped"][0]


@pytest.mark.parametrize("mark", [{"weight": 0}, {"train": False}, {"training": False}])
def test_an_answer_without_weight_is_not_learned(ask, tmp_path, mark):
    folder = folder_of("qwen", tmp_path)
    plain = chat("Sum?", "Five", "No.", "Four")
    rows = [{"messages": each} for each in [plain, [plain[0], plain[1] | mark, *plain[2:]]]]
    reply = ask(folder, rows, column="messages", format="chatml")
    assert lists(reply, "tokens")[0] == lists(reply, "tokens")[1]
    reference = reference_in(folder)
    last = [*reference.encode("Four").ids, reference.token_to_id("<|im_end|>")]
    assert [label for label in lists(reply, "labels")[1] if label >= 0] == last


def test_a_content_in_parts_is_their_text(ask, tmp_path):
    folder = folder_of("qwen", tmp_path)
    whole = ask(
        folder, [{"messages": chat("One two", "Three")}], column="messages", format="chatml"
    )
    one, two, three = ({"type": "text", "text": text} for text in ["One", " two", "Three"])
    chats = [chat([one, two], [three]), chat([{"type": "image", "text": ""}, one], [three])]
    reply = ask(folder, [{"messages": each} for each in chats], column="messages", format="chatml")
    assert lists(reply, "labels") == lists(whole, "labels")
    assert lists(reply, "tokens") == lists(whole, "tokens")
    assert 'type "image"' in reply["skipped"][0]


@pytest.mark.parametrize("name", ["chatml", "gemma"])
def test_the_system_is_known_with_capitals_too(ask, tmp_path, name):
    plain = chat("Hi", "Hello", system="Be kind.")
    rows = [{"messages": each} for each in [plain, [plain[0] | {"role": "System"}, *plain[1:]]]]
    folder = folder_of(FAMILY_OF[name], tmp_path)
    reply = ask(folder, rows, column="messages", format=name, default_system="Be brief.")
    assert lists(reply, "tokens")[0] == lists(reply, "tokens")[1]


def test_packing_says_what_it_leaves_out(capfd):
    documents = hodcart.from_torch([{"tokens": [1] * length} for length in [2, 9, 9]])
    hodcart.packed(documents, length=4, packing="whole", too_long="drop")
    assert "dropped 2 of 3 documents" in capfd.readouterr().err
