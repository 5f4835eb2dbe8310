# The packaged program and the agents that the tests run. From the top of this repository:
#
#   docker build -t localhost/agent-supervisor -f docs/mac-and-windows/Dockerfile .
FROM rust:1.95-trixie AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock LICENSE README.md SECURITY.md ./
COPY demo demo
COPY docs docs
COPY prompts prompts
COPY roles roles
COPY scripts scripts
COPY src src
RUN scripts/package.sh /dist

FROM debian:trixie
COPY --from=build /dist/*.deb /tmp/
RUN apt-get update \
    && apt-get install -y --no-install-recommends /tmp/*.deb ca-certificates nodejs npm tmux \
    && npm install --global @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 \
    && rm -rf /tmp/*.deb /var/lib/apt/lists/* \
    && useradd --create-home --shell /bin/bash dev
USER dev
