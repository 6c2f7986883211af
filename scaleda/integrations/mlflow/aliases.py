"""A registered model's champion, and the earlier champions that a rollback can return to.

Aliases alone decide what is served, and people move them in MLflow's UI too. So every command
first brings its own records in line with the alias, and then moves the alias and does so again.
A command that is killed in between leaves no more than a move by hand would.
"""

from dataclasses import dataclass

import mlflow

from scaleda.errors import ScaledaError
from scaleda.integrations.mlflow import history, store
from scaleda.integrations.mlflow.tags import get_tag, set_tag
from scaleda.integrations.mlflow.versions import (
    CHALLENGER,
    CHAMPION,
    Version,
    get_model,
    list_versions,
    resolve,
)

_CHAMPIONS, _RESTORED = "scaleda.champions", "restored"  # a tag, and a last word in it
_LONGEST_HISTORY = 40


@dataclass(frozen=True)
class Champions:
    """The versions that were the champion and have not been rolled back, the latest last."""

    numbers: tuple[str, ...] = ()
    is_restored: bool = False  # the latest got the alias by a rollback

    @classmethod
    def parse(cls, tag: str) -> "Champions":
        """From the tag of a registered model."""
        found = cls()
        for word in tag.split():
            found = cls(found.numbers, True) if word == _RESTORED else found.after(word, False)
        return found

    def __str__(self) -> str:
        return " ".join([*self.numbers[-_LONGEST_HISTORY:], *[_RESTORED] * self.is_restored])

    def after(self, number: str, is_back: bool | None) -> "Champions":
        """Once the alias has moved to a version. A return to an earlier champion is a rollback.

        If it is not known whether the move `is_back`, it is if the version is an older one.
        """
        numbers = self.numbers
        if numbers[-1:] == (number,):
            return self
        if number in numbers:
            return Champions(numbers[: numbers.index(number) + 1], True)
        if numbers and (int(number) < int(numbers[-1]) if is_back is None else is_back):
            return Champions((*(n for n in numbers[:-1] if int(n) < int(number)), number), True)
        return Champions((*numbers, number))


def _reconcile(
    client: mlflow.MlflowClient, name: str, is_back: bool | None = None
) -> tuple[dict[str, str], Champions]:
    """Record where `@champion` now is, and give the aliases and the champions."""
    model = get_model(client, name)
    aliases = {alias: str(number) for alias, number in model.aliases.items()}
    before = Champions.parse(tag := get_tag(model.tags, _CHAMPIONS))
    if not (present := aliases.get(CHAMPION)):
        return aliases, before
    champions = before.after(present, is_back)
    for number in (n for n in reversed(before.numbers) if n not in champions.numbers):
        history.record_rollback(client, name, number, present)
    history.reinstate(client, name, present)
    if str(champions) != tag:
        set_tag(client, name, None, _CHAMPIONS, str(champions))
    return aliases, champions


def reconcile(name: str) -> Version | None:
    """Take note of any move by hand, and give the version that has `@champion`, if any has."""
    with store.connect() as client:
        number = _reconcile(client, name)[0].get(CHAMPION)
    return Version(name, number, CHAMPION) if number else None


def challenger(name: str) -> Version:
    """The version to promote if none is named. After a promotion, that is the champion itself."""
    with store.connect() as client:
        aliases, champions = _reconcile(client, name)
        number = aliases.get(CHALLENGER)
        is_withdrawn = (
            history.is_withdrawn(client, name, number) if number else champions.is_restored
        )
    if is_withdrawn:
        raise ScaledaError(
            f"{name} was rolled back to version {champions.numbers[-1]}, and has no new "
            "challenger. A version that was rolled back returns only if you name it with --version."
        )
    is_done = not number and len(champions.numbers) > 1
    return resolve(f"models:/{name}@{CHAMPION if is_done else CHALLENGER}")


def set_champion(version: Version, instead_of: Version | None) -> None:
    """Move `@champion` to `version`, unless someone has moved it away from `instead_of`."""
    with store.connect() as client:
        aliases, _ = _reconcile(client, version.name)
        if aliases.get(CHAMPION) != (instead_of.number if instead_of else None):
            raise ScaledaError(
                f"The champion of {version.name} changed during the comparison. Run it again."
            )
        client.set_registered_model_alias(version.name, CHAMPION, version.number)
        _reconcile(client, version.name, is_back=False)
        if aliases.get(CHALLENGER) == version.number:
            client.delete_registered_model_alias(version.name, CHALLENGER)


def roll_back(name: str, to: int | None = None) -> tuple[Version, Version]:
    """Return to the champion before, or go `to` a version. Gives the old champion and the new.

    Without `to`, nothing changes if the last move was a rollback, so that a retry is safe.
    """
    with store.connect() as client:
        aliases, champions = _reconcile(client, name)
        *earlier, present = champions.numbers or [""]
        living = {str(version.version) for version in list_versions(client, name)}
        if to:
            target = resolve(f"models:/{name}/{to}").number
        elif champions.is_restored and CHAMPION in aliases:
            target = present
        elif not (target := next((n for n in reversed(earlier) if n in living), "")):
            raise ScaledaError(
                f"{name} has no earlier champion. Choose a version: scaleda rollback {name} --to V"
            )
        if aliases.get(CHAMPION) != target:
            client.set_registered_model_alias(name, CHAMPION, target)
            _reconcile(client, name, is_back=True)
    return Version(name, present or target), Version(name, target)
