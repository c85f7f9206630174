"""``python -m ermopt``."""

from ermopt.cli import run

run()
