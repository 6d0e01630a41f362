# The image of all of ZPU's programs. Build it in the top folder of an unpacked Linux archive:
#
#   docker build -f deploy/Dockerfile -t zpu .
#
# `scripts/release image` does that from a checkout.

ARG BASE=debian:bookworm-slim
FROM ${BASE}

RUN install -d -o 10001 -g 10001 -m 700 /var/lib/zpu
COPY bin/zpu-node bin/zpu-cli bin/zpu-miner /usr/local/bin/

# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# Only the data folder and /tmp are written to. GPU drivers keep compiled kernels under HOME.
ENV ZPU_DATA_DIR=/var/lib/zpu HOME=/tmp
# NVIDIA's container toolkit then adds the CUDA driver and NVML, for the GPUs that it is told to give.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
VOLUME /var/lib/zpu
EXPOSE 9440/tcp 9440/udp
HEALTHCHECK --interval=15s --start-period=60s CMD ["zpu-cli", "health"]
ENTRYPOINT ["zpu-node"]
