# For `promtool test rules`: a bad day on which every rule fires, and a good one with a deploy, on which none does.
rule_files: [../../deploy/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="drainline",instance="b"}', values: 0x70 }
      - { series: 'drainline_store_up{job="drainline",instance="c"}', values: 0x70 }
      - { series: 'drainline_alerts{job="drainline",instance="a",level="refusing"}', values: 1x70 }
      - { series: 'drainline_alerts{job="drainline",instance="a",level="problem"}', values: 1x70 }
      - { series: 'drainline_last_crash_time_seconds{job="drainline",instance="a"}', values: 0x59 3590x10 }
      - { series: 'drainline_calls_total{job="drainline",instance="a",stage="s",outcome="failed"}', values: 0+5x70 }
      - { series: 'drainline_calls_total{job="drainline",instance="a",stage="s",outcome="succeeded"}', values: 0+5x70 }
      - { series: 'drainline_jobs{job="drainline",instance="a",state="failed"}', values: 3x59 4x10 }
      - { series: 'drainline_oldest_item_age_seconds{job="drainline",instance="a",stage="s"}', values: 3000+60x70 }
      - { series: 'drainline_paused{job="drainline",instance="a",stage="s"}', values: 1x70 }
      - { series: 'drainline_queued_items{job="drainline",instance="a",stage="s"}', values: 9x70 }
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 65m
        exp_samples: [{ labels: "{}", value: 9 }]

  - interval: 1m
    input_series:
      - { series: 'up{job="drainline",instance="a"}', values: 1x30 0 1x40 }
      - { series: 'drainline_store_up{job="drainline",instance="a"}', values: 1x70 }
      - { series: 'drainline_alerts{job="drainline",instance="a",level="refusing"}', values: 0x29 1 0x40 }
      - { series: 'drainline_alerts{job="drainline",instance="a",level="notice"}', values: 1x70 }
      - { series: 'drainline_last_crash_time_seconds{job="drainline",instance="a"}', values: 0x70 }
      - { series: 'drainline_calls_total{job="drainline",instance="a",stage="s",outcome="failed"}', values: 0+1x30 0+1x40 }
      - { series: 'drainline_calls_total{job="drainline",instance="a",stage="s",outcome="succeeded"}', values: 0+50x30 0+50x40 }
      - { series: 'drainline_jobs{job="drainline",instance="a",state="failed"}', values: 3x30 1x40 }
      - { series: 'drainline_oldest_item_age_seconds{job="drainline",instance="a",stage="s"}', values: 20x70 }
      - { series: 'drainline_paused{job="drainline",instance="a",stage="s"}', values: 1x70 }
      - { series: 'drainline_queued_items{job="drainline",instance="a",stage="s"}', values: 0x70 }
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[65m])
        eval_time: 65m
        exp_samples: []
