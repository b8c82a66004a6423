"""Files, frames and arrays become batches of typed columns. Each heavy library is loaded when its input arrives."""

from leastwise.tables.kinds.levels import level_key, spell_level
from leastwise.tables.names import find_column
from leastwise.tables.opening import open_table
from leastwise.tables.options import Table
from leastwise.tables.source import HEAD_ROWS, NUMBER, Batch, Codes, ColumnType, Source, count_codes
from leastwise.tables.sources.attached import with_columns

__all__ = [
    "HEAD_ROWS",
    "NUMBER",
    "Batch",
    "Codes",
    "ColumnType",
    "Source",
    "Table",
    "count_codes",
    "find_column",
    "level_key",
    "open_table",
    "spell_level",
    "with_columns",
]
