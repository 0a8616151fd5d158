# From the repository's root:
#   docker build -f docker/Dockerfile --target cuda -t geomd:cuda .
#   docker build -f docker/Dockerfile --target cpu -t geomd:cpu .
ARG BASE=debian:12-slim
ARG CUDA_TOOLKIT=nvidia/cuda:13.0.0-devel-ubuntu22.04

FROM ${CUDA_TOOLKIT} AS toolkit

FROM ${BASE} AS source
WORKDIR /src
COPY . .

FROM source AS build-cpu
RUN ./run package

FROM source AS build-cuda
ARG CUDA_ARCHITECTURES=all-major
RUN --mount=from=toolkit,source=/usr/local/cuda-13.0,target=/usr/local/cuda \
    ./run package -DCMAKE_CUDA_ARCHITECTURES="${CUDA_ARCHITECTURES}"

FROM ${BASE} AS runtime
# The Unix socket is for the health check and for `docker exec … geom`, whether or not the port has TLS.
ENV GEOMD_LISTEN=0.0.0.0:7340,unix:/tmp/geomd.sock
ENV GEOMD_SERVER=unix:/tmp/geomd.sock
ENV GEOMD_STATE_DIR=/var/lib/geomd
EXPOSE 7340
HEALTHCHECK --start-period=30s CMD ["curl", "-fsS", "--unix-socket", "/tmp/geomd.sock", "http://localhost/readyz"]
ENTRYPOINT ["geomd"]

FROM runtime AS cpu
RUN --mount=from=build-cpu,source=/src,target=/src /src/docker/install.sh /src/dist/*.deb
ENV GEOMD_DEVICE=cpu
USER 7340:7340
VOLUME /var/lib/geomd

FROM runtime AS cuda
RUN --mount=from=build-cuda,source=/src,target=/src /src/docker/install.sh /src/dist/*.deb
ENV GEOMD_DEVICE=cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 7340:7340
VOLUME /var/lib/geomd
