# Alert rules for Prometheus. alerts-test.yml has a test of each.
groups:
  - name: zpu-nodes
    rules:
      - alert: ZpuDown
        expr: up{job=~"zpu.*"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer. See its log."
      - alert: ZpuRestarting
        expr: changes(process_start_time_seconds{job=~"zpu.*"}[30m]) > 3
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps restarting. See the end of its last run's log."
      - alert: ZpuNoPeers
        expr: zpu_peers == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has no peers. `zpu-cli status` says why."
      # A first sync may take hours, and is no fault while it moves.
      - alert: ZpuSyncStuck
        expr: zpu_synced == 0 and changes(zpu_height[30m]) == 0
        for: 30m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is behind and stands still. `zpu-cli status` says what it waits for."
      - alert: ZpuWarning
        expr: zpu_warnings{code!="reorganisation"} > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} warns of {{ $labels.code }}. `zpu-cli status` has the next step."
      - alert: ZpuDeepReorganisation
        expr: zpu_warnings{code="reorganisation"} > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has reverted many blocks. `zpu-cli chain tips` shows the branches."
      - alert: ZpuFewFilesLeft
        expr: process_open_fds{job=~"zpu.*"} > 0.9 * process_max_fds
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is near its limit of open files. Raise it."

  - name: zpu-mining
    rules:
      - alert: ZpuRigNotMining
        expr: zpu_rig_mining == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The rig {{ $labels.rig }} sends no work to {{ $labels.instance }}. Remove it there if it is retired."
      - alert: ZpuRigIdle
        expr: zpu_miner_attempts_per_second == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The rig {{ $labels.rig }} runs and makes no attempts. See its log."
      - alert: ZpuInvalidShares
        expr: increase(zpu_rig_shares_total{result="invalid"}[30m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "The rig {{ $labels.rig }} computes wrongly. Lower its clocks, and run `zpu-miner selftest`."
      - alert: ZpuCardHot
        expr: zpu_device_temperature_celsius > 85 or zpu_miner_device_temperature_celsius > 85
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Card {{ $labels.device }} of {{ $labels.instance }} is over 85 °C. Cool it, or set --temp-stop."

  - name: zpu-faucet
    rules:
      - alert: ZpuFaucetDry
        expr: zpu_faucet_dry == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The faucet at {{ $labels.instance }} cannot pay. Send coins to its address."
