"""The subjects that a report lists as new."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Self

from scaleda.inference.subject import Subject

_MOST = 20


@dataclass(frozen=True)
class News:
    """A subject as it was on the night of its largest share, and all the nights that had it."""

    subject: Subject
    peak: date | None = None
    nights: tuple[date, ...] = ()

    @classmethod
    def of_nights(cls, nights: Mapping[date | None, Sequence[Subject] | None]) -> list[Self] | None:
        """Each subject once, the largest first. It is None if no night looked for any."""
        if all(subjects is None for subjects in nights.values()):
            return None
        found = [
            (subject, day) for day, subjects in nights.items() if day for subject in subjects or ()
        ]
        news = list[Self]()
        for subject, day in sorted(found, key=lambda pair: -pair[0].share):
            same = next((k for k, each in enumerate(news) if each.subject.is_like(subject)), None)
            if same is None:
                news.append(cls(subject, day, (day,)))
            else:
                news[same] = replace(news[same], nights=tuple(sorted({*news[same].nights, day})))
        return news[:_MOST]
