"""``python -m ermopt``."""

import sys

from ermopt.cli import main

sys.exit(main())
