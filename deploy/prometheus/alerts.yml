# A job is one pipeline. docs/monitoring.md has more on each alert.
groups:
  - name: scarpd-decide
    rules:
      - alert: ScarpdDecisionsNoBetterThanChance
        expr: avg by (job, shard) (scarpd_decision_auc{model="used"}) < 0.6
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "The decisions of shard {{ $labels.shard }} of {{ $labels.job }} have an AUC under 0.6 on raw records"
          description: >-
            Run `scarpd evaluate` on a recent sample. Trust this score over that of the predictions,
            which are made on perturbed records.

      - alert: ScarpdNotDeciding
        expr: |
          sum by (job, instance) (rate(scarpd_decisions_total[5m])) > 0
          unless
          count by (job, instance) (scarpd_decision_model_version)
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has no model, so its decisions are null"
          description: Its log says why. Start the learn role, or pin a model with `scarpd model pin`.

      - alert: ScarpdModelStale
        expr: |
          max by (job, shard) (scarpd_decision_model_age_seconds and scarpd_decision_model_pinned == 0) > 86400
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.job }} decides with a model that is over a day old"
          description: It has no pin, so either no label has come or the perturb or learn role is down.

      - alert: ScarpdPinnedModelBehind
        expr: |
          avg by (job, shard) (scarpd_decision_accuracy_ratio{model="newest"})
          -
          avg by (job, shard) (scarpd_decision_accuracy_ratio{model="used"})
          > 0.03
          and
          max by (job, shard) (scarpd_decision_model_pinned) == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "The pinned model of shard {{ $labels.shard }} of {{ $labels.job }} is behind the newest"
          description: Compare them with `scarpd model diff pinned newest`, and pin the newest if you approve of it.

      # The next three gauges keep their last value on an instance that has stopped deciding.
      - alert: ScarpdRequiredFieldMissing
        expr: |
          max by (job, field) (
            scarpd_decision_missing_ratio > 0.05
            and on (job, instance)
            sum by (job, instance) (rate(scarpd_decisions_total[30m])) > 0
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Decisions of {{ $labels.job }} are null for lack of the field {{ $labels.field }}"
          description: The model requires this field. See why the producer no longer sends it, and send those records again.

      - alert: ScarpdUnfamiliarValues
        expr: |
          max by (job, field) (
            scarpd_decision_unfamiliar_ratio > 0.05
            and on (job, instance)
            sum by (job, instance) (rate(scarpd_decisions_total[30m])) > 0
          )
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "The model of {{ $labels.job }} decides on values of {{ $labels.field }} that it never learnt from"
          description: Look for a new unit or category at the producer, or for a new kind of applicant.

      - alert: ScarpdDecisionScoresShifted
        expr: |
          max by (job) (
            scarpd_decision_score_shift > 0.25
            and on (job, instance)
            sum by (job, instance) (rate(scarpd_decisions_total[30m])) > 0
          )
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "The scores of the decisions of {{ $labels.job }} have shifted"
          description: The threshold now flags another share. Unless the model has changed, look at the fields.

      - alert: ScarpdDecisionsSlow
        expr: |
          histogram_quantile(0.99, sum by (job, via, le) (rate(scarpd_decision_seconds_bucket[5m]))) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Decisions of {{ $labels.job }} by {{ $labels.via }} take over a second"
          description: On the topic, look for slow transactions on the brokers. Over HTTP, give it more CPU.

  - name: scarpd
    rules:
      - alert: ScarpdDown
        expr: up{job=~".*scarpd.*"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus"
          description: >-
            Read the last lines of its log. scarpd stops on wrong settings and wherever going on
            would lose or disclose data, and names the command that lets it go on.

      # An instance that is scaled away leaves no target behind, so ScarpdDown cannot see it.
      - alert: ScarpdStageAbsent
        expr: |
          count by (job, stage) (max_over_time(scarpd_stage_state[1d]))
          unless
          count by (job, stage) (scarpd_stage_state)
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "No instance of {{ $labels.job }} runs the {{ $labels.stage }} stage any more"
          description: Start one. If the stage was removed on purpose, this ends after a day.

      - alert: ScarpdNotRunning
        expr: max by (job, instance, stage) (scarpd_stage_state{state="running"}) == 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "The {{ $labels.stage }} stage on {{ $labels.instance }} cannot get going"
          description: >-
            It is still connecting, restoring or waiting, and /readyz says why. Run `scarpd validate --connect` with its
            settings, which names an unreachable broker, a bad credential or a missing right.

      # Commits and not records: a stage that rejects all that it reads is still moving.
      - alert: ScarpdStalled
        expr: |
          sum by (job, instance, stage) (scarpd_consumer_lag_records{stage!="labels"}) > 0
          unless
          sum by (job, instance, stage) (rate(scarpd_commit_seconds_count[5m])) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The {{ $labels.stage }} stage on {{ $labels.instance }} has records waiting and commits nothing"
          description: >-
            Look in its log for failing transactions, and on the brokers for a partition without
            a leader or with too few replicas in sync. A restart loses nothing.

      - alert: ScarpdLagging
        expr: |
          sum by (job, stage) (scarpd_consumer_lag_records)
          /
          (sum by (job, stage) (rate(scarpd_records_total[5m])) > 0)
          > 300
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.stage }} stage of {{ $labels.job }} is {{ $value | humanizeDuration }} of work behind"
          description: >-
            If the lag is falling, wait. If not, give it more CPU, or add raw partitions and
            instances for perturb, or shards for learn, before retention overtakes it.

      - alert: ScarpdRejecting
        expr: |
          sum by (job) (rate(scarpd_rejected_total[10m]))
          /
          (
            sum by (job) (rate(scarpd_rejected_total[10m]))
            +
            sum by (job) (rate(scarpd_records_total{stage="perturb"}[10m]))
          )
          > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} rejects {{ $value | humanizePercentage }} of its input"
          description: >-
            The dead letters give each record's offset, field and cause. Fix the producer or the
            settings, then send those records again from the raw topic.

      - alert: ScarpdNoBetterThanBaseline
        expr: |
          max by (job, shard) (scarpd_accuracy_ratio) <= max by (job, shard) (scarpd_majority_accuracy_ratio)
          and
          sum by (job, shard) (increase(scarpd_predictions_total{outcome!="unlabelled"}[1h])) > 100
          unless
          max by (job, shard) (scarpd_auc) > 0.6
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.job }} predicts no better than its commonest label"
          description: >-
            These are predictions on the privacy topic. Under synthesize its values were drawn
            knowing the label, so the decisions may be worse still. Run `scarpd evaluate` on a recent sample.

      - alert: ScarpdFieldShifted
        expr: |
          max by (job, shard, field) (scarpd_field_shift) > 0.25
          and
          max by (job, shard, field) (max_over_time(scarpd_field_importance_ratio[1d])) > 0.05
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "The field {{ $labels.field }} no longer looks as it did when shard {{ $labels.shard }} of {{ $labels.job }} learnt"
          description: >-
            The model relies on this field. See whether its unit, its categories or its share of
            missing values has changed at the producer.

      - alert: ScarpdScoresShifted
        expr: |
          sum by (job, shard) (abs(
            sum by (job, shard, up_to) (increase(scarpd_scores_total[1h]))
            / on (job, shard) group_left sum by (job, shard) (increase(scarpd_scores_total[1h]))
            -
            sum by (job, shard, up_to) (increase(scarpd_scores_total[7d] offset 1h))
            / on (job, shard) group_left sum by (job, shard) (increase(scarpd_scores_total[7d] offset 1h))
          )) / 2 > 0.25
          and
          sum by (job, shard) (increase(scarpd_scores_total[1h])) > 500
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "The scores of shard {{ $labels.shard }} of {{ $labels.job }} are distributed unlike last week's"
          description: >-
            A threshold now flags another share of the records. The field shift panel shows whether
            the records have changed; if not, the model has.

      - alert: ScarpdLabelsTooLate
        expr: |
          sum by (job, shard) (rate(scarpd_labels_total{outcome=~"late|unmatched"}[30m]))
          /
          sum by (job, shard) (rate(scarpd_labels_total[30m]))
          > 0.05
          and
          sum by (job, shard) (rate(scarpd_pending_evicted_total[30m])) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the labels for shard {{ $labels.shard }} of {{ $labels.job }} find no record"
          description: >-
            Records are evicted before their labels come. Raise labels.max_pending above the
            records that arrive during a label's delay, or lower labels.sample.

  - name: scarpd-synthesize
    rules:
      - alert: ScarpdSynthesisRestarting
        expr: |
          max by (job, shard) (scarpd_synthesis_restarts)
          -
          max by (job, shard) (scarpd_synthesis_restarts offset 1h)
          >= 3
        labels:
          severity: warning
        annotations:
          summary: "The synthesizer of shard {{ $labels.shard }} of {{ $labels.job }} keeps starting over"
          description: >-
            It finds the stream changed, so its values rest on few windows. See whether the producer
            sends its records sorted or in batches of one kind.

      - alert: ScarpdPersonFilterFull
        expr: max by (job, shard) (scarpd_person_filter_false_positive_ratio) > 0.5
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.job }} measures under half of its new persons"
          description: >-
            It takes the others for known. That costs no privacy, but the synthesizer follows changes
            ever more slowly.
