"""Printing the subjects that have emerged."""

from collections.abc import Sequence

from scaleda.cli import show
from scaleda.cli.console import print_result, printable, say
from scaleda.inference.subject import Subject

_QUOTED = 3


def show_subjects(subjects: Sequence[Subject], is_json: bool) -> None:
    """Print each subject with its words, the topics that absorb it and some of its rows."""
    if not subjects:
        say("Nothing is new: no subject is surely twice as common as it was.")
    if is_json:
        show.as_json([subject.public() for subject in subjects])
        return
    for number, subject in enumerate(subjects, 1):
        topics = "; ".join(f"{topic.name} ({topic.share:.0%})" for topic in subject.topics)
        lines = [f"Words: {' '.join(subject.words)}", f"Now in: {topics}"]
        lines += [f"> {example.text}" for example in subject.typical[:_QUOTED]]
        print_result("\n   ".join(map(printable, [f"{number}. {subject_line(subject)}", *lines])))


def subject_line(subject: Subject) -> str:
    """A subject's name and size."""
    groups = f" of {subject.groups:,} groups" * (subject.groups < subject.rows)
    growth = f"from {subject.share_before:.1%} to {subject.share:.1%}"
    return f"{subject.name}: {growth}, in {subject.rows:,} rows{groups}"
