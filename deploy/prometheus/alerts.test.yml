rule_files:
  - alerts.yml

tests:
  - name: a healthy run, and one that finished with a warning, raise nothing
    interval: 1m
    input_series:
      - { series: 'up{job="qfleet", instance="a"}', values: 1x30 }
      - { series: 'qfleet_unreadable_runs{instance="a"}', values: 0x30 }
      - { series: 'qfleet_run_state{run="live", state="running"}', values: 1x30 }
      - { series: 'qfleet_run_state{run="live", state="failed"}', values: 0x30 }
      - { series: 'qfleet_env_steps_total{run="live"}', values: 0+1000x30 }
      - { series: 'qfleet_updates_total{run="live"}', values: 0x30 }
      - { series: 'qfleet_warning{run="live", kind="memory"}', values: 0 0 1 0x27 }
      - { series: 'qfleet_run_state{run="over", state="running"}', values: 0x30 }
      - { series: 'qfleet_run_state{run="over", state="finished"}', values: 1x30 }
      - { series: 'qfleet_env_steps_total{run="over"}', values: 500x30 }
      - { series: 'qfleet_updates_total{run="over"}', values: 50x30 }
      - { series: 'qfleet_warning{run="over", kind="no_reward"}', values: 1x30 }
    promql_expr_test:
      - expr: max_over_time(ALERTS{alertstate="firing"}[30m])
        eval_time: 30m
        exp_samples: []

  - name: a monitor that is gone, or that cannot read a run
    interval: 1m
    input_series:
      - { series: 'up{job="qfleet", instance="a"}', values: 1 0x5 }
      - { series: 'qfleet_unreadable_runs{instance="b"}', values: 1x5 }
    alert_rule_test:
      - { alertname: QfleetMonitorDown, eval_time: 2m, exp_alerts: [] }
      - alertname: QfleetMonitorDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { job: qfleet, instance: a, severity: warning }
            exp_annotations:
              summary: "a does not answer: its run has ended, or its machine is down."
      - alertname: QfleetRunUnreadable
        eval_time: 3m
        exp_alerts:
          - exp_labels: { instance: b, severity: warning }
            exp_annotations:
              summary: b cannot read a run. Its dashboard says why.

  - name: a run that fails
    interval: 1m
    input_series:
      - { series: 'qfleet_run_state{run="r", state="failed"}', values: 0 1 }
    alert_rule_test:
      - alertname: QfleetRunFailed
        eval_time: 1m
        exp_alerts:
          - exp_labels: { run: r, state: failed, severity: critical }
            exp_annotations:
              summary: r has failed. `qfleet status` gives the cause.

  - name: a run that stands still, with a lasting warning
    interval: 1m
    input_series:
      - { series: 'qfleet_run_state{run="r", state="running"}', values: 1x30 }
      - { series: 'qfleet_env_steps_total{run="r"}', values: 0+100x5 500x25 }
      - { series: 'qfleet_updates_total{run="r"}', values: 0+10x5 50x25 }
      - { series: 'qfleet_warning{run="r", kind="silence"}', values: 0x5 1x25 }
    alert_rule_test:
      - { alertname: QfleetRunStalled, eval_time: 14m, exp_alerts: [] }
      - alertname: QfleetRunStalled
        eval_time: 22m
        exp_alerts:
          - exp_labels: { run: r, severity: critical }
            exp_annotations:
              summary: r is running, but makes no steps and no updates.
      - alertname: QfleetDiagnosisWarns
        eval_time: 9m
        exp_alerts:
          - exp_labels: { run: r, kind: silence, severity: warning }
            exp_annotations:
              summary: r has the warning silence. `qfleet status` says what to change.
