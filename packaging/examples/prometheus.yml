# Prometheus scrapes st-spyd on the same host. Make the token, and let Prometheus alone read it:
#   sudo st-spyctl open --print-token --read-only --lifetime never >st-spy.token
# For another host, start st-spyd with --listen, --tls-cert and --tls-key, and set `scheme: https` here.
scrape_configs:
  - job_name: st-spy
    scrape_interval: 15s
    authorization:
      credentials_file: /etc/prometheus/st-spy.token
    static_configs:
      - targets: ["127.0.0.1:8710"]
