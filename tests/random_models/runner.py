"""Run derive's public API on a generated model, and pass each result to its oracle."""

import re
import traceback
import warnings

import derive

from . import oracles
from .generator import generate_model
from .optimization import maximize
from .oracles import CheckResult, Status

# The generator's densities are normalized and its data have positive density.
_FALSE_REFUSAL = re.compile("not a density|could have produced these data|unsatisfiable")


def check_seed(seed, indexed=False):
    """Return the text of the model for `seed`, and its results."""
    model = generate_model(seed, indexed)
    return model.text, check_model(model)


def check_model(model):
    """Return a `CheckResult` for each oracle that applies, by name."""
    results = {}
    with warnings.catch_warnings(action="ignore"):
        for stage, run_stage in (("fit", _check_estimator), ("loss", _check_loss)):
            try:
                for name, result in run_stage(model):
                    results[name] = result
            except derive.DeriveError as error:
                is_false = _FALSE_REFUSAL.search(error.message)
                status = Status.DISAGREED if is_false else Status.REFUSED
                results[stage] = CheckResult(status, error.message)
            except Exception:
                results[stage] = CheckResult(Status.DISAGREED, traceback.format_exc(limit=-4))
    return results


def get_overall_status(results):
    return max((result.status for result in results.values()), key=list(Status).index)


def _check_estimator(model):
    try:
        estimator = (derive.map if model.priors else derive.mle)(model.text)
        if estimator.form == "unidentifiable":
            yield "unidentifiable", oracles.check_unidentifiable(model)
            return
        fit = estimator.fit(model.data | model.constants)
    except derive.NoMaximum as error:
        status, detail = oracles.check_no_maximum(model, maximize(model))
        yield "no_maximum", CheckResult(status, f"{error.message}; {detail}")
        return
    estimate, reference = model.flatten(fit.params), maximize(model)
    result = oracles.check_estimate(model, estimate, estimator.guarantee, reference)
    yield "estimate", result
    if result.status == Status.DISAGREED:
        return
    yield "loglik", oracles.check_loglik(model, estimate, fit.loglik)
    # With a reference level, `unique` is about fewer parameters than the oracle varies.
    if not estimator.derivation.model.references:
        yield (
            "unique",
            oracles.check_uniqueness(model, estimate, fit.unique, fit.between, reference),
        )
    stderr = model.flatten(fit.stderr)
    if fit.unique:
        yield "stderr", oracles.check_stderr(model, estimate, stderr)
    # The information does not depend on the prior, so the models without one cover it.
    if not model.priors and estimator.information:
        yield "information", oracles.check_information(model, estimator.information)


def _check_loss(model):
    values = model.data | model.constants | model.unflatten(model.true_point)
    value, gradient = derive.loss(model.text).value_and_gradient(values)
    yield "loss_value", oracles.check_loss_value(model, value)
    yield "loss_gradient", oracles.check_loss_gradient(model, model.flatten(gradient))
