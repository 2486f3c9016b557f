"""The package and the scarpd binary agree."""

import json
import os
import pickle
import re
import shlex
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import scarp

SETTINGS = """
[record]
label = "class"
positive = "bad"

[[fields]]
name = "income"
type = "number"
reason_code = "R1"
{income}

[[fields]]
name = "ratio"
type = "number"

[[fields]]
name = "job"
type = "category"
required = true

[[fields]]
name = "arrears"
type = "category"
"""


@pytest.fixture
def saved(scarpd, loans):
    """The frame, which is in loans.csv too, and whose model `evaluate` has saved as model.json."""
    x, y = loans
    x.assign(**{"class": y}).to_csv("loans.csv", index=False)
    x.to_csv("new.csv", index=False)
    Path("scarpd.toml").write_text(SETTINGS.format(income=""))
    scarpd("evaluate", "loans.csv", "-c", "scarpd.toml", "--save-snapshot", "model.json")
    return x


def predicted(scarpd, *options):
    lines = scarpd("model", "predict", "new.csv", "--snapshot", "model.json", *options).splitlines()
    return [{key: value for key, value in json.loads(line).items() if key != "line"} for line in lines]


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({}, []),
        ({"threshold": 0.1}, ["--threshold", "0.1"]),
        ({"positive": "good", "rules_only": True}, ["--positive", "good", "--rules-only"]),
    ],
)
def test_decisions_equal_those_of_model_predict(scarpd, saved, options, flags):
    model, expected = scarp.load("model.json", **options), predicted(scarpd, *flags)
    assert {decision["predicted"] for decision in expected} == {"good", "bad", None}
    assert model.decide(saved) == expected
    assert model.decide(pl.read_csv("new.csv")) == expected
    assert model.decide(saved.to_dict("records")) == expected
    assert [model.decide(record) for record in saved.to_dict("records")] == expected
    assert pickle.loads(pickle.dumps(model)).decide(saved) == expected


@pytest.mark.parametrize("direction", [None, "decreasing"])
def test_fit_gives_the_snapshot_that_evaluate_saves(scarpd, loans, direction):
    x, y = loans
    y = y.mask(y.index % 50 == 7)
    x.assign(**{"class": y}).to_csv("loans.csv", index=False)
    Path("scarpd.toml").write_text(SETTINGS.format(income=f'monotone = "{direction}"' if direction else ""))
    scarpd("evaluate", "loans.csv", "-c", "scarpd.toml", "--set", "learner.alpha=9", "--save-snapshot", "model.json")
    monotone = {"income": direction} if direction else None
    classifier = scarp.Classifier(positive="bad", monotone=monotone, required=["job"], reason_codes={"income": "R1"})
    with pytest.warns(UserWarning, match="30 of 1500 rows have no label"):
        classifier.set_params(alpha=9).fit(x, y).save("fitted.json")
    # Only `evaluate` scores the model.
    assert scarp.load("fitted.json").snapshot == {**scarp.load("model.json").snapshot, "scores": None}


def test_a_saved_classifier_is_pinned_and_comes_back_with_the_pins_threshold(scarpd, saved, loans):
    scarp.Classifier().fit(*loans).save("fitted.json")
    cluster = ["-c", "scarpd.toml", "--set", f"kafka.brokers={os.environ['SCARPD_TEST_BROKERS']}"]
    cluster += ["--set", "kafka.application_id=notebook"]
    scarpd("model", "pin", "--snapshot", "fitted.json", "--threshold", "0.05", "--execute", *cluster)
    Path("model.json").write_text(scarpd("model", "show", "--pinned", "--json", *cluster))
    model = scarp.load("model.json")
    assert (model.threshold, model.rules()) == (0.05, scarp.load("fitted.json").rules())
    assert model.decide(saved) == predicted(scarpd)
    assert scarp.load("model.json", threshold=0.5).threshold == 0.5


def test_the_rules_are_those_of_model_show(scarpd, saved):
    model = scarp.load("model.json")
    shown = " ".join(scarpd("model", "show", "--snapshot", "model.json").split())
    table = pd.DataFrame(model.rules())
    assert len(table) > 2
    assert table["share"].sum() == pytest.approx(1, abs=0.01)
    assert table["when"].iloc[-1] == "otherwise"
    for rule, line in zip(table.itertuples(), str(model).splitlines(), strict=True):
        assert f"{100 * rule.confidence:.1f} % {rule.support:,} {rule.label} {rule.when[:12]}" in shown
        assert line.startswith(f"{rule.when}: {rule.label} (")


def test_columns_that_are_lacking_or_unreadable_are_named(saved):
    model = scarp.load("model.json")
    assert model.decide(saved.assign(other=[[1]] * len(saved)).iloc[:, ::-1]) == model.decide(saved)
    assert model.decide(saved[:0]) == model.decide([]) == []
    assert model.decide({"job": "cook", "income": " 12000 "}) == model.decide({"job": "cook", "income": 12000})
    assert model.decide({"income": 12000})["why"] == "missing_field"
    with pytest.raises(ValueError, match=r"lacks the columns \['income'\]"):
        model.decide(saved.drop(columns="income"))
    for unknown in ({"Income": 1}, saved.to_numpy()):
        with pytest.raises(ValueError, match="none of the model's fields"):
            model.decide(unknown)
    with pytest.raises(ValueError, match='"income", at position 1, holds text') as raised:
        model.decide([{"income": 1}, {"income": "secret"}])
    assert "secret" not in str(raised.value)


def test_a_derived_field_must_be_given_under_its_name(saved):
    snapshot = json.loads(Path("model.json").read_text())
    next(field for field in snapshot["fields"] if field["name"] == "ratio")["needs_settings"] = True
    Path("derived.json").write_text(json.dumps(snapshot), encoding="utf-8-sig")
    model = scarp.load("derived.json")
    assert model.decide(saved) == scarp.load("model.json").decide(saved)
    with pytest.raises(ValueError, match="'ratio' comes from a path"):
        model.decide({"income": 1, "loan": {"ratio": 0.5}})


def test_a_file_or_an_option_that_cannot_be_used_is_refused(saved):
    with pytest.raises(ValueError, match="cannot load 'loans.csv': this is not a model snapshot"):
        scarp.load("loans.csv")
    with pytest.raises(ValueError, match="from 0 to 1"):
        scarp.load("model.json", threshold=30)
    with pytest.raises(ValueError, match="never learnt"):
        scarp.load("model.json", positive="Bad")


def test_the_example_in_the_docs_runs(scarpd, capsys):
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    (command,) = re.findall(r"^scarpd (generate .*)", page, re.MULTILINE)
    scarpd(*shlex.split(command))
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(example, {})  # noqa: S102
    printed = capsys.readouterr().out
    assert "otherwise" in printed
    assert printed.splitlines()[-1].startswith(("approve [", "refuse ["))
