# promtool test rules alerts.test.yml. Each test has a series that must fire beside ones that must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: only scarpd's own targets count as down
    interval: 1m
    input_series:
      - series: 'up{job="scarpd/loans",instance="a"}'
        values: 1x4 0x20
      - series: 'up{job="scarpd/loans",instance="b"}'
        values: 1x25
      - series: 'up{job="node",instance="c"}'
        values: 0x25
    alert_rule_test:
      - { alertname: ScarpdDown, eval_time: 8m, exp_alerts: [] }
      - alertname: ScarpdDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: critical, job: scarpd/loans, instance: a }
            exp_annotations:
              summary: a does not answer Prometheus
              description: >-
                Read the last lines of its log. scarpd stops on wrong settings and wherever going on
                would lose or disclose data, and names the command that lets it go on.

  - name: a short restore is no alarm, and a long outage is
    interval: 1m
    input_series:
      - series: 'scarpd_stage_state{job="scarpd",instance="a",stage="perturb",state="running"}'
        values: 0x20
      - series: 'scarpd_stage_state{job="scarpd",instance="a",stage="learn",state="running"}'
        values: 0x3 1x17
      - series: 'scarpd_stage_state{job="scarpd",instance="a",stage="learn",state="restoring"}'
        values: 1x3 0x17
    alert_rule_test:
      - { alertname: ScarpdNotRunning, eval_time: 9m, exp_alerts: [] }
      - alertname: ScarpdNotRunning
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, job: scarpd, instance: a, stage: perturb }
            exp_annotations:
              summary: The perturb stage on a cannot get going
              description: >-
                It is still connecting, restoring or waiting, and /readyz says why. Run `scarpd validate --connect` with its
                settings, which names an unreachable broker, a bad credential or a missing right.

  - name: an idle stage and a busy one are not stalled
    interval: 1m
    input_series:
      - series: 'scarpd_consumer_lag_records{job="scarpd",instance="stuck",stage="learn",partition="0"}'
        values: 0+100x30
      - series: 'scarpd_commit_seconds_count{job="scarpd",instance="stuck",stage="learn"}'
        values: 0+600x5 3000x25
      - series: 'scarpd_consumer_lag_records{job="scarpd",instance="idle",stage="learn",partition="1"}'
        values: 0x30
      - series: 'scarpd_commit_seconds_count{job="scarpd",instance="idle",stage="learn"}'
        values: 7x30
      - series: 'scarpd_consumer_lag_records{job="scarpd",instance="busy",stage="learn",partition="2"}'
        values: 5000x30
      - series: 'scarpd_commit_seconds_count{job="scarpd",instance="busy",stage="learn"}'
        values: 0+600x30
    alert_rule_test:
      - { alertname: ScarpdStalled, eval_time: 12m, exp_alerts: [] }
      - alertname: ScarpdStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, job: scarpd, instance: stuck, stage: learn }
            exp_annotations:
              summary: The learn stage on stuck has records waiting and commits nothing
              description: >-
                Look in its log for failing transactions, and on the brokers for a partition without
                a leader or with too few replicas in sync. A restart loses nothing.

  - name: lag is judged by the time that it takes to clear
    interval: 1m
    input_series:
      - series: 'scarpd_consumer_lag_records{job="scarpd",stage="learn",partition="0"}'
        values: 6000x30
      - series: 'scarpd_records_total{job="scarpd",stage="learn"}'
        values: 0+600x30
      - series: 'scarpd_consumer_lag_records{job="scarpd",stage="perturb",partition="0"}'
        values: 100000x30
      - series: 'scarpd_records_total{job="scarpd",stage="perturb"}'
        values: 0+600000x30
    alert_rule_test:
      - { alertname: ScarpdLagging, eval_time: 10m, exp_alerts: [] }
      - alertname: ScarpdLagging
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, job: scarpd, stage: learn }
            exp_annotations:
              summary: The learn stage of scarpd is 10m 0s of work behind
              description: >-
                If the lag is falling, wait. If not, give it more CPU, or add raw partitions and
                instances for perturb, or shards for learn, before retention overtakes it.

  - name: a few rejections pass, and rejecting everything does not
    interval: 1m
    input_series:
      - series: 'scarpd_rejected_total{job="scarpd/broken",code="not_a_number"}'
        values: 0+60x30
      - series: 'scarpd_records_total{job="scarpd/broken",stage="perturb"}'
        values: 0x30
      - series: 'scarpd_rejected_total{job="scarpd/fine",code="not_a_number"}'
        values: 0+6x30
      - series: 'scarpd_records_total{job="scarpd/fine",stage="perturb"}'
        values: 0+600x30
    alert_rule_test:
      - { alertname: ScarpdRejecting, eval_time: 9m, exp_alerts: [] }
      - alertname: ScarpdRejecting
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: scarpd/broken }
            exp_annotations:
              summary: scarpd/broken rejects 100% of its input
              description: >-
                The dead letters give each record's offset, field and cause. Fix the producer or the
                settings, then send those records again from the raw topic.

  - name: a model is held to the baseline only while labels flow
    interval: 1m
    input_series:
      - series: 'scarpd_accuracy_ratio{job="scarpd",shard="0"}'
        values: 0.7x90
      - series: 'scarpd_majority_accuracy_ratio{job="scarpd",shard="0"}'
        values: 0.7x90
      - series: 'scarpd_predictions_total{job="scarpd",shard="0",outcome="correct"}'
        values: 0+60x90
      - series: 'scarpd_accuracy_ratio{job="scarpd",shard="1"}'
        values: 0.9x90
      - series: 'scarpd_majority_accuracy_ratio{job="scarpd",shard="1"}'
        values: 0.7x90
      - series: 'scarpd_predictions_total{job="scarpd",shard="1",outcome="correct"}'
        values: 0+60x90
      # A rare outcome: its answers are all "no", and its scores rank well.
      - series: 'scarpd_accuracy_ratio{job="scarpd",shard="3"}'
        values: 0.95x90
      - series: 'scarpd_majority_accuracy_ratio{job="scarpd",shard="3"}'
        values: 0.95x90
      - series: 'scarpd_auc{job="scarpd",shard="3"}'
        values: 0.74x90
      - series: 'scarpd_predictions_total{job="scarpd",shard="3",outcome="correct"}'
        values: 0+60x90
      - series: 'scarpd_accuracy_ratio{job="scarpd",shard="2"}'
        values: 0.7x90
      - series: 'scarpd_majority_accuracy_ratio{job="scarpd",shard="2"}'
        values: 0.7x90
      - series: 'scarpd_predictions_total{job="scarpd",shard="2",outcome="unlabelled"}'
        values: 0+60x90
    alert_rule_test:
      - { alertname: ScarpdNoBetterThanBaseline, eval_time: 50m, exp_alerts: [] }
      - alertname: ScarpdNoBetterThanBaseline
        eval_time: 80m
        exp_alerts:
          - exp_labels: { severity: warning, job: scarpd, shard: "0" }
            exp_annotations:
              summary: Shard 0 of scarpd predicts no better than its commonest label
              description: >-
                These are predictions on the privacy topic. Under synthesize its values were drawn
                knowing the label, so the decisions may be worse still. Run `scarpd evaluate` on a recent sample.

  - name: a shift matters only in a field that the model relies on
    interval: 1m
    input_series:
      - series: 'scarpd_field_shift{job="scarpd",shard="0",field="salary"}'
        values: 0.02x20 0.8x80
      - series: 'scarpd_field_importance_ratio{job="scarpd",shard="0",field="salary"}'
        values: 0.4x20 0.01x80
      - series: 'scarpd_field_shift{job="scarpd",shard="0",field="town"}'
        values: 0.8x100
      - series: 'scarpd_field_importance_ratio{job="scarpd",shard="0",field="town"}'
        values: 0.01x100
    alert_rule_test:
      - { alertname: ScarpdFieldShifted, eval_time: 70m, exp_alerts: [] }
      - alertname: ScarpdFieldShifted
        eval_time: 95m
        exp_alerts:
          - exp_labels: { severity: warning, job: scarpd, shard: "0", field: salary }
            exp_annotations:
              summary: The field salary no longer looks as it did when shard 0 of scarpd learnt
              description: >-
                The model relies on this field. See whether its unit, its categories or its share of
                missing values has changed at the producer.

  - name: scores that move to another range are noticed without any label
    interval: 1m
    input_series:
      - series: 'scarpd_scores_total{job="scarpd",shard="0",up_to="0.05"}'
        values: 0+90x300 27000+10x120
      - series: 'scarpd_scores_total{job="scarpd",shard="0",up_to="0.5"}'
        values: 0+10x300 3000+90x120
    alert_rule_test:
      - { alertname: ScarpdScoresShifted, eval_time: 300m, exp_alerts: [] }
      - alertname: ScarpdScoresShifted
        eval_time: 380m
        exp_alerts:
          - exp_labels: { severity: warning, job: scarpd, shard: "0" }
            exp_annotations:
              summary: The scores of shard 0 of scarpd are distributed unlike last week's
              description: >-
                A threshold now flags another share of the records. The field shift panel shows whether
                the records have changed; if not, the model has.

  - name: evictions matter only when they cost labels
    interval: 1m
    input_series:
      - series: 'scarpd_labels_total{job="scarpd",shard="0",outcome="matched"}'
        values: 0+60x60
      - series: 'scarpd_labels_total{job="scarpd",shard="0",outcome="late"}'
        values: 0+20x60
      - series: 'scarpd_pending_evicted_total{job="scarpd",shard="0"}'
        values: 0+20x60
      - series: 'scarpd_labels_total{job="scarpd",shard="1",outcome="matched"}'
        values: 0+60x60
      - series: 'scarpd_labels_total{job="scarpd",shard="1",outcome="late"}'
        values: 0+0x60
      - series: 'scarpd_pending_evicted_total{job="scarpd",shard="1"}'
        values: 0+500x60
    alert_rule_test:
      - { alertname: ScarpdLabelsTooLate, eval_time: 20m, exp_alerts: [] }
      - alertname: ScarpdLabelsTooLate
        eval_time: 50m
        exp_alerts:
          - exp_labels: { severity: warning, job: scarpd, shard: "0" }
            exp_annotations:
              summary: 25% of the labels for shard 0 of scarpd find no record
              description: >-
                Records are evicted before their labels come. Raise labels.max_pending above the
                records that arrive during a label's delay, or lower labels.sample.

  - name: decisions without a model are an outage
    interval: 1m
    input_series:
      - series: 'scarpd_decisions_total{job="scarpd",instance="a"}'
        values: 0+60x30
      - series: 'scarpd_decisions_total{job="scarpd",instance="b"}'
        values: 0+60x30
      - series: 'scarpd_decision_model_version{job="scarpd",instance="b",shard="0"}'
        values: 7x30
    alert_rule_test:
      - { alertname: ScarpdNotDeciding, eval_time: 5m, exp_alerts: [] }
      - alertname: ScarpdNotDeciding
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, job: scarpd, instance: a }
            exp_annotations:
              summary: a has no model, so its decisions are null
              description: Its log says why. Start the learn role, or pin a model with `scarpd model pin`.

  - name: only the model in use counts when decisions are no better than chance
    interval: 1m
    input_series:
      - series: 'scarpd_decision_auc{job="scarpd",shard="0",model="used"}'
        values: 0.9x10 0.55x80
      - series: 'scarpd_decision_auc{job="scarpd",shard="1",model="used"}'
        values: 0.9x90
      - series: 'scarpd_decision_auc{job="scarpd",shard="1",model="newest"}'
        values: 0.5x90
    alert_rule_test:
      - { alertname: ScarpdDecisionsNoBetterThanChance, eval_time: 60m, exp_alerts: [] }
      - alertname: ScarpdDecisionsNoBetterThanChance
        eval_time: 80m
        exp_alerts:
          - exp_labels: { severity: warning, job: scarpd, shard: "0" }
            exp_annotations:
              summary: The decisions of shard 0 of scarpd have an AUC under 0.6 on raw records
              description: >-
                Run `scarpd evaluate` on a recent sample. Trust this score over that of the predictions,
                which are made on perturbed records.

  - name: an old model is stale unless it is pinned, and a pinned one can fall behind
    interval: 1m
    input_series:
      - series: 'scarpd_decision_model_age_seconds{job="scarpd",shard="0"}'
        values: 90000+60x90
      - series: 'scarpd_decision_model_pinned{job="scarpd",shard="0"}'
        values: 0x90
      - series: 'scarpd_decision_accuracy_ratio{job="scarpd",shard="0",model="used"}'
        values: 0.8x90
      - series: 'scarpd_decision_accuracy_ratio{job="scarpd",shard="0",model="newest"}'
        values: 0.9x90
      - series: 'scarpd_decision_model_age_seconds{job="scarpd",shard="1"}'
        values: 90000+60x90
      - series: 'scarpd_decision_model_pinned{job="scarpd",shard="1"}'
        values: 1x90
      - series: 'scarpd_decision_accuracy_ratio{job="scarpd",shard="1",model="used"}'
        values: 0.8x90
      - series: 'scarpd_decision_accuracy_ratio{job="scarpd",shard="1",model="newest"}'
        values: 0.9x90
    alert_rule_test:
      - { alertname: ScarpdModelStale, eval_time: 10m, exp_alerts: [] }
      - alertname: ScarpdModelStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: scarpd, shard: "0" }
            exp_annotations:
              summary: Shard 0 of scarpd decides with a model that is over a day old
              description: It has no pin, so either no label has come or the perturb or learn role is down.
      - { alertname: ScarpdPinnedModelBehind, eval_time: 50m, exp_alerts: [] }
      - alertname: ScarpdPinnedModelBehind
        eval_time: 70m
        exp_alerts:
          - exp_labels: { severity: warning, job: scarpd, shard: "1" }
            exp_annotations:
              summary: The pinned model of shard 1 of scarpd is behind the newest
              description: Compare them with `scarpd model diff pinned newest`, and pin the newest if you approve of it.

  - name: slow decisions are told apart by their way
    interval: 1m
    input_series:
      - series: 'scarpd_decision_seconds_bucket{job="scarpd",via="topic",le="1"}'
        values: 0+90x30
      - series: 'scarpd_decision_seconds_bucket{job="scarpd",via="topic",le="2.5"}'
        values: 0+100x30
      - series: 'scarpd_decision_seconds_bucket{job="scarpd",via="topic",le="+Inf"}'
        values: 0+100x30
      - series: 'scarpd_decision_seconds_bucket{job="scarpd",via="http",le="1"}'
        values: 0+100x30
      - series: 'scarpd_decision_seconds_bucket{job="scarpd",via="http",le="2.5"}'
        values: 0+100x30
      - series: 'scarpd_decision_seconds_bucket{job="scarpd",via="http",le="+Inf"}'
        values: 0+100x30
    alert_rule_test:
      - { alertname: ScarpdDecisionsSlow, eval_time: 5m, exp_alerts: [] }
      - alertname: ScarpdDecisionsSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: scarpd, via: topic }
            exp_annotations:
              summary: Decisions of scarpd by topic take over a second
              description: On the topic, look for slow transactions on the brokers. Over HTTP, give it more CPU.

  - name: a stage is absent only once no instance has it
    interval: 1m
    input_series:
      - series: 'scarpd_stage_state{job="scarpd",instance="a",stage="learn",state="running"}'
        values: 1x5 stale
      - series: 'scarpd_stage_state{job="scarpd",instance="b",stage="perturb",state="running"}'
        values: 1x5 stale
      - series: 'scarpd_stage_state{job="scarpd",instance="c",stage="perturb",state="running"}'
        values: 1x30
    alert_rule_test:
      - { alertname: ScarpdStageAbsent, eval_time: 12m, exp_alerts: [] }
      - alertname: ScarpdStageAbsent
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, job: scarpd, stage: learn }
            exp_annotations:
              summary: No instance of scarpd runs the learn stage any more
              description: Start one. If the stage was removed on purpose, this ends after a day.

  - name: one restart of a synthesizer is no alarm, nor is a shard that moves to another instance
    interval: 10m
    input_series:
      - series: 'scarpd_synthesis_restarts{job="scarpd",instance="a",shard="0"}'
        values: 0+1x12
      - series: 'scarpd_synthesis_restarts{job="scarpd",instance="a",shard="1"}'
        values: 7x8 stale
      - series: 'scarpd_synthesis_restarts{job="scarpd",instance="b",shard="1"}'
        values: _x9 8x3
    alert_rule_test:
      - alertname: ScarpdSynthesisRestarting
        eval_time: 2h
        exp_alerts:
          - exp_labels: { severity: warning, job: scarpd, shard: "0" }
            exp_annotations:
              summary: The synthesizer of shard 0 of scarpd keeps starting over
              description: >-
                It finds the stream changed, so its values rest on few windows. See whether the producer
                sends its records sorted or in batches of one kind.

  - name: a filter of persons is full once it mistakes most of the new ones
    interval: 1m
    input_series:
      - series: 'scarpd_person_filter_false_positive_ratio{job="scarpd",shard="0"}'
        values: 0.6x70
      - series: 'scarpd_person_filter_false_positive_ratio{job="scarpd",shard="1"}'
        values: 0.1x70
    alert_rule_test:
      - alertname: ScarpdPersonFilterFull
        eval_time: 65m
        exp_alerts:
          - exp_labels: { severity: warning, job: scarpd, shard: "0" }
            exp_annotations:
              summary: Shard 0 of scarpd measures under half of its new persons
              description: >-
                It takes the others for known. That costs no privacy, but the synthesizer follows changes
                ever more slowly.

  - name: missing fields, unfamiliar values and shifted scores count only where decisions are made
    interval: 1m
    input_series:
      - series: 'scarpd_decisions_total{job="scarpd",instance="a",via="topic"}'
        values: 0+100x45
      - series: 'scarpd_decisions_total{job="idle",instance="b",via="topic"}'
        values: 5000x45
      - series: 'scarpd_decisions_total{job="calm",instance="c",via="http"}'
        values: 0+100x45
      - series: 'scarpd_decision_missing_ratio{job="scarpd",instance="a",field="arrears"}'
        values: 0.4x45
      - series: 'scarpd_decision_missing_ratio{job="scarpd",instance="a",field="job"}'
        values: 0.01x45
      - series: 'scarpd_decision_missing_ratio{job="idle",instance="b",field="arrears"}'
        values: 0.4x45
      - series: 'scarpd_decision_unfamiliar_ratio{job="scarpd",instance="a",field="arrears"}'
        values: 0.4x45
      - series: 'scarpd_decision_unfamiliar_ratio{job="scarpd",instance="a",field="job"}'
        values: 0.01x45
      - series: 'scarpd_decision_unfamiliar_ratio{job="idle",instance="b",field="arrears"}'
        values: 0.4x45
      - series: 'scarpd_decision_score_shift{job="scarpd",instance="a"}'
        values: 0.6x45
      - series: 'scarpd_decision_score_shift{job="idle",instance="b"}'
        values: 0.6x45
      - series: 'scarpd_decision_score_shift{job="calm",instance="c"}'
        values: 0.03x45
    alert_rule_test:
      - alertname: ScarpdRequiredFieldMissing
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: critical, job: scarpd, field: arrears }
            exp_annotations:
              summary: Decisions of scarpd are null for lack of the field arrears
              description: The model requires this field. See why the producer no longer sends it, and send those records again.
      - alertname: ScarpdUnfamiliarValues
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, job: scarpd, field: arrears }
            exp_annotations:
              summary: The model of scarpd decides on values of arrears that it never learnt from
              description: Look for a new unit or category at the producer, or for a new kind of applicant.
      - alertname: ScarpdDecisionScoresShifted
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, job: scarpd }
            exp_annotations:
              summary: The scores of the decisions of scarpd have shifted
              description: The threshold now flags another share. Unless the model has changed, look at the fields.
