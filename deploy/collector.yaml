# An OpenTelemetry Collector (contrib, 0.144 or later) that keeps spans on disk while Trailbeam is unreachable.
# Check it with `otelcol-contrib validate --config deploy/collector.yaml`.
# It must not sample, and must not rename scopes or attributes.
extensions:
  file_storage/trailbeam:
    directory: /var/lib/otelcol-contrib/trailbeam
    create_directory: true
    # The SDK forgets a span once the Collector has accepted it.
    fsync: true

receivers:
  # Whoever reaches this port sends as the token's team, so it stays on loopback.
  otlp/trailbeam:
    protocols:
      http:
        endpoint: 127.0.0.1:4319

exporters:
  otlp_http/trailbeam:
    endpoint: ${env:TRAILBEAM_SERVER}
    headers:
      Authorization: Bearer ${env:TRAILBEAM_TOKEN}
    compression: gzip
    retry_on_failure:
      max_elapsed_time: 0s # never give up
    sending_queue:
      storage: file_storage/trailbeam
      queue_size: 100000 # requests

service:
  extensions: [file_storage/trailbeam]
  pipelines:
    # No batch processor: it would acknowledge spans that are only in memory.
    traces/trailbeam:
      receivers: [otlp/trailbeam]
      exporters: [otlp_http/trailbeam]
