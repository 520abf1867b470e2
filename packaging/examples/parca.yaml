# Parca scrapes st-spyd on the same host. Written from Parca's source; Parca itself was not run.
# Make the token, and let Parca alone read it:
#   sudo st-spyctl open --print-token --read-only --lifetime never >st-spy.token
object_storage:
  bucket:
    type: FILESYSTEM
    config:
      directory: ./data

scrape_configs:
  - job_name: st-spy
    scrape_interval: 10s
    authorization:
      credentials_file: /etc/parca/st-spy.token
    static_configs:
      - targets: ["127.0.0.1:8710"]
        labels:
          # Samples get service_name, image and the like, and no label whose values have no bound.
          __param_labels: push
    profiling_config:
      pprof_config:
        process_cpu:
          enabled: true
          delta: true
          path: /debug/pprof/profile
        # Go's other profiles, which Parca asks for unless told not to.
        block: {enabled: false}
        goroutine: {enabled: false}
        memory: {enabled: false}
        mutex: {enabled: false}
