"""The results by group of `model report` are those that Fairlearn works out from the answers of `model predict`."""

import json

import pandas
from fairlearn.metrics import (
    MetricFrame,
    count,
    demographic_parity_ratio,
    false_negative_rate,
    false_positive_rate,
    selection_rate,
)
from rig import Case
from sklearn.metrics import roc_auc_score, roc_curve

# The least number of records that a group needs to be reported on.
LEAST = 20


class Groups(Case):
    def test_the_results_by_group_agree_with_fairlearn(self):
        self.data()
        table = pandas.read_csv(self.folder / "data.csv", dtype=str, keep_default_na=False)
        table["band"] = pandas.qcut(table["age"].astype(float), 4, labels=["a", "b", "c", "d"])
        protected = ["band", *(name for name in ["sex", "race", "job"] if name in table)]
        cut = len(table) * 4 // 5
        table[:cut].to_csv(self.folder / "past.csv", index=False)
        table[cut:].to_csv(self.folder / "new.csv", index=False)
        named = f"--label class --protected {','.join(protected)}"
        self.scarpd(f"evaluate past.csv {named} --save-snapshot model.json")
        model = "--snapshot model.json --threshold 0.3"
        report = json.loads(self.scarpd(f"model report --data new.csv {model} {named} --json"))
        answers = pandas.DataFrame(map(json.loads, self.scarpd(f"model predict new.csv {model}").splitlines()))
        rows = table[cut:].reset_index().assign(score=answers["score"], predicted=answers["predicted"]).dropna(subset="predicted")
        rows["actual"], rows["flagged"] = (rows[name] == report["model"]["positive"] for name in ["class", "predicted"])

        alarms, recalls, _ = roc_curve(rows["actual"], rows["score"])
        self.assertAlmostEqual(report["auc"], roc_auc_score(rows["actual"], rows["score"]), places=12)
        self.assertAlmostEqual(report["ks"], max(abs(recalls - alarms)), places=12)
        of_answers = {
            "records": count,
            "flagged": selection_rate,
            "false_positive_rate": false_positive_rate,
            "false_negative_rate": false_negative_rate,
        }
        of_scores = {"auc": roc_auc_score, "mean_score": lambda _, score: score.mean(), "rate": lambda actual, _: actual.mean()}
        for field in protected:
            shown = rows[rows.groupby(field)[field].transform("size") >= LEAST]
            given = {"y_true": shown["actual"], "sensitive_features": shown[field].astype(str)}
            frames = [MetricFrame(metrics=of_answers, y_pred=shown["flagged"], **given), MetricFrame(metrics=of_scores, y_pred=shown["score"], **given)]
            theirs, ours = pandas.concat([frame.by_group for frame in frames], axis=1), pandas.DataFrame(report["groups"][field]).T
            self.assertEqual(sorted(ours.index), sorted(theirs.index))
            gap = (ours[theirs.columns].astype(float) - theirs).abs().max(axis=None, skipna=False)
            self.assertLess(gap, 1e-12)
            self.assertAlmostEqual(ours["impact_ratio"].min(), demographic_parity_ratio(y_pred=~shown["flagged"], **given), places=12)
            self.assertAlmostEqual(ours["flagged_ratio"].min(), demographic_parity_ratio(y_pred=shown["flagged"], **given), places=12)
            print(f"{field}: {len(ours)} groups of {len(shown)} records agree to within {gap:.0e}")
