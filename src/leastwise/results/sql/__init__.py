"""A fitted function as one SELECT. Importing this package needs sqlglot.

NULL stands for NaN throughout. Infinities are kept, as NumPy keeps them, until the last step makes them NULL.
"""

from leastwise.errors import OptionError

try:
    import sqlglot  # noqa: F401
except ImportError:
    raise OptionError("Writing SQL needs sqlglot. Install it with: pip install 'leastwise[sql]'") from None
