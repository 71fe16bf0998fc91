"""Runs the package on a test's request, and gives its batches or its error as a dict."""

import functools
import shutil

import torch

import hodcart
from hodcart import _options


def options_in(request, kind):
    given = {
        name: value
        for name, value in request.items()
        if name != "cache_bytes" or kind is _options.ImageOptions
    }
    if kind is not _options.ImageOptions and "block_bytes" in request:
        given["cache_bytes"] = request["block_bytes"]
    return {name: value for name, value in given.items() if name in kind.__optional_keys__}


def picked(request, *names):
    return {name: request[name] for name in names if name in request}


def answering(answer):
    @functools.wraps(answer)
    def answer_all(*requests):
        replies = []
        for request in requests:
            replies.append({"skipped": [], "progress": []})
            try:
                answer(request, replies[-1])
            except hodcart.Error as error:
                replies[-1] = {"error": str(error), "kind": error.kind}
        return replies

    return answer_all


def skipping(reply):
    return {
        "on_error": "skip",
        "max_skipped": 1 << 20,
        "on_skip": lambda example: reply["skipped"].append(example.message),
    }


def shard_options(request, reply):
    return options_in(request, _options.TarShardOptions) | {
        "progress": lambda done, total: reply["progress"].append(done)
    }


def replace_file(request):
    if "replacement" in request:
        shutil.copyfile(request["replacement"], request["replaced"])


@answering
def tables(request, reply):
    if "shards" in request:
        dataset = hodcart.tar_shards(
            request["shards"], request.get("members", []), **shard_options(request, reply)
        )
    else:
        dataset = hodcart.table_files(
            request.get("files", []), **options_in(request, _options.TableOptions)
        )
    if "classes_of" in request:
        reply["classes"] = dataset.classes(request["classes_of"])
    if "cached" in request:
        dataset = hodcart.cached(dataset, request["cached"])
    if "packed" in request:
        dataset = hodcart.packed(dataset, length=request["packed"])
    options = {"batch_size": 1 << 20, "workers": 2, "lanes": 2} | skipping(reply)
    order = "streamed" if "streamed" in request else "sequential"
    loader = hodcart.Loader(
        dataset, order=order, **options | picked(request, "batch_size", "max_tokens")
    )
    if "warm" in request:
        loader.batch(0, 0)
    replace_file(request)
    reply["batches"] = [dict(batch) for batch in loader.epoch(0)]


def augment_step(step):
    options = {name: value for name, value in step.items() if name not in ("name", "p", "bilinear")}
    if "bilinear" in step:
        options["interpolation"] = "bilinear"
    makers = {
        "jitter": hodcart.color_jitter,
        "affine": hodcart.random_affine,
        "grey": hodcart.random_grayscale,
        "blur": hodcart.gaussian_blur,
        "rotation": hodcart.random_rotation,
        "rand": hodcart.rand_augment,
        "trivial": hodcart.trivial_augment,
        "erasing": hodcart.random_erasing,
    }
    if step["name"] in makers:
        return makers[step["name"]](probability=step.get("p", 1), **options)
    if step["name"] == "invert":
        return lambda image, random: ~image if random.bernoulli(step.get("p", 1)) else image
    return lambda image: image.transpose(1, 2)


def image_options(request):
    options = options_in(request, _options.ImageOptions)
    crops = {"random": "random_resized", "scaled": "random", "own": "own_size"}
    return options | {
        "crop": crops.get(request.get("crop"), request.get("crop")),
        "dtype": torch.uint8 if "bytes" in request else torch.float32,
        "augment": [*map(augment_step, request.get("augment", []))],
    }


def repeated(request, options):
    """The same file again and again, with its mask, boxes and points if it has any."""
    count = request.get("count", 1)
    tensors = {"label": torch.arange(count) % 5}
    targets = {name: name for name in ("mask", "boxes", "points") if name in request}
    for name, key in ({"image": "encoded"} | targets).items():
        value = request[key]
        one = (
            torch.tensor(bytearray(value), dtype=torch.uint8) if isinstance(value, bytes) else value
        )
        tensors[name] = one.expand(count, *one.shape)
    if "points" in targets:
        targets["mirrored_points"] = [1, 0, *range(2, len(request["points"]))]
    return hodcart.decoded_images(hodcart.tensor_dataset(tensors), "image", **options, **targets)


def decoded_field(request, options):
    if "tensors" in request:
        source = hodcart.tensor_dataset(request["tensors"])
    elif "files" in request:
        source = hodcart.file_dataset(request["files"])
    elif "table" in request:
        source = hodcart.table_files(request["table"])
    else:
        source = hodcart.tar_shards(request["shards"], request["members"])
    if "views" in request:
        views = {name: image_options(own) for name, own in request["views"].items()}
        return hodcart.image_views(source, request["field"], views)
    targets = dict(request.get("targets", {}))
    targets["box_format"] = "xywh" if targets.pop("xywh", False) else "xyxy"
    return hodcart.decoded_images(source, request["field"], **options, **targets)


def labelled_images(request, options, reply):
    if "folder" in request:
        return hodcart.ImageFolder(
            request["folder"], **options, **picked(request, "classes", "extensions")
        )
    if "listed" in request:
        return hodcart.image_files(request["listed"], request.get("labels", []), **options)
    own = picked(request, "picture", "label", "classes")
    return hodcart.ImageShards(
        request.get("shards", []), shards=shard_options(request, reply), **options, **own
    )


def image_dataset(request, reply):
    options = image_options(request)
    if "encoded" in request:
        return repeated(request, options)
    if "field" in request:
        return decoded_field(request, options)
    if "members" in request:
        members = hodcart.tar_shards(
            request["shards"], request["members"], **shard_options(request, reply)
        )
        return hodcart.decoded_images(members, request["members"][0], **options)
    if "masks" in request:
        own = picked(request, "names", "picture_suffix", "mask_suffix")
        return hodcart.images_with_masks(request["pictures"], request["masks"], **options, **own)
    if "coco" in request:
        coco = hodcart.coco_boxes(
            request.get("pictures", ""),
            request["coco"],
            **options,
            **picked(request, "classes", "fractions"),
        )
        reply.update(classes=coco.classes(), category_ids=coco.category_ids())
        return coco
    images = labelled_images(request, options, reply)
    if "encoded_part" in request:
        part = hodcart.subset(images.encoded(), request["encoded_part"])
        return hodcart.decoded_images(part, "image", **picked(request, "size"))
    reply.update(paths=[*map(images.path, range(len(images)))], classes=images.classes())
    return hodcart.subset(images, request["subset"]) if "subset" in request else images


@answering
def images(request, reply):
    options = (
        {"batch_size": 100_000, "workers": 2}
        | skipping(reply)
        | picked(request, "batch_size", "workers")
    )
    if "position" in request:
        options["order"] = "shuffled"
    if "replacement" in request or "vanishes" in request:
        options["prefetch"] = 0
    if "mixup" in request:
        alphas = dict(
            zip(["mixup_alpha", "cutmix_alpha", "smoothing"], request["mixup"], strict=True)
        )
        options["transform"] = hodcart.mixup_cutmix(classes=request.get("class_count", 5), **alphas)
    loader = hodcart.Loader(image_dataset(request, reply), **options)
    reply.update(batches=[], epochs=[])
    for epoch in range(request.get("epochs", 1)):
        reply["batches"] += map(dict, loader.epoch(epoch, request.get("position")))
        reply["epochs"].append(reply["batches"][-1].get("image"))
        replace_file(request)
        if "vanishes" in request:
            shutil.rmtree(request["vanishes"], ignore_errors=True)
    reply.update(images=reply["epochs"][0], labels=reply["batches"][0].get("label"))


def clips_in(request):
    if "shards" in request:
        return hodcart.tar_shards(request["shards"], ["wav"])
    if "files" in request:
        return hodcart.file_dataset(request["files"])
    table = hodcart.table_files(request["table"])
    return (
        hodcart.with_files(table, "path", "bytes", request["root"]) if "root" in request else table
    )


def mel_options(mel):
    if "whisper" in mel:
        return hodcart.whisper_mel(mel["whisper"])
    return options_in(mel, _options.MelOptions) | {"slaney_norm": "norm" in mel}


@answering
def audio(request, reply):
    options = picked(request, "rate", "seconds", "pad", "max_seconds")
    options["masks"] = options_in(request, _options.SpecAugment)
    options["window"] = "random" if "random" in request else "first"
    options["mel"] = mel_options(request["mel"]) if "mel" in request else None
    clips = hodcart.decoded_audio(clips_in(request), request.get("field", "bytes"), **options)
    loader = hodcart.Loader(
        clips,
        **{"workers": 2} | skipping(reply) | picked(request, "batch_size", "workers", "max_tokens"),
    )
    batches = (batch for _ in range(request.get("epochs", 1)) for batch in loader)
    reply["batches"] = [batch["audio"].clone() for batch in batches if batch.size() > 0]
    reply["lengths"] = [*map(clips.length, range(len(clips)))] if "lengths" in request else []


def chat_format(request):
    chosen = getattr(hodcart.ChatFormat, request["format"])()
    chosen.default_system = request.get("default_system", chosen.default_system)
    return chosen


def documents_in(request, tokenizer, reply):
    table = hodcart.table_files(request["files"])
    if "bytes" in request:
        raw = request["bytes"].numpy().tobytes()
        table = hodcart.with_fields(
            table, hodcart.text_field("text"), lambda e: raw if e.index() == 1 else e["text"]
        )
    options = skipping(reply) | picked(request, "cache", "end_token")
    column = request.get("column", "text")
    if "format" in request:
        documents = hodcart.tokenized_chats(
            table, column, tokenizer, chat_format(request), **options
        )
    else:
        documents = hodcart.tokenized(table, column, tokenizer, **options)
    if "length" not in request:
        return documents
    too_long = ["cut", "truncate", "drop"][request.get("too_long", 0)]
    packing = "chop" if request.get("chop") else "whole"
    return hodcart.packed(documents, length=request["length"], packing=packing, too_long=too_long)


@answering
def text(request, reply):
    tokenizer = hodcart.Tokenizer(request["tokenizer"])
    end = tokenizer.end_token()
    reply.update(size=tokenizer.size(), end_token=-1 if end is None else end)
    specials = {
        "add_special_tokens": request.get("add_special"),
        "parse_special_tokens": request.get("parse_special"),
    }
    reply["ids"] = [
        torch.tensor(tokenizer.encode(each, **specials), dtype=torch.int32)
        for each in request.get("texts", [])
    ]
    reply["texts"] = [
        tokenizer.decode(ids, skip_special_tokens=request.get("skip_special"))
        for ids in request.get("ids", [])
    ]
    if "prompt" in request:
        reply["prompt"] = torch.tensor(
            hodcart.chat_prompt(request["prompt"], tokenizer, chat_format(request))
        )
    if "files" in request:
        documents = documents_in(request, tokenizer, reply)
        reply.update(examples=list(documents), fingerprint=documents.fingerprint())
