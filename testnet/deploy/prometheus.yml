# Scrapes a node and a rig on the same machine. The alerts expect each job's name to start with zpu.
rule_files: [alerts.yml]

global:
  scrape_interval: 15s
  evaluation_interval: 15s

scrape_configs:
  - job_name: zpu
    static_configs:
      - targets: ["127.0.0.1:9441"]
    # For a node with --api-token-file:
    # authorization:
    #   credentials_file: /etc/prometheus/zpu-token

  # A rig that runs with --stats 127.0.0.1:9443. Take this job out if there is none.
  - job_name: zpu-rig
    static_configs:
      - targets: ["127.0.0.1:9443"]
