"""The learner, under the conventions of both scikit-learn and River."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Collection, Hashable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from scarp._labels import as_array, in_order, read_labels
from scarp._model import Model
from scarp._native import MAX_LABELS, Learner, field_name, label_text
from scarp._optional import NotFittedError, RiverBase, SklearnBase, register_with_river
from scarp._table import Table
from scarp._values import plain

if TYPE_CHECKING:
    from typing_extensions import Self

# The parameters that go into scarpd's `[learner]` table under their own names.
_LEARNER_KEYS = (
    "experts",
    "memory_budget",
    "max_rules",
    "alpha",
    "beta",
    "gamma",
    "delta",
    "theta",
    "mu",
    "memory",
    "kappa",
    "phi",
    "grace_period",
    "split_confidence",
    "tie_threshold",
)
# The parameters that name columns.
_COLUMN_KEYS = ("categorical", "monotone", "ranges", "required", "reason_codes")


class Classifier(SklearnBase, RiverBase):
    """Learns readable rules from numbers, categories and missing values, one record at a time.

    It learns from raw values, and hides nothing. Its saved model holds the categories that it met,
    and a pickle also holds a sample of the records.

    Parameters
    ----------
    positive
        The label that scores and directions are about. By default it is the rarer of two.
    monotone
        For a column of numbers, "increasing" or "decreasing": the only way in which the probability
        of `positive` may move as the number rises.
    categorical
        Columns of numbers that are codes. Text, booleans and pandas' categories need no mention.
    required
        Columns without which the saved model gives no decision, or a dict with True or False for
        each. By default they are the important ones that were hardly ever missing.
    reason_codes
        For a column, the code that the saved model gives in a decision's principal reasons.
    ranges
        For a column of numbers, its lowest and highest value. Only "scarp-paper" needs them.
    learner
        "scarp", "scarp-paper" or "hoeffding". The parameters after it are those of scarpd's
        `[learner]` table, which docs/learners.md describes. None is the learner's default.
    """

    # These defaults stand until something is learnt. scikit-learn allows no state in `__init__`.
    _learner: Learner | None = None
    # Each label as it first came, by its text.
    _labels: dict[str, Any]
    # The columns of the first table. None if learning began with dicts, whose keys may change.
    _columns: list[str] | None = None
    _has_names = False
    # Holds the published model once it has been asked for, until more is learnt.
    _published: list[Model]

    def __init__(
        self,
        *,
        positive: Hashable | None = None,
        monotone: Mapping[Any, Literal["increasing", "decreasing"]] | None = None,
        categorical: Collection[Any] | None = None,
        required: Collection[Any] | Mapping[Any, bool] | None = None,
        reason_codes: Mapping[Any, str] | None = None,
        ranges: Mapping[Any, tuple[float, float]] | None = None,
        learner: Literal["scarp", "scarp-paper", "hoeffding"] = "scarp",
        experts: bool = True,
        memory_budget: int | str | None = None,
        max_rules: int | None = None,
        alpha: int | None = None,
        beta: float | None = None,
        gamma: float | None = None,
        delta: int | None = None,
        theta: int | None = None,
        mu: float | None = None,
        memory: int | None = None,
        kappa: float | None = None,
        phi: int | None = None,
        grace_period: int | None = None,
        split_confidence: float | None = None,
        tie_threshold: float | None = None,
    ) -> None:
        self.positive = positive
        self.monotone = monotone
        self.categorical = categorical
        self.required = required
        self.reason_codes = reason_codes
        self.ranges = ranges
        self.learner = learner
        self.experts = experts
        self.memory_budget = memory_budget
        self.max_rules = max_rules
        self.alpha = alpha
        self.beta = beta
        self.gamma = gamma
        self.delta = delta
        self.theta = theta
        self.mu = mu
        self.memory = memory
        self.kappa = kappa
        self.phi = phi
        self.grace_period = grace_period
        self.split_confidence = split_confidence
        self.tie_threshold = tie_threshold

    def fit(self, X: Any, y: Any) -> Self:
        """Learns anew from the rows in their order, as `scarpd evaluate` does from a file.

        Rows that are sorted by their label would look like drift, so those are shuffled first.
        """
        self._learn_table(None, X, y, None, is_whole=True)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learns on from these rows, in their order. `classes` adds labels to `classes_` early."""
        self._learn_table(self._learner, X, y, classes, is_whole=False)
        return self

    def predict_proba(self, X: Any) -> np.ndarray[Any, Any]:
        """Each row's probability of each of `classes_`, from the published model."""
        model, table = self.model_, Table(X)
        self._align(table, model.fields)
        if model.fields and table.lacking(model.fields) == model.fields:
            raise ValueError(f"no record has any of the model's fields, which are {model.fields}: check the keys")
        texts = in_order(self._labels)
        flat = np.frombuffer(model._predictor.probabilities(table.column, table.rows, texts))
        probabilities = flat.reshape(table.rows, len(texts))
        return np.asarray(probabilities / probabilities.sum(axis=1, keepdims=True))

    def predict(self, X: Any) -> np.ndarray[Any, Any]:
        """Each row's likeliest label, from the published model."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def learn_one(self, x: Mapping[Any, Any], y: Any) -> None:
        """Learns from the stream's next record. A key may appear or be absent at any time."""
        learner = self._learner or Learner(self._parameters())
        text = learner.learn_one(x if isinstance(x, dict) else dict(x), y)
        if text is None:
            return
        if self._learner is None:
            self._learner, self._labels = learner, {}
        self._published = []
        self._labels.setdefault(text, y)

    def predict_proba_one(self, x: Mapping[Any, Any]) -> dict[Any, float]:
        """The probability of each label for the stream's next record. It is empty at first."""
        found = self._predict_one(x)
        total = sum(found.values())
        return {label: found.get(text, 0.0) / total for text, label in self._labels.items()} if found else {}

    def predict_one(self, x: Mapping[Any, Any]) -> Any:
        """The likeliest label for the stream's next record. It is None at first."""
        found = self._predict_one(x)
        return self._labels[max(found, key=found.__getitem__)] if found else None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the published model, for `scarp.load` and `scarpd model pin --snapshot`."""
        stored = self._fitted().snapshot(fits_in_a_message=True)
        if json.loads(stored) != self.model_.snapshot:
            message = "the model was cut down to fit in a Kafka message, so the saved one may answer differently"
            warnings.warn(message, stacklevel=2)
        Path(path).write_bytes(stored)

    @property
    def model_(self) -> Model:
        """The model as scarpd would publish it now, with its rules and its decisions."""
        learner = self._fitted()
        published = self._published
        if not published:
            published.append(Model(learner.snapshot(fits_in_a_message=False)))
            if self.positive is not None and label_text(self.positive) not in published[0].labels:
                message = "no record has taught the label that `positive` names, so there is no score"
                warnings.warn(f"{message}, and no field is monotone: check its spelling", stacklevel=2)
            for message in learner.warnings():
                warnings.warn(message, stacklevel=2)
            for key, name in _named_columns(learner.parameters):
                if name not in published[0].fields:
                    warnings.warn(f"{key} names {name!r}, and no record has had a value for it", stacklevel=2)
        return published[0]

    @property
    def classes_(self) -> np.ndarray[Any, Any]:
        """The labels as they were given, sorted."""
        self._fitted()
        return as_array(self._labels[text] for text in in_order(self._labels))

    @property
    def n_features_in_(self) -> int:
        if self._columns is None:
            raise AttributeError("n_features_in_ is set by fitting a frame or an array")
        return len(self._columns)

    @property
    def feature_names_in_(self) -> np.ndarray[Any, Any]:
        if not self._has_names:
            raise AttributeError("feature_names_in_ is set by fitting a frame whose columns have names")
        return np.array(self._columns, dtype=object)

    def _fitted(self) -> Learner:
        if self._learner is None:
            raise NotFittedError("the classifier is not fitted yet: call fit, partial_fit or learn_one")
        return self._learner

    def _predict_one(self, x: Mapping[Any, Any]) -> dict[str, float]:
        return self._learner.predict_one(x if isinstance(x, dict) else dict(x)) if self._learner else {}

    def _learn_table(self, learner: Learner | None, X: Any, y: Any, classes: Any, *, is_whole: bool) -> None:
        table, parameters = Table(X), self._parameters()
        if not table.names:
            raise ValueError(f"X has 0 feature(s) (shape=({table.rows}, 0)) while a minimum of 1 is required.")
        texts, labels = read_labels(y, table.rows)
        if classes is not None:
            labels |= read_labels(classes, len(classes))[1]
        if learner is None:
            self._check_names(parameters, table, labels if is_whole else None)
        else:
            self._check_continues(learner, parameters, table)
            labels |= self._labels
        if len(labels) > MAX_LABELS:
            raise ValueError(f"y has over {MAX_LABELS} labels, and scarp predicts classes: put them into bands")
        is_first, learner = learner is None, learner or Learner(parameters)
        try:
            learner.learn_table(table.names, table.categorical, table.column, texts, is_whole)
        except KeyboardInterrupt:
            # A first table's learner is dropped. One that goes on has learnt some of these rows.
            if not is_first:
                self._labels, self._published = labels, []
            raise
        self._learner, self._labels, self._published = learner, labels, []
        if is_first:
            self._columns = None if table.is_ragged else table.names
            self._has_names = table.is_named and not table.is_ragged

    def _check_names(self, parameters: str, table: Table, labels: dict[str, Any] | None) -> None:
        """Refuses a parameter that names a column, or a label, which the first table lacks."""
        for key, name in _named_columns(parameters):
            if name not in table.names and (labels or not table.is_ragged):
                raise ValueError(f"{key} names {name!r}, and X has no such column")
        if labels and self.positive is not None and label_text(self.positive) not in labels:
            raise ValueError("no row has the label that `positive` names: check its spelling and letter case")

    def _check_continues(self, learner: Learner, parameters: str, table: Table) -> None:
        if parameters != learner.parameters:
            raise ValueError("the parameters have changed since learning began: call fit to begin anew")
        if self._columns is not None:
            self._align(table, self._columns)
            if unknown := [name for name in table.names if name not in self._columns]:
                raise ValueError(f"the first table had no column {unknown[0]!r}: drop it, or use learn_one")

    def _align(self, table: Table, needed: list[str]) -> None:
        """Columns are matched by name if both they and the first table's have names, or else by position."""
        if table.is_ragged:
            return
        if self._columns is not None and not (table.is_named and self._has_names):
            if len(table.names) != len(self._columns):
                raise ValueError(
                    f"X has {len(table.names)} features, but {type(self).__name__} is expecting "
                    f"{len(self._columns)} features as input"
                )
            if table.is_array or table.lacking(self._columns):
                table.rename(self._columns)
        if lacking := table.lacking(needed):
            raise ValueError(f"X lacks the columns {lacking}: add them, filled with None if they are unknown")

    def _parameters(self) -> str:
        """The parameters as JSON. The Rust half checks their values."""
        if self.monotone and self.positive is None:
            raise ValueError("monotone needs `positive`: the label whose probability the directions are about")
        if self.learner == "scarp-paper" and not self.ranges:
            raise ValueError("the learner scarp-paper needs `ranges`, with the range of every number")
        learner = {key: getattr(self, key) for key in _LEARNER_KEYS if getattr(self, key) is not None}
        parameters = {key: _by_column(key, getattr(self, key)) for key in _COLUMN_KEYS}
        return json.dumps(
            {**parameters, "learner": {"kind": self.learner, **learner}, "positive": label_text(self.positive)},
            default=_jsonable,
            sort_keys=True,
        )

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_published": []} if self._learner else dict(vars(self))

    def __sklearn_is_fitted__(self) -> bool:
        return self._learner is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    # River asks these of a classifier.
    _supervised = True
    _multiclass = True

    @property
    def _tags(self) -> set[str]:
        return set()

    def _unit_test_skips(self) -> set[str]:
        return set()


register_with_river(Classifier)


def _named_columns(parameters: str) -> list[tuple[str, str]]:
    """Each parameter that names a column, with that column."""
    named = json.loads(parameters)
    return [(key, name) for key in _COLUMN_KEYS for name in named[key]]


def _by_column(key: str, given: Any) -> dict[str, Any]:
    """A parameter that names columns, as a dict by their fields' names. A list means True for each."""
    if given is None:
        return {}
    if isinstance(given, Mapping):
        return {field_name(column): value for column, value in given.items()}
    if key in ("categorical", "required") and isinstance(given, Collection):
        return {field_name(column): True for column in ([given] if isinstance(given, str) else given)}
    raise TypeError(f"{key} must be a dict whose keys are columns, and is of type {type(given).__name__}")


def _jsonable(value: Any) -> Any:
    converted = value.tolist() if isinstance(value, np.ndarray) else plain(value)
    if converted is value:
        raise TypeError(f"no parameter takes a value of type {type(value).__name__}")
    return converted
