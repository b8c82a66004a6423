import pytest

from leastwise.formula import parse
from leastwise.tables.source import ColumnType

KINDS = {
    "number": ["y", "a", "b", "c", "d", "x", "Sepal.Length", "floor area", "price-2020", "größe", "मूल्य", "SalePrice"],
    "boolean": ["flag"],
    "category": ["g", "city"],
    "date": ["day"],
}


@pytest.fixture
def types():
    return {name: ColumnType(kind) for kind, names in KINDS.items() for name in names}


@pytest.fixture
def expand(types):
    def run(text, dot=("y", "a", "b", "g")):
        return parse(text, functions={"hinge"}).expand(types, dot)

    return run
