"""How a table's columns are understood, and what a fit under `.` would make of each."""

from typing import Any

from leastwise.data.checks.identifiers import find_identifiers
from leastwise.data.checks.revision import TypeCheck
from leastwise.data.passes import Passes
from leastwise.tables import open_table
from leastwise.tables.describe import describe


def inspect_table(data: Any) -> dict[str, Any]:
    """`rows`, `notes`, and for each of `columns` its description and the reason it would be `left_out`, if any."""
    source = open_table(data)
    overturned = True
    while overturned:
        check = TypeCheck(Passes(source), source.names)
        tallies: Any = check.starter()() if check.names else None
        columns = describe(source, tallies and tallies.add).to_dicts()
        overturned = tallies is not None and check.overturned_by(tallies)
    identifiers = find_identifiers(Passes(source), [column["column"] for column in columns if not column["problem"]])
    for column in columns:
        constant = column["levels"] == 1 or (column["levels"] is None and " to " not in column["values"])
        column["left_out"] = identifiers.get(column["column"])
        if column["gaps"] == source.rows:
            column["left_out"] = "it is empty"
        elif constant and column["gaps"] == 0:
            column["left_out"] = "it is constant"
    return {"table": source.label, "rows": source.rows, "columns": columns, "notes": list(source.notes)}
