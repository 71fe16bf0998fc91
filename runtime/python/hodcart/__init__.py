"""Fast batches that are the same in every run and resume exactly, for any PyTorch trainer.

The names are those of the C++ library. Options are keywords, and enums are strings.
"""

from . import _startup  # noqa: I001 - It loads the extension, and so comes first.
from . import _batch, _errors, _fields, _functions, _imports, _objects, _progress, _records  # noqa: F401
from ._batch import Batch as Batch
from ._checkpoints import Checkpoints as Checkpoints
from ._core import *  # noqa: F403
from ._errors import ArgumentError as ArgumentError
from ._errors import ChangedError as ChangedError
from ._errors import DamagedError as DamagedError
from ._errors import Error as Error
from ._errors import ExampleError as ExampleError
from ._errors import NotFoundError as NotFoundError
from ._errors import SystemFailure as SystemFailure
from ._errors import UnsupportedError as UnsupportedError
from ._functions import filter as filter
from ._functions import from_torch as from_torch
from ._functions import make_dataset as make_dataset
from ._functions import with_fields as with_fields
from ._loader import Epoch as Epoch
from ._loader import Loader as Loader
from ._options import ImageOptions as ImageOptions
from ._options import MelOptions as MelOptions
from ._options import SpecAugment as SpecAugment
from ._options import TarShardOptions as TarShardOptions
from ._records import ChatFormat as ChatFormat
from ._records import Checkpoint as Checkpoint
from ._records import Departure as Departure
from ._records import Field as Field
from ._records import LoaderStats as LoaderStats
from ._records import Sampler as Sampler
from ._records import Shard as Shard
from ._records import SkippedExample as SkippedExample
from ._records import bytes_field as bytes_field
from ._records import text_field as text_field
from ._records import text_list_field as text_list_field
from ._trainer import TrainerMixin as TrainerMixin

__version__ = _startup.VERSION
_startup.finish(globals())
