"""Finding the topic that a user means by an id or by a name."""

from collections.abc import Sequence

from scaleda.errors import ScaledaError, examples, suggest


def find_topic(wanted: str, ids: Sequence[str], names: Sequence[str]) -> int:
    """The position of the topic with this id, or else with this name, in capitals or not."""
    if wanted in ids:
        return ids.index(wanted)
    found = [k for k, name in enumerate(names) if name == wanted] or [
        k for k, name in enumerate(names) if name.casefold() == wanted.strip().casefold()
    ]
    if len(found) > 1:
        raise ScaledaError(
            f"Several topics are called {wanted!r}. "
            f"Give one of the ids {examples([ids[k] for k in found])}."
        )
    if not found:
        raise ScaledaError(
            f"There is no topic {wanted!r}. {suggest(wanted, [*dict.fromkeys([*ids, *names])])}"
        )
    return found[0]
