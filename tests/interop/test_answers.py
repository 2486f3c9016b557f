"""Every way to apply one model gives the same answers: three SQL engines, the topic, HTTP and `model predict`."""

import csv
import json
import random
import sqlite3

import duckdb
from rig import Case, free_port, http

ANSWER = ["predicted", "score", "confidence", "probabilities", "by", "rule", "reason", "base", "factors", "principal_reasons"]
TESTS = {
    "above": lambda value, bound: value > bound,
    "at_least": lambda value, bound: value >= bound,
    "at_most": lambda value, bound: value <= bound,
    "in": lambda value, listed: value in listed,
    "not_in": lambda value, listed: value not in listed,
}


def is_true_of(condition, row):
    value = row[condition["field"]]
    if value is None:
        return condition.get("or_missing", False)
    return all(test(value, condition[name]) for name, test in TESTS.items() if name in condition)


def agrees(answer, row):
    """Whether a row of the SQL query has this answer. In psql's CSV, NULL is an empty cell."""
    if answer["predicted"] is None:
        return all(cell in (None, "") for cell in row)
    predicted, confidence, rule = row
    return (answer["predicted"], str(answer["rule"])) == (predicted, str(rule)) and abs(answer["confidence"] - float(confidence)) <= 1e-6


class Answers(Case):
    def rows_with_gaps(self):
        """The file's rows, then the same with a fifth of their values missing. Both go to `rows.csv`."""
        (types, rows), dice = self.data(), random.Random(1)
        rows += [{key: None if key != "class" and dice.random() < 0.2 else cell for key, cell in row.items()} for row in rows]
        with (self.folder / "rows.csv").open("w") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerows([[*types, "place"], *([*row.values(), place] for place, row in enumerate(rows))])
        return types, rows

    def predict(self, options):
        return [json.loads(line) for line in self.scarpd(f"model predict rows.csv {options}").splitlines()]

    def test_the_sql_agrees_with_the_rules_on_every_row(self):
        types, rows = self.rows_with_gaps()
        columns = ", ".join(f'"{key}" {"DOUBLE PRECISION" if kind is float else "TEXT"}' for key, kind in types.items())
        table = f"CREATE TABLE records ({columns}, place INTEGER);"
        port, duck, lite = self.postgres(), duckdb.connect(), sqlite3.connect(":memory:")
        self.psql(port, f"{table}\n\\copy records FROM rows.csv CSV HEADER")
        duck.execute(f"{table} COPY records FROM '{self.folder / 'rows.csv'}' (HEADER)")
        lite.execute(table)
        lite.executemany(f"INSERT INTO records VALUES (?{', ?' * len(types)})", ([*row.values(), place] for place, row in enumerate(rows)))
        engines = {
            "PostgreSQL": lambda query: list(csv.reader(self.psql(port, f"SET jit = off; {query}").splitlines()))[1:],
            "DuckDB": lambda query: duck.execute(query).fetchall(),
            "SQLite": lambda query: lite.execute(query).fetchall(),
        }
        # The query of scarp-paper compares each rule with each other one, so it gets a sample.
        for learner, step in [("scarp", 1), ("hoeffding", 1), ("scarp-paper", 100)]:
            self.scarpd(f"evaluate data.csv --label class --learner {learner} --save-snapshot {learner}.json")
            answers = self.predict(f"--snapshot {learner}.json --rules-only")
            self.assertEqual(len(answers), len(rows))
            answers = answers[::step]
            query = self.scarpd(f"model export --format sql --snapshot {learner}.json").rstrip(";\n")
            query = f'SELECT predicted, confidence, "rule" FROM ({query}) AS exported WHERE place % {step} = 0 ORDER BY place;'
            for engine, run in engines.items():
                with self.subTest(learner=learner, engine=engine):
                    differing = [
                        (place, answer, given)
                        for place, (answer, given) in enumerate(zip(answers, run(query), strict=True))
                        if not agrees(answer, given)
                    ]
                    self.assertEqual(len(differing), 0, differing[:2])
                    nearest = sum(answer["by"] == "nearest" for answer in answers)
                    print(f"{learner} on {engine}: all {len(answers)} rows agree, {nearest} of them by the nearest rule")

    def test_the_topic_http_and_model_predict_agree_and_give_true_reasons(self):
        (_, rows), kafka, listener = self.rows_with_gaps(), self.kafka(), f"127.0.0.1:{free_port()}"
        settings = f"--set kafka.application_id=app --set kafka.brokers={kafka.address} --set decide.listen={listener}"
        self.scarpd(f"init data.csv --label class --sensitive age --method block --decide {settings} -o app.toml")
        self.scarpd("evaluate data.csv -c app.toml --save-snapshot model.json")
        self.scarpd("produce data.csv --backfill -c app.toml")
        self.scarpd("model pin --snapshot model.json --execute -c app.toml")
        daemon = self.daemon("app", "--role", "decide")
        self.scarpd("produce rows.csv -c app.toml")
        by_topic, by_http = kafka.read("app.decisions", len(rows)), []
        for first in range(0, len(rows), 1000):
            by_http += json.loads(http(f"http://{listener}/predict", rows[first : first + 1000])[1])
        for row, *answers in zip(rows, by_topic, by_http, self.predict("--pinned -c app.toml"), strict=True):
            for other in answers[1:]:
                self.assertEqual([answers[0][member] for member in ANSWER], [other[member] for member in ANSWER])
                self.assertEqual(*([one.get(member) for member in ["unfamiliar", "missing", "why"]] for one in [answers[0], other]))
            self.assertTrue(all(is_true_of(condition, row) for condition in answers[0]["reason"]), (row, answers[0]))
        self.stop(daemon)
        print(f"all {len(rows)} rows agree, with {sum(len(one['reason']) for one in by_topic)} true conditions")
