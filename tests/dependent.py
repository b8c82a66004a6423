"""Tables whose rows are not independent, made from known truths."""

import numpy as np
import polars as pl


def normal_table(random, rows, slope=1.0):
    X = random.normal(size=(rows, 8))
    return pl.DataFrame(X, schema=list("abcdefgh"), orient="row").with_columns(
        y=slope * X[:, 0] + random.normal(size=rows)
    )


def visits(random, people, counts, first_id=0):
    """A table for each of the `counts` of visits, all of the same people. Personal sd is 10, and the noise's is 2."""
    height, weight, own = random.normal([[170], [75], [0]], [[10], [12], [10]], (3, people))
    tables = []
    for count in counts:
        who = np.arange(people).repeat(count)
        dose = random.normal(size=len(who))
        y = 0.6 * weight[who] + 3 * dose + own[who] + random.normal(0, 2, len(who))
        columns = {"patient_id": first_id + who, "height": height[who], "weight": weight[who], "dose": dose, "y": y}
        tables.append(pl.DataFrame(columns))
    return tables


def sales(seed, days=900, stores=6, drift=1.0, slope=0.0):
    """Daily, with a week, a year and a level for each store that wanders."""
    random = np.random.default_rng(seed)
    day, store = np.divmod(np.arange(days * stores), stores)
    dates = np.datetime64("2021-01-04") + day
    levels = random.normal(200, 40, stores) + drift * random.normal(size=(days, stores)).cumsum(axis=0)
    seasons = 15 * (day % 7 >= 5) + 20 * np.cos(2 * np.pi * day / 365.25)
    y = levels[day, store] + seasons + slope * day + random.normal(0, 6, len(day))
    return pl.DataFrame({"date": dates, "shop": [f"s{each}" for each in store], "y": y})
