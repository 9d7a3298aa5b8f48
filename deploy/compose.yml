# A Ray head that trains, workers, Redis, the monitor, Prometheus and Grafana.
# It needs four secrets and has no default for any: see docs/clusters.md.
name: qfleet

x-ray: &ray
  image: qfleet
  build: { context: .., dockerfile: deploy/Dockerfile }
  init: true
  shm_size: 2gb
  environment: &ray-variables
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?see docs/clusters.md}

x-redis-url: &redis-url
  QFLEET_REDIS: redis://:${REDIS_PASSWORD:?see docs/clusters.md}@redis:6379

services:
  head:
    <<: *ray
    command:
      - sh
      - -c
      - >-
        ray start --head --port=6379 --num-cpus=${HEAD_CPUS:-2} --include-dashboard=false
        && exec qfleet train ${TRAIN:-pong --steps 10M} --resume --run-dir runs/${RUN:-run}
        --address auto --nodes $$((${WORKERS:-2} + 1)) --monitor off
    environment:
      <<: [*ray-variables, *redis-url]
    volumes: [runs:/home/qfleet/runs]
    depends_on:
      redis: { condition: service_healthy }
    healthcheck: { test: [CMD, ray, health-check], interval: 30s, timeout: 20s, start_period: 60s }
    restart: on-failure:5
    stop_grace_period: 60s

  worker:
    <<: *ray
    command: [ray, start, --address=head:6379, "--num-cpus=${WORKER_CPUS:-2}", --block]
    deploy: { replicas: "${WORKERS:-2}" }
    restart: unless-stopped

  redis:
    image: redis:8
    user: redis
    command: [sh, -c, 'echo "requirepass $$REDIS_PASSWORD" | redis-server - --save ""']
    environment:
      REDIS_PASSWORD: ${REDIS_PASSWORD:?see docs/clusters.md}
    init: true
    healthcheck:
      test: [CMD-SHELL, 'REDISCLI_AUTH="$$REDIS_PASSWORD" redis-cli ping | grep -q PONG']
      interval: 5s
    restart: unless-stopped

  monitor:
    image: qfleet
    build: { context: .., dockerfile: deploy/Dockerfile }
    command: [qfleet, monitor, --listen, 0.0.0.0:8400]
    environment:
      <<: *redis-url
      QFLEET_MONITOR_TOKEN: ${QFLEET_MONITOR_TOKEN:?see docs/clusters.md}
      QFLEET_MONITOR_HOSTS: monitor
    ports: ["${PUBLISH_ON:-127.0.0.1}:8400:8400"]
    depends_on:
      redis: { condition: service_healthy }
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    configs:
      - { source: scrape, target: /etc/prometheus/prometheus.yml }
      - { source: alerts, target: /etc/prometheus/alerts.yml }
    secrets: [monitor-token]
    volumes: [prometheus:/prometheus]
    ports: [127.0.0.1:9090:9090] # it has no password, so it stays on loopback
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?see docs/clusters.md}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    configs:
      - { source: source, target: /etc/grafana/provisioning/datasources/prometheus.yml }
      - { source: boards, target: /etc/grafana/provisioning/dashboards/qfleet.yml }
      - { source: board, target: /etc/grafana/boards/qfleet.json }
    ports: ["${PUBLISH_ON:-127.0.0.1}:3000:3000"]
    restart: unless-stopped

configs:
  alerts: { file: prometheus/alerts.yml }
  board: { file: grafana/qfleet.json }
  scrape:
    content: |
      global: { scrape_interval: 5s, evaluation_interval: 15s }
      rule_files: [alerts.yml]
      scrape_configs:
        - job_name: qfleet
          static_configs: [{ targets: ["monitor:8400"] }]
          authorization: { credentials_file: /run/secrets/monitor-token }
  source:
    content: |
      apiVersion: 1
      datasources:
        - { name: Prometheus, type: prometheus, url: "http://prometheus:9090", isDefault: true }
  boards:
    content: |
      apiVersion: 1
      providers:
        - { name: qfleet, type: file, options: { path: /etc/grafana/boards } }

secrets:
  monitor-token: { environment: QFLEET_MONITOR_TOKEN }

volumes:
  prometheus:
  runs:
