"""Topics for data that comes in groups.

The public interface is the command line and the names in `__all__`. Every other module is
private, and may change in any release.
"""

from scaleda.errors import ScaledaError

__version__ = "0.1.0"
__all__ = ["ScaledaError", "__version__"]
