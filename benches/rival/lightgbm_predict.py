"""Times LightGBM's predict on one thread, with the fewest trees that reach a given AUC.

LightGBM has its default settings, and gets all the records at once as a matrix, with the
categories already coded. If no number of trees reaches the AUC, the best number is used.

Arguments: the CSV file, how many of its columns are numbers, how many of its rows to learn from,
the AUC to reach on the other rows, and the CPU seconds for each timing.
"""

import json
import sys
import time

import lightgbm
import numpy as np

MAX_TREES = 300


def cost(model: lightgbm.Booster, rows: np.ndarray, seconds: float, *, explained: bool) -> float:
    """The CPU microseconds that one row takes."""
    began, answered = time.process_time(), 0
    while time.process_time() - began < seconds:
        model.predict(rows, pred_contrib=explained, num_threads=1)
        answered += len(rows)
    return (time.process_time() - began) / answered * 1e6


def main() -> None:
    table = np.loadtxt(sys.argv[1], delimiter=",")
    numbers, learnt = int(sys.argv[2]), int(sys.argv[3])
    wanted, seconds = float(sys.argv[4]), float(sys.argv[5])
    fields, labels = np.ascontiguousarray(table[:, :-1]), table[:, -1]
    categories = list(range(numbers, fields.shape[1]))
    train = lightgbm.Dataset(fields[:learnt], labels[:learnt], categorical_feature=categories)
    test = train.create_valid(fields[learnt:], labels[learnt:])
    history: dict = {}
    model = lightgbm.train(
        {"objective": "binary", "metric": "auc", "num_threads": 1, "verbosity": -1},
        train,
        MAX_TREES,
        valid_sets=[test],
        callbacks=[lightgbm.record_evaluation(history)],
    )
    aucs = np.array(history["valid_0"]["auc"])
    trees = int(np.argmax(aucs >= min(wanted, aucs.max()))) + 1
    model = lightgbm.Booster(model_str=model.model_to_string(num_iteration=trees))
    timing = {
        "trees": trees,
        "auc": aucs[trees - 1],
        "score": cost(model, fields[learnt:], seconds, explained=False),
        "explained": cost(model, fields[learnt:][:5000], seconds, explained=True),
    }
    print(json.dumps(timing))


if __name__ == "__main__":
    main()
