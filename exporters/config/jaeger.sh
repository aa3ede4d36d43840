#!/bin/sh
# Runs Jaeger 2 without Docker, with jaeger.yaml. `jaeger.sh build` only makes sure that there is a binary.
# JAEGER_BIN names a release binary. Otherwise one with no UI, for the tests, is built with Go and kept in the cache.
set -eu
module=github.com/jaegertracing/jaeger/cmd/jaeger
version=v1.75.0 # the Go module's version of Jaeger 2.12
cache="${XDG_CACHE_HOME:-$HOME/.cache}/agentic"
binary="${JAEGER_BIN:-$cache/jaeger-$version}"

if [ -z "${JAEGER_BIN:-}" ] && [ ! -x "$binary" ]; then
    command -v go >/dev/null || { echo "Building Jaeger needs Go 1.24 or later. Or set JAEGER_BIN." >&2; exit 1; }
    echo "Building Jaeger with no UI. This takes some minutes, once. For the UI, set JAEGER_BIN to a release binary." >&2
    scratch=$(mktemp -d)
    mkdir -p "$cache"
    # `go install` refuses Jaeger's module, so it is built as a tool of a scratch one.
    (cd "$scratch" && go mod init scratch && go get -tool "$module@$version" && go build -o jaeger "$module") \
        >"$scratch/log" 2>&1 || { tail -n 30 "$scratch/log" >&2; exit 1; }
    mv "$scratch/jaeger" "$binary"
    rm -r "$scratch"
fi
[ "${1:-}" = build ] && exit

export JAEGER_DATA="${JAEGER_DATA:-$cache/jaeger-data}"
mkdir -p "$JAEGER_DATA"
exec "$binary" --config "$(dirname "$0")/jaeger.yaml"
