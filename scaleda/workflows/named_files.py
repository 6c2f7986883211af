"""The files that settings name, whose content decides whether an earlier result still holds."""

import hashlib
import inspect
import io
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from scaleda.encoders.settings import import_class
from scaleda.storage.location import Location

_MAY_NAME_FILES = ("word_vectors", "embedder", "encoder_arguments")


def digests_of_named_files(settings: dict[str, Any]) -> list[str]:
    """A hash of every file that these settings name: vectors, an embedder, an encoder's code."""
    values = [settings.get(key) for key in _MAY_NAME_FILES]
    values += settings["embedder"] if isinstance(settings.get("embedder"), list | tuple) else []
    places = [Location.of(text) for value in values for text in _paths(value)]
    places += [folder / name for folder in places for name in folder.listing()]
    if encoder := settings.get("encoder"):
        from torch import nn

        with suppress(
            ImportError, AttributeError, TypeError, ValueError, OSError
        ):  # building the model will say what is wrong
            code = import_class(encoder)
            own = (c for c in getattr(code, "__mro__", [code]) if c not in nn.Module.__mro__)
            places.extend(Location.of(inspect.getfile(each)) for each in own)
    return [_digest(place) for place in places if place.info().is_file]


def _paths(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from filter(os.path.isfile, _paths(inner))
    elif isinstance(value, str):
        yield value


def _digest(file: Location) -> str:
    with io.BufferedReader(file.stream()) as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
