# Each alert is silent a minute before it is due, and then fires: promtool test rules alerts-test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="zpu", instance="a"}', values: 1x9 0x20 }
      - { series: 'up{job="other", instance="b"}', values: 0x30 }
    alert_rule_test:
      - { alertname: ZpuDown, eval_time: 14m, exp_alerts: [] }
      - alertname: ZpuDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, job: zpu, instance: a }
            exp_annotations:
              summary: "a does not answer. See its log."

  - interval: 1m
    input_series:
      - { series: 'process_start_time_seconds{job="zpu", instance="a"}', values: 0+60x4 240x20 }
    alert_rule_test:
      - { alertname: ZpuRestarting, eval_time: 3m, exp_alerts: [] }
      - alertname: ZpuRestarting
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: warning, job: zpu, instance: a }
            exp_annotations:
              summary: "a keeps restarting. See the end of its last run's log."

  - interval: 1m
    input_series:
      - { series: 'zpu_peers{instance="a"}', values: 3 0x20 }
      - { series: 'zpu_peers{instance="b"}', values: 1x21 }
    alert_rule_test:
      - { alertname: ZpuNoPeers, eval_time: 10m, exp_alerts: [] }
      - alertname: ZpuNoPeers
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: "a has no peers. `zpu-cli status` says why."

  - interval: 1m
    input_series:
      - { series: 'zpu_synced{instance="a"}', values: 0x40 }
      - { series: 'zpu_height{instance="a"}', values: 7x40 }
      - { series: 'zpu_synced{instance="b"}', values: 0x40 }
      - { series: 'zpu_height{instance="b"}', values: 1+900x40 }
    alert_rule_test:
      - { alertname: ZpuSyncStuck, eval_time: 29m, exp_alerts: [] }
      - alertname: ZpuSyncStuck
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: "a is behind and stands still. `zpu-cli status` says what it waits for."

  - interval: 1m
    input_series:
      - { series: 'zpu_warnings{instance="a", code="disk"}', values: 1x20 }
      - { series: 'zpu_warnings{instance="a", code="clock"}', values: 0x20 }
    alert_rule_test:
      - { alertname: ZpuWarning, eval_time: 9m, exp_alerts: [] }
      - alertname: ZpuWarning
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, code: disk }
            exp_annotations:
              summary: "a warns of disk. `zpu-cli status` has the next step."

  - interval: 1m
    input_series:
      - { series: 'zpu_warnings{instance="a", code="reorganisation"}', values: 0 0 1 }
    alert_rule_test:
      - { alertname: ZpuDeepReorganisation, eval_time: 1m, exp_alerts: [] }
      - alertname: ZpuDeepReorganisation
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, code: reorganisation }
            exp_annotations:
              summary: "a has reverted many blocks. `zpu-cli chain tips` shows the branches."

  - interval: 1m
    input_series:
      - { series: 'process_open_fds{job="zpu", instance="a"}', values: 900 1000x20 }
      - { series: 'process_max_fds{job="zpu", instance="a"}', values: 1024x21 }
    alert_rule_test:
      - { alertname: ZpuFewFilesLeft, eval_time: 10m, exp_alerts: [] }
      - alertname: ZpuFewFilesLeft
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, job: zpu, instance: a }
            exp_annotations:
              summary: "a is near its limit of open files. Raise it."

  - interval: 1m
    input_series:
      - { series: 'zpu_rig_mining{instance="a", rig="shed"}', values: 1 0x20 }
    alert_rule_test:
      - { alertname: ZpuRigNotMining, eval_time: 15m, exp_alerts: [] }
      - alertname: ZpuRigNotMining
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, rig: shed }
            exp_annotations:
              summary: "The rig shed sends no work to a. Remove it there if it is retired."

  - interval: 1m
    input_series:
      - { series: 'zpu_miner_attempts_per_second{rig="shed"}', values: 5000 0x20 }
    alert_rule_test:
      - { alertname: ZpuRigIdle, eval_time: 10m, exp_alerts: [] }
      - alertname: ZpuRigIdle
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, rig: shed }
            exp_annotations:
              summary: "The rig shed runs and makes no attempts. See its log."

  - interval: 1m
    input_series:
      - { series: 'zpu_rig_shares_total{rig="shed", result="invalid"}', values: 0x5 1 }
      - { series: 'zpu_rig_shares_total{rig="shed", result="valid"}', values: 0+9x6 }
    alert_rule_test:
      - { alertname: ZpuInvalidShares, eval_time: 5m, exp_alerts: [] }
      - alertname: ZpuInvalidShares
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, rig: shed, result: invalid }
            exp_annotations:
              summary: "The rig shed computes wrongly. Lower its clocks, and run `zpu-miner selftest`."

  - interval: 1m
    input_series:
      - { series: 'zpu_miner_device_temperature_celsius{instance="a", device="0"}', values: 85 90x20 }
      - { series: 'zpu_device_temperature_celsius{instance="b", device="0"}', values: 70x21 }
    alert_rule_test:
      - { alertname: ZpuCardHot, eval_time: 10m, exp_alerts: [] }
      - alertname: ZpuCardHot
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, device: "0" }
            exp_annotations:
              summary: "Card 0 of a is over 85 °C. Cool it, or set --temp-stop."

  - interval: 1m
    input_series:
      - { series: 'zpu_faucet_dry{instance="a"}', values: 0 1x10 }
    alert_rule_test:
      - { alertname: ZpuFaucetDry, eval_time: 5m, exp_alerts: [] }
      - alertname: ZpuFaucetDry
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: "The faucet at a cannot pay. Send coins to its address."
