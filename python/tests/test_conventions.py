"""One class keeps the conventions of both scikit-learn and River, and needs neither."""

import os
import pickle
import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest
from river import checks, datasets, evaluate, metrics, preprocessing
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import scarp


def test_every_check_of_scikit_learn_passes():
    # scikit-learn skips its array API check unless this was set before SciPy was imported.
    assert os.environ.get("SCIPY_ARRAY_API") == "1"
    results = check_estimator(scarp.Classifier(), on_fail=None)
    assert len(results) > 50
    assert [(it["check_name"], it["exception"]) for it in results if it["status"] != "passed"] == []


def test_every_check_of_river_passes():
    classifier = scarp.Classifier()
    names = {check.__name__ for check in checks.yield_checks(classifier)}
    assert {"check_predict_proba_one", "check_emerging_features", "check_bounded_memory_growth"} <= names
    assert not classifier._unit_test_skips()
    checks.check_estimator(classifier)


def test_it_is_cross_validated_and_tuned(loans):
    assert cross_val_score(scarp.Classifier(), *loans, scoring="roc_auc", cv=3).min() > 0.9
    search = GridSearchCV(scarp.Classifier(experts=False), {"max_rules": np.array([2, 50])}, cv=2).fit(*loans)
    assert search.best_params_ == {"max_rules": 50}


def test_rows_that_are_sorted_by_label_are_not_taken_for_drift():
    assert cross_val_score(scarp.Classifier(), *load_iris(return_X_y=True)).mean() > 0.9


def test_it_is_validated_progressively_alone_and_in_a_pipeline():
    for model in (scarp.Classifier(), preprocessing.StandardScaler() | scarp.Classifier()):
        assert evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy()).get() > 0.85
        assert evaluate.progressive_val_score(datasets.Phishing(), model.clone(), metrics.ROCAUC()).get() > 0.9


@pytest.mark.parametrize("parameters", [{}, {"positive": "good", "monotone": {"income": "increasing"}}])
def test_whole_in_parts_singly_or_pickled_midway_it_learns_the_same(loans, parameters):
    x, y = loans
    parts, singly = scarp.Classifier(**parameters), scarp.Classifier(**parameters)
    for start in range(0, len(x), 500):
        parts.partial_fit(x[start : start + 500].iloc[:, :: -1 if start else 1], y[start : start + 500])
        assert parts.model_.snapshot["model"]["version"] == start + 500
        parts = pickle.loads(pickle.dumps(parts))
    for row, (record, label) in enumerate(zip(x.to_dict("records"), y, strict=True)):
        singly.predict_one(record)
        singly.learn_one({key: value for key, value in record.items() if pd.notna(value)}, label)
        if row == 700:
            singly = pickle.loads(pickle.dumps(singly, protocol=0))
    whole = scarp.Classifier(**parameters).fit(x, y)
    assert parts.model_.snapshot == singly.model_.snapshot == whole.model_.snapshot
    assert (singly.predict_proba(x) == whole.predict_proba(x)).all()


def test_probabilities_are_the_scores_of_the_saved_model(loans, tmp_path):
    x, y = loans
    classifier = scarp.Classifier().fit(x, y)
    classifier.save(tmp_path / "model.json")
    scores = [decision["score"] for decision in scarp.load(tmp_path / "model.json").decide(x)]
    assert list(classifier.classes_) == ["bad", "good"]
    assert classifier.predict_proba(x)[:, 0] == pytest.approx(scores, abs=1e-5)


def test_every_way_to_predict_keeps_a_direction(loans):
    x, y = loans
    # The risk now rises again at the top, against the direction.
    y = y.mask(x["income"] > 85_000, "bad")
    incomes = range(10_000, 100_000, 3000)
    grids = [[{**record, "income": income} for income in incomes] for record in x[:20].to_dict("records")]

    def largest_rises(classifier):
        batch = [classifier.predict_proba(grid)[:, 0] for grid in grids]
        singly = [[classifier.predict_proba_one(record)["bad"] for record in grid] for grid in grids]
        return np.diff(batch).max(), np.diff(singly).max()

    assert min(largest_rises(scarp.Classifier().fit(x, y))) > 0.1
    assert max(largest_rises(scarp.Classifier(positive="bad", monotone={"income": "decreasing"}).fit(x, y))) < 1e-9


@pytest.mark.parametrize("method", ["fit", "decide"])
def test_other_threads_run_while_a_frame_is_worked_on(loans, method):
    x, y = loans
    model = scarp.Classifier().fit(x, y).model_
    records, labels = x.to_dict("records") * 4, list(y) * 4
    work = (lambda: scarp.Classifier().fit(records, labels)) if method == "fit" else (lambda: model.decide(records))
    worker, interval, turns = threading.Thread(target=work), sys.getswitchinterval(), 0
    # With so long an interval, the worker keeps the GIL to its end unless it gives it up itself.
    sys.setswitchinterval(1000)
    try:
        worker.start()
        while worker.is_alive():
            turns += 1
            time.sleep(0.001)
    finally:
        sys.setswitchinterval(interval)
    assert turns > 1


def test_numpy_is_the_only_package_that_it_needs():
    program = """
import sys
sys.modules.update(dict.fromkeys(["sklearn", "river", "pandas", "polars", "pyarrow", "scipy", "typing_extensions"]))
import scarp
classifier = scarp.Classifier().fit([[n % 10] for n in range(300)], [n % 10 > 4 for n in range(300)])
print(classifier.predict([[1], [8]]).tolist(), classifier.predict_one({0: 8}), classifier.model_.decide({0: 1})["predicted"])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert (done.stdout, done.stderr) == ("[False, True] True false\n", "")
