"""The echo tool, as a Python guest."""

import echo  # noqa: F401
