# Alert rules for Prometheus. They expect the hosts to be scraped as the job "drainline".
# Figures of the whole store are the same on every host, so those rules take the highest.
groups:
  - name: drainline
    rules:
      - alert: DrainlineHostDown
        expr: up{job="drainline"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: DrainlineStoreDown
        expr: drainline_store_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot use its store."

      # Longer than a stop takes.
      - alert: DrainlineRefusingJobs
        expr: drainline_alerts{level="refusing"} > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} refuses new jobs. `drainline status` says why."

      - alert: DrainlineProblem
        expr: drainline_alerts{level="problem"} > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has a problem with its config, a plugin, a source or a stage. `drainline status` says which."

      - alert: DrainlineCrashed
        expr: time() - max by (job) (drainline_last_crash_time_seconds > 0) < 1800
        labels: { severity: warning }
        annotations:
          summary: "A host crashed in the last half hour. `drainline hosts events` says which."

      - alert: DrainlineStageFailing
        expr: |
          sum by (job, stage) (rate(drainline_calls_total{outcome="failed"}[10m]))
            / sum by (job, stage) (rate(drainline_calls_total{outcome=~"failed|succeeded"}[10m])) > 0.25
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Over a quarter of the calls in {{ $labels.stage }} fail. `drainline failures` says why."

      - alert: DrainlineJobsFailed
        expr: delta(max by (job) (drainline_jobs{state="failed"})[30m:1m]) > 0
        labels: { severity: info }
        annotations:
          summary: "More jobs have failed for good in the last half hour."

      - alert: DrainlineBacklogOld
        expr: max by (job, stage) (drainline_oldest_item_age_seconds) > 3600
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "An item in {{ $labels.stage }} has been unfinished for over an hour."

      - alert: DrainlinePausedWithWork
        expr: max by (job, stage) (drainline_paused * drainline_queued_items) > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.stage }} has been paused for an hour with items waiting."
