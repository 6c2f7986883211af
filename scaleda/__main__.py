"""Runs the command line as `python -m scaleda`."""

from scaleda.cli import main

main()
