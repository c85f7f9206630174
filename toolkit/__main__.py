"""``python -m ermopt``."""

from ermopt.cli.arguments import run

run()
