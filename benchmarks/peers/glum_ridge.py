"""One ridge fit by glum, with no validation."""

from pathlib import Path
from typing import Any

import pandas as pd
from glum import GeneralizedLinearRegressor


def from_frame(frame: pd.DataFrame) -> Any:
    return GeneralizedLinearRegressor(alpha=1e-5, l1_ratio=0).fit(frame.drop(columns="y"), frame["y"])


def from_csv(path: Path, factors: list[str], engine: str) -> Any:
    return from_frame(pd.read_csv(path, dtype=dict.fromkeys(factors, "category"), engine=engine))
