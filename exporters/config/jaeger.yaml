# Jaeger 2 with OTLP in, Badger on disk, and the query API and UI out.
# docker-compose.yml, `make jaeger` and the tests all run this file.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:JAEGER_LISTEN_HOST:-127.0.0.1}:${env:JAEGER_OTLP_GRPC_PORT:-4317}
      http:
        endpoint: ${env:JAEGER_LISTEN_HOST:-127.0.0.1}:${env:JAEGER_OTLP_HTTP_PORT:-4318}

exporters:
  jaeger_storage_exporter:
    trace_storage: traces

extensions:
  jaeger_storage:
    backends:
      traces:
        badger:
          ephemeral: false # or nothing survives a restart
          directories:
            keys: ${env:JAEGER_DATA}/keys
            values: ${env:JAEGER_DATA}/values
          ttl:
            spans: 720h
  jaeger_query:
    storage:
      traces: traces
    enable_tracing: false
    http:
      endpoint: ${env:JAEGER_LISTEN_HOST:-127.0.0.1}:${env:JAEGER_UI_PORT:-16686}
    grpc:
      endpoint: 127.0.0.1:${env:JAEGER_QUERY_GRPC_PORT:-16685}
  healthcheckv2:
    use_v2: true
    http:
      endpoint: 127.0.0.1:${env:JAEGER_HEALTH_PORT:-13133}

service:
  extensions: [jaeger_storage, jaeger_query, healthcheckv2]
  pipelines:
    # No batch processor: an export is acknowledged only once it is stored, so `flush()` means what it says.
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
  telemetry:
    metrics:
      level: none
    logs:
      level: warn
