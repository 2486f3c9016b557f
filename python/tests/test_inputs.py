"""The classifier takes data as notebooks hold it, and names what it cannot take."""

import datetime
import decimal
import enum

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import scarp


def snapshot(x, y, **parameters):
    return scarp.Classifier(**parameters).fit(x, y).model_.snapshot


def types(classifier):
    return {field["name"]: field["type"] for field in classifier.model_.snapshot["fields"]}


FORMS = {
    "object": lambda x: x.astype(object).where(x.notna(), None),
    "nullable": lambda x: x.convert_dtypes(),
    "pyarrow-backed": lambda x: x.convert_dtypes(dtype_backend="pyarrow"),
    "category": lambda x: x.astype({"job": "category", "arrears": "category"}),
    "float32": lambda x: x.astype({"ratio": "float32", "income": "Float32"}),
    "pyarrow float32": lambda x: x.astype({"ratio": "float32[pyarrow]"}),
    "decimal": lambda x: x.assign(ratio=[decimal.Decimal(str(ratio)) for ratio in x["ratio"]]),
    "duration": lambda x: x.assign(income=pd.to_timedelta(x["income"], unit="s")),
    "infinity and empty text": lambda x: x.fillna({"ratio": np.inf, "job": ""}),
    "NaT": lambda x: x.astype(object).where(x.notna(), pd.NaT),
    "reversed, with another index": lambda x: x.iloc[:, ::-1].set_axis(x.index[::-1]),
    "with an empty column": lambda x: x.assign(empty=None),
    "polars": pl.from_pandas,
    "polars categories": lambda x: pl.from_pandas(x).cast({"job": pl.Categorical, "ratio": pl.Float32}),
    "pyarrow": lambda x: pa.Table.from_pandas(x.astype({"ratio": "float32"})),
    "dicts": lambda x: x.to_dict("records"),
    "dicts of NumPy scalars": lambda x: [{key: x[key].to_numpy()[row] for key in x} for row in range(len(x))],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_model(loans, form):
    x, y = loans[0][:400], loans[1][:400]
    plain, other = scarp.Classifier().fit(x, y), scarp.Classifier().fit(FORMS[form](x), y)
    assert types(plain) == {"income": "number", "ratio": "number", "job": "category", "arrears": "category"}
    assert other.model_.snapshot == plain.model_.snapshot
    assert (plain.predict_proba(FORMS[form](x)) == plain.predict_proba(x)).all()


def test_arrays_and_lists_keep_their_numbers_and_are_matched_by_position(loans):
    x, y = loans
    expected = snapshot(x.set_axis(["x0", "x1", "x2", "x3"], axis=1), y)
    assert snapshot(x.to_numpy(), y) == snapshot(x.to_numpy().tolist(), y) == expected
    named, unnamed = scarp.Classifier().fit(x, y), scarp.Classifier().fit(x.to_numpy(), y)
    assert (named.predict(x.to_numpy()) == named.predict(x)).all()
    assert (unnamed.predict(x) == unnamed.predict(x.to_numpy())).all()
    assert list(named.feature_names_in_) == list(x)
    assert not hasattr(unnamed, "feature_names_in_")
    numbers = x[["income", "ratio"]].to_numpy()
    assert snapshot(np.ma.array(np.nan_to_num(numbers), mask=np.isnan(numbers)), y) == snapshot(numbers, y)


def test_codes_are_categories_where_the_type_or_a_parameter_says_so():
    long = 2**60
    x = pd.DataFrame({"code": [long, long + 1] * 100, "band": pd.cut(np.arange(200) % 7, 3), "town": [1.0, 2.0] * 100})
    classifier = scarp.Classifier(categorical=["code"]).fit(x.astype({"town": "category"}), ["a", "b"] * 100)
    assert set(types(classifier).values()) == {"category"}
    assert list(classifier.predict(x[:2].astype({"town": int}))) == ["a", "b"]
    by_code = scarp.Classifier(categorical="code").fit(x[["code"]], ["a", "b"] * 100)
    assert list(by_code.predict(x[:2])) == ["a", "b"]


def test_times_are_left_out_with_one_warning(loans):
    x, y = loans
    times = pd.Series(pd.date_range("2024-01-01", periods=len(x), unit="ns")).mask(x["ratio"].isna())
    for timed in (x.assign(when=times), pl.from_pandas(x.assign(when=times.dt.date))):
        with pytest.warns(UserWarning, match='"when" is left out') as caught:
            assert snapshot(timed, y) == snapshot(x, y)
        assert len(caught) == 1
    classifier = scarp.Classifier()
    with pytest.warns(UserWarning, match='"when" is left out'):
        classifier.learn_one({"when": datetime.date(2024, 1, 1), "size": 1}, True)
    # A second warning would fail the test.
    classifier.learn_one({"when": datetime.date(2024, 1, 2), "size": 2}, False)
    assert classifier.model_.fields == ["size"]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["12", "7.5", "?"] * 20, "holds numbers as text"),
        ([f"person {n}" for n in range(60)], "holds text that hardly"),
    ],
)
def test_text_that_is_no_category_is_warned_of_unless_it_is_named_as_one(column, message):
    x, y = pd.DataFrame({"odd": column}), [0, 1] * 30
    with pytest.warns(UserWarning, match=f'"odd" {message}') as caught:
        warned = snapshot(x, y)
    assert caught[0].filename == __file__
    assert warned == snapshot(x, y, categorical=["odd"])


class Outcome(enum.Enum):
    LOW = "low"
    HIGH = "high"


@pytest.mark.parametrize(
    ("labels", "dtype"),
    [
        (np.array([2, 10], np.int8), np.int8),
        (np.array([False, True]), bool),
        (np.array([0.0, 1.0]), float),
        (np.array(["False", "TRUE"]), "<U5"),
        (pd.Series([2, 10], dtype="Int64"), int),
        (pd.Series([2, 10], dtype="category"), int),
        (pd.Series([False, True], dtype="boolean"), bool),
        (pd.Series(["007", "1.50"]), object),
        (pl.Series([False, True]), bool),
        ([Outcome.LOW, Outcome.HIGH], object),
        ([1, "many"], object),
    ],
)
def test_labels_come_back_as_they_were_given(labels, dtype):
    x = np.arange(300).reshape(-1, 1) * 7 % 10
    is_high = (x[:, 0] > 4).astype(int)
    y = [labels[index] for index in is_high] if isinstance(labels, list) else labels[is_high]
    classifier = scarp.Classifier(positive=labels[1]).fit(x, y)
    predicted = classifier.predict([[1], [8]])
    assert (list(predicted), predicted.dtype) == (list(labels), np.dtype(dtype))
    assert classifier.predict_one({0: 8}) == labels[1]
    assert set(classifier.predict_proba_one({0: 8})) == set(labels)


def test_a_label_that_is_announced_or_too_rare_to_learn_has_a_probability_of_zero(loans):
    x, y = loans
    classifier = scarp.Classifier().partial_fit(x, y.mask(y.index == 900, "typo"), classes=["bad", "fair", "good"])
    assert list(classifier.classes_) == ["bad", "fair", "good", "typo"]
    assert (classifier.predict_proba(x)[:, [1, 3]] == 0).all()


def test_a_key_that_comes_late_is_learnt_from():
    classifier = scarp.Classifier()
    assert (classifier.predict_one({"a": 1}), classifier.predict_proba_one({"a": 1})) == (None, {})
    classifier.learn_one({}, "no")
    for row in range(1500):
        size = row * 7 % 10
        classifier.learn_one({"noise": row % 3} if row < 100 else {"size": size}, "yes" if size > 4 else "no")
    assert [classifier.predict_one({"size": size, "unknown": "x"}) for size in (1, 8)] == ["no", "yes"]


@pytest.mark.parametrize(
    ("value", "error"),
    [
        ("secret", ValueError),
        (True, ValueError),
        (1.234e200, ValueError),
        (10**400, ValueError),
        (datetime.date(1234, 5, 6), ValueError),
        (["secret"], TypeError),
        (b"secret", TypeError),
    ],
)
def test_a_bad_value_is_named_by_its_column_is_not_quoted_and_changes_nothing(loans, value, error):
    x, y = loans[0][:100], loans[1][:100]
    classifier = scarp.Classifier().fit(x, y)
    before, bad = classifier.predict_proba(x), x.astype({"income": object})
    bad.at[60, "income"] = value
    record = {"new": 1, "income": value}
    for call, place in [
        (lambda: classifier.partial_fit(bad, y), ", at position 60,"),
        (lambda: classifier.predict(bad), ", at position 60,"),
        (lambda: classifier.learn_one(record, "bad"), " holds"),
        (lambda: classifier.predict_one(record), " holds"),
        (lambda: classifier.fit(bad, y), ", at position 60,"),
    ]:
        with pytest.raises(error, match=f'the column "income"{place}') as raised:
            call()
        assert not any(part in str(raised.value) for part in ("secret", "234", "000"))
    assert (
        classifier.partial_fit(x, y).model_.snapshot == scarp.Classifier().fit(x, y).partial_fit(x, y).model_.snapshot
    )
    assert (classifier.predict_proba(x) != before).any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.assign(job="secret" * 50), '"job", at position 0, holds text of over 256 bytes'),
        (lambda x: x.assign(job=pd.Series(["\ud800"] * len(x), dtype=object)), '"job", at position 0, .* Unicode'),
        (lambda x: x.drop(columns="job"), r"lacks the columns \['job'\]"),
        (lambda x: x.assign(more=1), "no column 'more'"),
        (lambda x: x[[*x, "job"]], "two columns are named 'job'"),
    ],
)
def test_a_table_that_does_not_continue_the_first_is_refused(loans, change, message):
    x, y = loans[0][:100], loans[1][:100]
    with pytest.raises(ValueError, match=message):
        scarp.Classifier().fit(x, y).partial_fit(change(x), y)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"alpha": 0}, "learner.alpha is 0, and must be from 1"),
        ({"alpha": 0.5}, "learner.alpha is wrong"),
        ({"learner": "forest"}, "scarp-paper"),
        ({"learner": "scarp-paper"}, "needs `ranges`"),
        ({"memory_budget": "1MiB"}, "at least"),
        ({"positive": "Bad"}, "no row has the label"),
        ({"monotone": {"income": "decreasing"}}, "needs `positive`"),
        ({"positive": "bad", "monotone": {"income": -1}}, "monotone.income is wrong"),
        ({"positive": "bad", "monotone": {"salary": "increasing"}}, "monotone names 'salary'"),
        ({"positive": "bad", "monotone": {"job": "increasing"}}, '"job", at position 0, holds text'),
        ({"positive": "bad", "monotone": {"income": "decreasing"}, "learner": "hoeffding"}, "cannot keep"),
    ],
)
def test_a_wrong_parameter_is_named(loans, parameters, message):
    with pytest.raises(ValueError, match=message):
        scarp.Classifier(**parameters).fit(*loans)


def test_other_learners_are_chosen_by_name_and_a_change_needs_a_new_fit(loans):
    x, y = loans
    classifier = scarp.Classifier(learner="hoeffding", grace_period=50).fit(x, y)
    assert classifier.model_.snapshot["learner"] == "hoeffding"
    classifier.set_params(learner="scarp-paper", grace_period=None, ranges={"income": (0, 1e5), "ratio": (0, 1)})
    with pytest.raises(ValueError, match="parameters have changed"):
        classifier.partial_fit(x, y)
    assert classifier.fit(x, y).model_.snapshot["learner"] == "scarp-paper"


def test_a_parameter_that_names_a_key_which_never_came_is_warned_of():
    classifier = scarp.Classifier(required=["incom"])
    classifier.learn_one({"income": 1}, "good")
    with pytest.warns(UserWarning, match="required names 'incom'"):
        assert classifier.model_.fields == ["income"]


def two_columns():
    x = pd.DataFrame({"x1": np.arange(200) * 37 % 101, "x0": np.arange(200) * 11 % 53})
    return x, np.where(x["x1"] > 60, "bad", "good")


def test_an_array_is_matched_by_position_even_where_its_default_names_would_fit():
    x, y = two_columns()
    classifier = scarp.Classifier().fit(x, y)
    assert (classifier.predict_proba(x.to_numpy()) == classifier.predict_proba(x)).all()


def test_dicts_with_none_of_the_model_s_keys_are_refused():
    classifier = scarp.Classifier().fit(*two_columns())
    with pytest.raises(ValueError, match="any of the model's fields"):
        classifier.predict([{"X1": 70}])


def test_a_positive_label_that_never_came_gets_a_warning_and_no_threshold(tmp_path):
    classifier = scarp.Classifier(positive="Bad").partial_fit(*two_columns())
    with pytest.warns(UserWarning, match="`positive`"):
        classifier.save(tmp_path / "model.json")
    with pytest.raises(ValueError, match="has not learnt its positive label"):
        scarp.load(tmp_path / "model.json", threshold=0.3)


def test_loading_a_file_of_records_quotes_none_of_its_values(tmp_path):
    (tmp_path / "people.csv").write_text('"Alice Smith",52000\n')
    with pytest.raises(ValueError, match="not a model snapshot") as refusal:
        scarp.load(tmp_path / "people.csv")
    assert "Alice" not in str(refusal.value)
