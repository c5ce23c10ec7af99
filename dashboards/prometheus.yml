# Merge this into Prometheus's config, and put alerts.yml beside it. With several nodes, list each under both jobs.
rule_files: [alerts.yml]
scrape_configs:
  - job_name: watchd
    static_configs: [{targets: ["127.0.0.1:7318"]}]
  - job_name: watchd-tasks
    metrics_path: /metrics/tasks
    authorization: {credentials_file: watchd-token}  # it holds one of the tokens under `auth.viewers`
    static_configs: [{targets: ["127.0.0.1:7318"]}]
