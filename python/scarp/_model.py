"""A published model: its decisions and its rules."""

import json
import os
import warnings
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, overload

from scarp._native import Predictor, field_name, label_text
from scarp._table import Table


def load(
    path: str | os.PathLike[str],
    *,
    threshold: float | None = None,
    positive: Hashable | None = None,
    rules_only: bool = False,
) -> "Model":
    """Reads a snapshot, or the output of `scarpd model show --json`.

    The options are those of `scarpd model predict`. With a `threshold`, the answer is the `positive`
    label from that score on. Both overrule those of a pinned model. `rules_only` leaves out the experts.
    """
    try:
        model = Model(Path(path).read_bytes(), threshold, label_text(positive), rules_only)
    except ValueError as error:
        raise ValueError(f"cannot load {os.fspath(path)!r}: {error}") from None
    if left_out := model.snapshot.get("rules_left_out"):
        warnings.warn(f"{left_out} rules did not fit in the snapshot, and are not applied", stacklevel=2)
    if model.snapshot.get("experts_left_out") and not rules_only:
        warnings.warn("the model's experts did not fit in the snapshot, so its rules answer alone", stacklevel=2)
    return model


class Model:
    """A model as scarpd publishes it, from `scarp.load` or `Classifier.model_`. Threads can share one.

    `print(model)` shows its rules.
    """

    # The file's JSON, with the scores, the perturbation and any pin.
    snapshot: dict[str, Any]
    # The names of the columns that the model reads.
    fields: list[str]

    def __init__(
        self, stored: bytes, threshold: float | None = None, positive: str | None = None, rules_only: bool = False
    ) -> None:
        self._arguments = (stored, threshold, positive, rules_only)
        self._predictor = Predictor(*self._arguments)
        self.snapshot = json.loads(stored)
        self.fields = [field["name"] for field in self.snapshot["fields"]]
        self._derived = [field["name"] for field in self.snapshot["fields"] if field.get("needs_settings")]
        self._tested = {test["field"] for rule in self.snapshot["rules"] for test in rule["when"]}

    @property
    def labels(self) -> list[str]:
        """The labels that a decision can have. Like all labels in scarpd, they are text."""
        return self._predictor.labels

    @property
    def positive(self) -> str | None:
        """The label whose probability is a decision's score."""
        return self._predictor.positive

    @property
    def threshold(self) -> float | None:
        """The score from which the answer is the positive label. Without one it is the likeliest."""
        return self._predictor.threshold

    # The overloads overlap, because no type names every library's frame without importing them all.
    @overload
    def decide(self, data: Mapping[Any, Any]) -> dict[str, Any]: ...  # type: ignore[overload-overlap]
    @overload
    def decide(self, data: object) -> list[dict[str, Any]]: ...
    def decide(self, data: object) -> dict[str, Any] | list[dict[str, Any]]:
        """The decision for a dict, or a list of them for a frame or a list of dicts.

        Columns are found by name, and others are ignored. A key that a dict lacks is a missing value.
        """
        decided: dict[str, Any] | list[dict[str, Any]]
        if isinstance(data, Mapping):
            if self._derived:
                self._check_derived([field_name(key) for key in data])
            decided = json.loads(self._predictor.decide_one(dict(data)))
        elif isinstance(data, list | tuple) and not data:
            decided = []
        else:
            table = Table(data)
            self._check_columns(table)
            decided = json.loads(self._predictor.decide_table(table.column, table.rows))
        return decided

    def rules(self) -> list[dict[str, Any]]:
        """The rules as the rows of a table, for `pandas.DataFrame` or `polars.DataFrame`.

        `rate` is a rule's probability of the positive label, and `lift` that over the label's share.
        `share` is the part of the records that the rule answers, and `confidence` the probability of
        its label, which rests on `support` records.
        """
        rules: list[dict[str, Any]] = json.loads(self._predictor.rules())
        if self.snapshot.get("ordered") and len(rules) > 1 and rules[-1]["when"] == "always":
            rules[-1]["when"] = "otherwise"
        return rules

    def __str__(self) -> str:
        lines = [f"{rule['when']}: {rule['label']} ({100 * rule['confidence']:.1f} %)" for rule in self.rules()]
        # A category is users' text, and must not steer a terminal.
        return "\n".join("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines)

    def __repr__(self) -> str:
        rules, records = len(self.snapshot["rules"]), self.snapshot["model"]["version"]
        return f"<scarp.Model of {rules} rules, from {records} records>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    def _check_derived(self, names: list[str]) -> None:
        for name in self._derived:
            if name not in names:
                raise ValueError(
                    f"the model's field {name!r} comes from a path, a time or a list, which only scarpd's "
                    "settings describe: work its value out, and give it under that name"
                )

    def _check_columns(self, table: Table) -> None:
        self._check_derived(table.names)
        lacking = table.lacking(self.fields)
        if lacking and lacking == self.fields:
            raise ValueError(f"the table has none of the model's fields, such as {lacking[0]!r}: check its names")
        if table.is_ragged:
            return
        if tested := [name for name in lacking if name in self._tested]:
            raise ValueError(f"the table lacks the columns {tested}: add them, filled with None if they are unknown")
        if lacking:
            warnings.warn(
                f"the table lacks the columns {lacking}, which no rule tests: they count as missing", stacklevel=3
            )
