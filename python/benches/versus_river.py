"""Times test-then-train, one record at a time, against River's adaptive random forest of 10 trees."""

import argparse
import time
from typing import Any

import pandas as pd  # type: ignore[import-untyped]
from river import forest

import scarp


def run(model: Any, records: list[dict[Any, Any]], labels: list[Any]) -> tuple[float, float]:
    """The CPU seconds and the accuracy. A record that gets no answer counts as a wrong one."""
    right, start = 0, time.process_time()
    for record, label in zip(records, labels, strict=True):
        right += model.predict_one(record) == label
        model.learn_one(record, label)
    return time.process_time() - start, right / len(labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", help="a CSV file with a header")
    parser.add_argument("--label", default="class", help="the label's column (default: class)")
    options = parser.parse_args()

    frame = pd.read_csv(options.csv, na_values="?")
    labels = frame.pop(options.label).tolist()
    # River takes an absent key for a missing value, and NaN for a number.
    records = [{key: value for key, value in row.items() if pd.notna(value)} for row in frame.to_dict("records")]
    categories = list(frame.select_dtypes(exclude="number"))
    models = {
        "scarp": scarp.Classifier(),
        "River's forest": forest.ARFClassifier(n_models=10, nominal_attributes=categories, seed=1),
    }
    times = []
    for name, model in models.items():
        seconds, accuracy = run(model, records, labels)
        times.append(seconds)
        print(f"{name}: {seconds:.2f} CPU seconds, {len(labels) / seconds:,.0f} records/s, accuracy {accuracy:.2%}")
    print(f"scarp is {times[1] / times[0]:.1f} times as fast on {len(labels):,} records")


if __name__ == "__main__":
    main()
