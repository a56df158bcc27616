"""`python -m jaxnorm`."""

import sys

from jaxnorm.cli import main

sys.exit(main())
