"""OLS with a large category among its terms: it is absorbed to be fitted, and then reported like any other."""

from dataclasses import replace

import numpy as np

from leastwise.designs.columns import baseline_key
from leastwise.designs.levels import ranks
from leastwise.designs.spec import Plain, Spec
from leastwise.fitters.least_squares.ols import solve_ols
from leastwise.fitters.method import Settings
from leastwise.inference.absorbed import AbsorbedInference
from leastwise.inference.records import JointTest
from leastwise.inference.tests import f_test
from leastwise.results.record import Account, Choice


def report_levels(written: Spec, inferring: AbsorbedInference, account: Account, choice: Choice) -> None:
    """Put each level among the terms, where it was `written`, with its difference from the baseline."""
    fit, inference, columns = inferring.fit, account.inference, inferring.fit.base.columns
    names, coefs, errors, before = list(account.terms), [choice.coef], [], []
    intercept_error, stated = (
        np.nan,
        [term for term in written.terms for _ in range(len(term.names) if isinstance(term, Plain) else 1)],
    )
    for place, (term, record) in enumerate(zip(fit.spec.absorbed, account.absorbed, strict=True)):
        (effects, shares), (coder,) = fit.effects[place], fit.panel.terms[place].coders
        codes = {key: code for code, (key,) in enumerate(fit.levels[place]) if shares[code]}
        labels = {key: coder.label(key) for key in codes if key is not None}
        order = ranks(term[0], labels, columns.encoder.types)
        baseline = baseline_key(term[0], set(codes), order, labels, columns.encoder.types)
        keys = [key for key in order if key in codes and key != baseline]
        own = np.array([codes[key] for key in keys], np.intp)
        found = inference and inferring.level_variances(codes[baseline], inference.residual_variance)
        variances, intercept_variance = found or (np.full(len(effects), np.nan), np.nan)
        names += [f"{record.term}[{labels.get(key or '', 'missing')}]" for key in keys]
        coefs.append(effects[own] - effects[codes[baseline]])
        errors.append(np.sqrt(np.where(variances[own] > 0, variances[own], np.nan)))
        choice.intercept = float((choice.intercept or 0.0) + effects[codes[baseline]] - shares @ effects)
        intercept_error = np.sqrt(intercept_variance) if intercept_variance > 0 else np.nan
        earlier = sum(other not in fit.spec.absorbed for other in stated[: stated.index(term)])
        before.append(np.full(len(keys), earlier - 1 + (stated.index(term) + 1) / (len(stated) + 1)))

    sorting = np.argsort(np.concatenate([columns.term, *before]), kind="stable")
    moves, first = np.argsort(sorting), columns.count
    account.terms, choice.coef = [names[place] for place in sorting.tolist()], np.concatenate(coefs)[sorting]
    account.unestimated = moves[account.unestimated].tolist()
    for record, own in zip(account.absorbed, before, strict=True):
        record.columns, first = (int(moves[first]), int(moves[first]) + len(own)), first + len(own)
    if inference is not None:
        inference.std_errors = np.append(intercept_error, np.concatenate([inference.std_errors[1:], *errors])[sorting])
        inference.variance_inflation = np.append(inference.variance_inflation, np.full(first - columns.count, np.nan))[
            sorting
        ]
        assert inference.covariance is not None
        inference.covariance.places = (moves[np.array(inference.covariance.places, np.intp) - 1] + 1).tolist()
        inference.joint_tests += [
            _joint_test(inferring, record.term, record.levels, account) for record in account.absorbed
        ]


def _joint_test(inferring: AbsorbedInference, name: str, levels: int, account: Account) -> JointTest:
    """The classical one for a lone large category, from the fit without it."""
    base, inference = inferring.fit.base, account.inference
    if inference is None or inference.kind != "classical" or len(account.absorbed) > 1 or not inference.testable:
        return JointTest(name, levels - 1)
    solved = solve_ols(replace(base, refinable=False), Settings())
    assert solved is not None and solved[1] is not None
    gain = (solved[1].residual[0] - inferring.estimate.loss[0]) * base.weight / inference.residual_variance
    return f_test(name, float(gain), base.rows - len(solved[1].kept) - 1 - inferring.dof, inference.dof)
