"""Fitting a scikit-learn classifier so that the weights reach it, whatever it is wrapped in."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ermopt.formulations.hypotheses import Learner
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError


def fit_weighted(estimator: Any, learner: Learner, X: Any, y: Array, weights: Array) -> None:
    """Send the weights where the user has routed them; or else, to the classifier inside."""
    from sklearn import config_context, get_config
    from sklearn.utils.validation import has_fit_parameter

    classifiers = list(_classifiers(estimator))
    for classifier in classifiers:
        if not has_fit_parameter(classifier, "sample_weight"):
            raise InputError(
                f"{type(classifier).__name__} takes no sample weights; use a classifier that does."
            )
    if any(key.endswith("max_samples") for key in estimator.get_params()):
        # As a fraction, that multiplies the sum of the weights, and it is meant of the rows.
        weights = weights * (np.count_nonzero(weights) / weights.sum())
    routed = learner.routed or get_config()["enable_metadata_routing"]
    routed = routed and all(map(_requests_weights, classifiers))
    try:
        if not routed and hasattr(estimator, "estimators") and learner.composite:
            routed = True  # an ensemble has no other way to reach the end of a pipeline
            _route_to_classifiers(estimator)
        name = "sample_weight" if routed else _weight_argument(estimator)
        with config_context(enable_metadata_routing=routed):
            estimator.fit(X, y.astype(int), **{name: weights})
    except (TypeError, ValueError, NotImplementedError) as error:
        raise InputError(f"{type(estimator).__name__} could not be fitted: {error}") from error


def _classifiers(estimator: Any) -> Iterator[Any]:
    """Yield the parts that must get the weights, inside any pipelines, searches and ensembles."""
    from sklearn.utils.validation import has_fit_parameter

    if steps := getattr(estimator, "steps", None):
        yield from _classifiers(steps[-1][1])
    elif hasattr(estimator, "named_estimators"):
        for member in estimator.named_estimators.values():
            if member != "drop":
                yield from _classifiers(member)
    elif has_fit_parameter(estimator, "sample_weight"):
        yield estimator
    elif (inner := getattr(estimator, "estimator", None)) is not None:
        yield from _classifiers(inner)
    else:
        yield estimator


def _requests_weights(classifier: Any) -> bool:
    """Whether the user has routed weights to it. What scalers ask for themselves does not count."""
    from sklearn import config_context
    from sklearn.utils.metadata_routing import get_routing_for_object

    with config_context(enable_metadata_routing=True, enable_metadata_auto_requests=False):
        try:
            return bool(get_routing_for_object(classifier).consumes("fit", ["sample_weight"]))
        except NotImplementedError:  # as from AdaBoost, which takes weights only unrouted
            return False


def _route_to_classifiers(ensemble: Any) -> None:
    from sklearn import config_context
    from sklearn.base import is_classifier
    from sklearn.utils.validation import has_fit_parameter

    with config_context(enable_metadata_routing=True):
        for part in ensemble.get_params().values():
            if hasattr(part, "fit") and has_fit_parameter(part, "sample_weight"):
                part.set_fit_request(sample_weight=is_classifier(part))


def _weight_argument(estimator: Any) -> str:
    """Name the weights as `fit` takes them without routing."""
    from sklearn.utils.validation import has_fit_parameter

    if steps := getattr(estimator, "steps", None):  # a pipeline passes it to its last step
        return f"{steps[-1][0]}__{_weight_argument(steps[-1][1])}"
    inner = getattr(estimator, "estimator", None)
    if inner is None or has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    return _weight_argument(inner)  # a search passes on any name
