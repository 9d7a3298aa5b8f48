# Check with: promtool test rules alerts.test.yml
groups:
  - name: qfleet
    rules:
      - alert: QfleetMonitorDown
        # A run's own monitor goes when the run ends. `qfleet monitor` stays, and tells how it ended.
        expr: up{job="qfleet"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not answer: its run has ended, or its machine is down."

      - alert: QfleetRunUnreadable
        expr: qfleet_unreadable_runs > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot read a run. Its dashboard says why."

      - alert: QfleetRunFailed
        expr: qfleet_run_state{state="failed"} == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.run }} has failed. `qfleet status` gives the cause."

      - alert: QfleetRunStalled
        expr: >
          increase(qfleet_env_steps_total[10m]) + increase(qfleet_updates_total[10m]) == 0
          and ignoring (state) qfleet_run_state{state="running"} == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.run }} is running, but makes no steps and no updates."

      - alert: QfleetDiagnosisWarns
        expr: qfleet_warning == 1 and ignoring (kind, state) qfleet_run_state{state="running"} == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.run }} has the warning {{ $labels.kind }}. `qfleet status` says what to change."
