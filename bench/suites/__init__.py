"""What is measured, against whom, and the targets."""

from collections.abc import Callable, Iterator

from harness import Arena
from results import Row

from suites.checkpoints import files
from suites.handing_over import handoff, processes, study
from suites.hearing import audio
from suites.jobs import composing, futures, pool
from suites.loading import loader, tables, tokens
from suites.pictures import images
from suites.scripting import python
from suites.streaming import remote
from suites.tokenizing import text

SUITES: dict[str, Callable[[Arena], Iterator[Row]]] = {
    suite.__name__: suite
    for suite in [
        pool,
        futures,
        composing,
        handoff,
        processes,
        study,
        loader,
        tokens,
        tables,
        text,
        images,
        audio,
        remote,
        files,
        python,
    ]
}
