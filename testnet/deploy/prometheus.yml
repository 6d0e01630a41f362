# Scrapes a node on the same machine.
scrape_configs:
  - job_name: zpu
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:9441"]
    # For a node with --api-token-file:
    # authorization:
    #   credentials_file: /etc/prometheus/zpu-token
