services:
  jaeger:
    image: jaegertracing/jaeger:2.20.0
    command: ["--config", "/etc/jaeger/jaeger.yaml"]
    environment:
      JAEGER_LISTEN_HOST: 0.0.0.0 # inside the container; the host publishes on loopback only
      JAEGER_DATA: /tmp/jaeger
    ports:
      - "127.0.0.1:4317:4317" # OTLP over gRPC
      - "127.0.0.1:4318:4318" # OTLP over HTTP
      - "127.0.0.1:16686:16686" # the UI and the query API
    volumes:
      - ./exporters/config/jaeger.yaml:/etc/jaeger/jaeger.yaml:ro
      # A new volume takes its permissions from the image, and /tmp is where Jaeger's user may write.
      - traces:/tmp
    healthcheck:
      test: ["CMD", "wget", "-q", "-O", "/dev/null", "http://127.0.0.1:13133/status"]
      interval: 5s
      timeout: 3s
      retries: 12
    restart: unless-stopped

volumes:
  traces:
