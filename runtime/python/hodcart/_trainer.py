"""Puts the loader in Hugging Face's Trainer. `transformers` is imported only when that is used."""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch

from . import _core
from ._batch import Batch
from ._errors import ArgumentError
from ._loader import Loader
from ._records import Shard

IGNORED = -100


def model_inputs(batch: Batch, model: Any, drops_unused: bool) -> dict[str, Any]:
    """The batch under the names that a model of `transformers` takes."""
    inputs = dict(batch)
    base = model.get_base_model() if hasattr(model, "get_base_model") else model
    taken = inspect.signature(base.forward).parameters
    main = getattr(base, "main_input_name", "input_ids")
    ours = next((name for name in (main, "tokens", "image", "audio") if name in inputs), main)
    lengths = inputs.get(f"{ours}.lengths")
    if ours in inputs and ours not in taken:
        inputs[main] = inputs.pop(ours)
    if "label" in inputs and "label" not in taken:
        inputs.setdefault("labels", inputs.pop("label"))

    if "segments" in inputs and "segments" not in taken:
        # These models shift the labels themselves, and add the mask to the attention's scores.
        inputs["labels"] = torch.nn.functional.pad(
            inputs.pop("targets")[:, :-1], (1, 0), value=IGNORED
        )
        inputs["position_ids"] = inputs.pop("positions")
        allowed = _core.attention_mask(inputs.pop("segments"))
        dtype = getattr(base, "dtype", torch.float32)
        inputs["attention_mask"] = torch.zeros_like(allowed, dtype=dtype).masked_fill_(
            ~allowed, torch.finfo(dtype).min
        )
    elif lengths is not None and "attention_mask" in taken and "attention_mask" not in inputs:
        steps = torch.arange(batch[ours].shape[-1])
        inputs["attention_mask"] = (steps < lengths[:, None]).long()
    return {
        name: value
        for name, value in inputs.items()
        if (name in taken or name == "labels" or not drops_unused) and not name.endswith(".lengths")
    }


class Stream:
    """The loader's epochs, one after another. Trainer counts its own steps."""

    def __init__(self, loader: Loader, collate: Callable[[Batch], dict[str, Any]]) -> None:
        self.loader = loader
        self.dataset = loader.dataset
        self.length = len(loader)
        self.batches = self.endless(collate)

    def endless(self, collate: Callable[[Batch], dict[str, Any]]) -> Iterator[dict[str, Any]]:
        while self.length > 0:
            for batch in self.loader:
                yield collate(batch)

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self.batches


@functools.cache
def position_keeper() -> Any:
    from transformers.trainer_callback import ExportableState, TrainerCallback

    class HodcartPosition(TrainerCallback, ExportableState):  # type: ignore[misc, unused-ignore]
        """Keeps the position in trainer_state.json, with the step that it belongs to."""

        position: dict[str, Any] | None = None

        def state(self) -> dict[str, Any]:
            return {"args": {}, "attributes": {"position": self.position}}

        def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
            stream = given["train_dataloader"]
            if not isinstance(stream, Stream):
                return
            saved = state.stateful_callbacks.setdefault(type(self).__name__, self.state())
            self.position = saved["attributes"]["position"]
            if state.global_step == 0 or args.ignore_data_skip:
                stream.loader.set_epoch(int(state.epoch or 0))
            elif self.position is not None:
                stream.loader.load_state_dict(self.position)
            else:
                raise ArgumentError(
                    "this checkpoint has no position of hodcart's; to begin its epoch "
                    "again, set ignore_data_skip=True"
                )

        def on_step_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
            if isinstance(stream := given["train_dataloader"], Stream):
                self.position = stream.loader.state_dict()

    return HodcartPosition


class TrainerMixin:
    """Goes before the trainer: `class MyTrainer(hodcart.TrainerMixin, transformers.Trainer)`.

    `train_dataset` may then be a Loader, or a dataset of hodcart's that is shuffled and sharded by
    the training arguments. A run resumes at once from the position in its checkpoint.
    """

    args: Any
    model: Any
    accelerator: Any
    train_dataset: Any
    eval_dataset: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        given = inspect.signature(super().__init__).bind(*args, **kwargs).arguments
        if given.get("data_collator") and isinstance(self.train_dataset, Loader | _core.Dataset):
            raise ArgumentError(
                "hodcart's batches need no data_collator; to change them, give a Loader a transform"
            )
        self.add_callback(position_keeper()())  # type: ignore[attr-defined]

    def _collate(self, batch: Batch) -> dict[str, Any]:
        model = self.accelerator.unwrap_model(self.model)
        return model_inputs(batch, model, self.args.remove_unused_columns)

    def get_train_dataloader(self) -> Any:
        loader = self.train_dataset
        if isinstance(loader, _core.Dataset):
            loader = Loader(
                loader,
                batch_size=self.args.train_batch_size,
                order="shuffled",
                seed=self.args.seed if self.args.data_seed is None else self.args.data_seed,
                drop_last=self.args.dataloader_drop_last,
                shard=Shard(self.args.process_index, self.args.world_size),
            )
        if not isinstance(loader, Loader):
            return super().get_train_dataloader()  # type: ignore[misc]
        return Stream(loader, self._collate)

    def _in_order(self, source: Loader | _core.Dataset) -> Any:
        """Trainer gathers predictions across ranks, for which accelerate must choose the rows."""
        dataset = source.dataset if isinstance(source, Loader) else source
        options = source._options if isinstance(source, Loader) else {}

        def read(indices: list[int]) -> dict[str, Any]:
            part = Loader(
                _core.subset(dataset, indices),
                batch_size=len(indices),
                seed=options.get("seed") or 0,
                transform=options.get("transform"),
            )
            # An epoch of its own gives each batch other random numbers.
            return self._collate(part.batch(indices[0], 0))

        indices: Any = range(len(dataset))
        return self.accelerator.prepare(
            torch.utils.data.DataLoader(indices, self.args.eval_batch_size, collate_fn=read)
        )

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        source = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(source, str):
            source = self.eval_dataset[source]
        if isinstance(source, Loader | _core.Dataset):
            return self._in_order(source)
        return super().get_eval_dataloader(eval_dataset)  # type: ignore[misc]

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if isinstance(test_dataset, Loader | _core.Dataset):
            return self._in_order(test_dataset)
        return super().get_test_dataloader(test_dataset)  # type: ignore[misc]

    def train(self, *args: Any, **kwargs: Any) -> Any:
        # Trainer has no hook for skipping batches. `ignore_data_skip` would turn that off, but it
        # also loses count of the steps, and so the last accumulation of the epoch.
        import transformers.trainer

        names = vars(transformers.trainer)
        skip = names["skip_first_batches"]
        names["skip_first_batches"] = lambda batches, count: (
            batches if isinstance(batches, Stream) else skip(batches, count)
        )
        try:
            return super().train(*args, **kwargs)  # type: ignore[misc]
        finally:
            names["skip_first_batches"] = skip
