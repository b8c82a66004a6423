"""Which family a call fits."""

from collections.abc import Sequence
from dataclasses import replace

from leastwise.api.classes import find_classes
from leastwise.api.counts import respect_counts
from leastwise.api.options import Options
from leastwise.api.request import ModelStatement, Request
from leastwise.data.checks.target_values import TargetValues
from leastwise.designs.expressions import Calculator, untransformed
from leastwise.designs.spec import Spec
from leastwise.errors import OptionError
from leastwise.families import BINOMIAL, GAUSSIAN, Multinomial
from leastwise.fitters.method import Method
from leastwise.formula import columns_of, spell
from leastwise.formula.terms import Column, Expression, Operation, Outcome
from leastwise.selection.methods import MLE, Discover, Smooth
from leastwise.selection.methods.penalised import Penalised
from leastwise.tables import spell_level

CODINGS = ([0, 1], [1, 2], [-1, 1])
"""The pairs of numbers that are taken for no and yes."""


def with_family(
    request: Request, statements: list[ModelStatement], methods: Sequence[Method | None]
) -> list[ModelStatement]:
    """The statements, which share a target, in the family that was stated or that the target calls for."""
    specs = [statement.spec for statement in statements]
    target = specs[0].outcome
    transformed = next((spec.outcome for spec in specs if spec.outcome != untransformed(spec.outcome)), None)
    obstacle = _squared_loss_only(request, specs[0], methods)
    family = request.options.stated_family

    wants_classes = isinstance(family, Multinomial)
    if wants_classes and not isinstance(target, Column):
        raise OptionError(f"The multinomial family needs a column of classes, and not {spell(target)}. Name one.")
    if isinstance(target, Column) and (wants_classes or request.source.types[target.name].kind == "category"):
        if family not in (None, BINOMIAL) and not wants_classes:
            raise OptionError(f"The target {target.name!r} holds text, so it has classes. Leave out family.")
        target = find_classes(request, target, wants_classes)
        if target.others and family == BINOMIAL:
            raise OptionError(
                f"The target {target.name!r} has more than two levels. Leave out family, or predict the chance of one "
                f'with I({spell(target)} == "level").'
            )
        family = Multinomial(len(target.labels)) if target.others or wants_classes else BINOMIAL
        if family != BINOMIAL and any(spec.offset for spec in specs):
            raise OptionError("An offset would shift every class alike, and so change nothing. Leave it out.")
    elif family in (None, GAUSSIAN, BINOMIAL) and not transformed and (pair := _two_values(request, target)):
        if family == GAUSSIAN or (family is None and (obstacle or pair not in CODINGS)):
            return [replace(each, notes=[*each.notes, _two_values_note(pair)]) for each in statements]
        if family is None and any(spec.offset for spec in specs):
            raise OptionError(
                f"{spell(target)} is only ever {pair[0]:g} or {pair[1]:g}, and has an offset, so it may be counts. "
                'Give family="poisson", "binomial" or "gaussian".'
            )
        family = BINOMIAL
        if isinstance(target, Column) and not 0 <= pair[0] < pair[1] <= 1:
            target = Outcome(target.name, spell_level(pair[1]), spell_level(pair[0]))

    if family is None or family == GAUSSIAN:
        return statements
    if transformed:
        raise OptionError(
            f"The {family.name} family has a link of its own, so its target is not transformed. "
            f"Write {spell(untransformed(transformed))} in place of {spell(transformed)}."
        )
    if obstacle:
        raise OptionError(f"{obstacle[0]}, and this model is of the {family.name} family. {obstacle[1]}.")
    targets = [(Operation("-", target, spec.offset) if spec.offset else target,) for spec in specs]
    specs = [replace(spec, targets=own, family=family) for spec, own in zip(specs, targets, strict=True)]
    request.may_absorb = False
    if family == BINOMIAL:
        respect_counts(request, specs, methods)
    return [replace(statement, spec=spec) for statement, spec in zip(statements, specs, strict=True)]


def asks_for_link(options: Options) -> bool:
    """Whether the user stated a family that squared loss cannot fit."""
    return options.stated_family not in (None, GAUSSIAN)


def _squared_loss_only(request: Request, spec: Spec, methods: Sequence[Method | None]) -> tuple[str, str] | None:
    """What in this call rules out any other loss, and the remedy."""
    if request.is_scan:
        return "A scan's moments serve squared loss only", "Fit the data itself"
    if spec.absorbed:
        return "Absorbed categories need a number target", "Write them as terms instead"
    if request.options.solver is not None:
        return "Gradient descent fits squared loss", "Leave out solver"
    if isinstance(request.options.cv, str):
        return 'cv="loo" has a closed form for squared loss', "Use a number of folds"
    for method in methods:
        if method is not None and not isinstance(method, MLE | Penalised | Smooth | Discover):
            remedy = 'Use "mle" for the unpenalised fit' if method.unpenalised else 'Use "ridge" or "lasso"'
            return f'"{method.name}" is a method for squared loss', remedy
    return None


def _two_values_note(pair: list[float]) -> str:
    return (
        f"The target is only ever {pair[0]:g} or {pair[1]:g}, and was fitted by squared loss, so predictions can leave "
        'that range. For chances, use family="binomial".'
    )


def _two_values(request: Request, target: Expression) -> list[float] | None:
    """The lower and the higher, if a number target takes just two. A lone 0 or 1 is one class of two."""
    if request.target_values is None:
        types = {name: request.source.types[name] for name in columns_of(target)}
        request.target_values = TargetValues(request.passes, target, Calculator(types, request.options.functions or {}))
    values = request.target_values.values
    return [0.0, 1.0] if values and values <= {0, 1} else sorted(values) if len(values) == 2 else None
