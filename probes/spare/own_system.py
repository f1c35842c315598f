"""The choice of the system. Both folders offer the same modules."""

import sys

__all__ = ["system"]

if sys.platform == "win32":
    from . import windows as system
else:
    from . import linux as system
