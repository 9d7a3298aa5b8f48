# Scrapes a monitor at 127.0.0.1:8400. Either of these serves one there:
#   qfleet train pong --monitor 127.0.0.1:8400
#   qfleet monitor RUN... --listen 127.0.0.1:8400
global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: qfleet
    static_configs:
      - targets: ["127.0.0.1:8400"]
    # For a monitor with a token, put the value of QFLEET_MONITOR_TOKEN in a file:
    # authorization:
    #   credentials_file: qfleet-token
