"""Column names: making them distinct, and finding the one that was meant."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from leastwise.errors import DataError, LimitError, listing
from leastwise.tables.kinds.levels import tidy
from leastwise.tables.options import quoted
from leastwise.tables.source import NUMBER, ColumnType

MAX_COLUMNS = 100_000
"""The most columns that a file may have."""


class ArrayNames(Sequence[str]):
    """`x0`, `x1`, ..., without building them."""

    def __init__(self, width: int) -> None:
        self.width = width

    def __len__(self) -> int:
        return self.width

    def __getitem__(self, index: Any) -> Any:
        chosen = range(self.width)[index]
        return [f"x{each}" for each in chosen] if isinstance(chosen, range) else f"x{chosen}"

    def __iter__(self) -> Iterator[str]:
        return map("x{}".format, range(self.width))

    def __contains__(self, name: object) -> bool:
        digits = name[1:] if isinstance(name, str) else ""
        return digits.isdecimal() and len(digits) < 19 and name == f"x{int(digits)}" and int(digits) < self.width

    def __eq__(self, other: object) -> bool:
        if isinstance(other, ArrayNames):
            return self.width == other.width
        return isinstance(other, list | tuple) and list(self) == list(other)

    def index(self, name: Any, *_bounds: Any) -> int:
        if name not in self:
            raise DataError(f"The array has no column {name!r}. Its columns are x0 to x{self.width - 1}.")
        return int(name[1:])


class ArrayTypes(Mapping[str, ColumnType]):
    """Every column of an array is a number."""

    def __init__(self, width: int) -> None:
        self.names = ArrayNames(width)

    def __len__(self) -> int:
        return self.names.width

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __getitem__(self, name: str) -> ColumnType:
        if name not in self.names:
            raise KeyError(name)
        return NUMBER


class PartOfArray(dict[str, ColumnType]):
    """The columns that a formula took from an array. It also named `others`, such as its target."""

    def __init__(self, types: Mapping[str, ColumnType], others: Iterable[str]) -> None:
        super().__init__(types)
        self.others = list(others)


def is_whole_array(types: Mapping[str, ColumnType], width: int) -> bool:
    """Whether an array has more columns than a model reads, and among them every one that its formula names."""
    names = ArrayNames(width)
    return isinstance(types, PartOfArray) and width > len(types) and all(n in names for n in (*types, *types.others))


def named_as_array(types: Mapping[str, ColumnType]) -> bool:
    """Whether these are exactly the columns `x0`, `x1`, ..."""
    return isinstance(types, ArrayTypes) or all(name in types for name in ArrayNames(len(types)))


def fold_name(name: str) -> str:
    return tidy(name).casefold()


def similar_names(name: str, names: Sequence[str]) -> list[str]:
    wanted = fold_name(name)
    return [other for other in names if fold_name(other) == wanted]


def find_column(name: str, names: Sequence[str], label: str = "the table") -> str:
    """The column of that name, or else the only one that differs from it just in letter case or spacing."""
    if name in names:
        return name
    matches = similar_names(name, names)
    if len(matches) == 1:
        return matches[0]
    import difflib

    folded = {fold_name(other): other for other in names}
    near = matches or [folded[match] for match in difflib.get_close_matches(fold_name(name), folded)]
    if near:
        advice = f"Did you mean {' or '.join(map(quoted, near[:3]))}?"
    else:
        advice = f"Its columns are {listing(list(map(quoted, names)), 8)}."
    raise DataError(f"There is no column {quoted(name)} in {label}. {advice}")


def distinct_names(header: Iterable[Any], label: str) -> tuple[list[str], list[str]]:
    """Usable names for a header, and notes. A blank becomes `column_3`, and a second `x` becomes `x_2`."""
    names = [name if name.strip() else f"column_{place}" for place, name in enumerate(map(str, header), 1)]
    taken = set(names)
    copies: dict[str, int] = {}
    renamed = []
    for place, name in enumerate(names):
        if name not in copies:
            copies[name] = 1
            continue
        while names[place] in taken:
            copies[name] += 1
            names[place] = f"{name}_{copies[name]}"
        taken.add(names[place])
        renamed.append(f"column {place + 1} is called {quoted(names[place])}")
    return names, [f"Names are repeated in {label}, so {listing(renamed)}."] if renamed else []


def limit_columns(count: int, label: str) -> None:
    if count > MAX_COLUMNS:
        raise LimitError(
            f"{label} has {count:,} columns, and the limit for a file is {MAX_COLUMNS:,}. "
            "Pass so wide a table as an array or a sparse matrix."
        )
