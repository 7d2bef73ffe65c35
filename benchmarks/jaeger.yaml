# Jaeger with its Badger store, for benchmarks/jaeger.py. It has no batch processor, which would
# acknowledge spans before they can be queried.
service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
  telemetry:
    metrics:
      level: none
    logs:
      level: error

extensions:
  jaeger_storage:
    backends:
      store:
        badger:
          directories:
            keys: ${env:FOLDER}
            values: ${env:FOLDER}
          ephemeral: false
          consistency: ${env:DURABLE}
  jaeger_query:
    storage:
      traces: store
    http:
      endpoint: 127.0.0.1:${env:QUERY_PORT}
    grpc:
      endpoint: 127.0.0.1:${env:GRPC_PORT}

receivers:
  otlp:
    protocols:
      http:
        endpoint: 127.0.0.1:${env:INGEST_PORT}

exporters:
  jaeger_storage_exporter:
    trace_storage: store
