# This image has never been built or run. It is for a node on the CPU. From the repository's root:
#
#   docker build -f testnet/deploy/Dockerfile -t zpu .
#   docker run -d --name zpu -v zpu:/var/lib/zpu -p 9440:9440 -p 9440:9440/udp zpu --bootnodes HOST:9440
#   docker exec zpu zpu-cli status
#
# The API stays on the container's loopback. To reach it from the host, mount a token file, and add
# `-p 127.0.0.1:9441:9441` and `--api 0.0.0.0:9441 --api-token-file FILE`.

FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends libclang-dev
WORKDIR /src
COPY . .
# Compiles the bundled RocksDB, which takes most of the time.
RUN cargo build --release --locked --no-default-features --bin zpu-node --bin zpu-cli

FROM debian:bookworm-slim
RUN useradd --system --create-home --home-dir /var/lib/zpu zpu
COPY --from=build /src/target/release/zpu-node /src/target/release/zpu-cli /usr/local/bin/
USER zpu
ENV ZPU_DATA_DIR=/var/lib/zpu
VOLUME /var/lib/zpu
EXPOSE 9440/tcp 9440/udp
HEALTHCHECK CMD ["zpu-cli", "status"]
ENTRYPOINT ["zpu-node"]
