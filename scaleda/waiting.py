"""How long to wait for something outside, such as a cluster's nodes or a tracking server."""

import os

from scaleda.errors import ScaledaError


def patience() -> int:
    """In seconds."""
    text = os.environ.get("SCALEDA_WAIT_SECONDS", "60")
    if not text.isdigit() or not int(text):
        raise ScaledaError(f"SCALEDA_WAIT_SECONDS must be a whole number above 0, not {text!r}.")
    return int(text)
