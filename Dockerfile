# Any image with Python 3.11 or later and glibc will do.
ARG BASE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN python3 -m venv /opt/linucb
WORKDIR /source
COPY requirements/image.txt ./
RUN /opt/linucb/bin/pip install --no-deps --only-binary :all: --requirement image.txt
COPY pyproject.toml README.md ./
COPY service service
RUN /opt/linucb/bin/pip install --no-deps . \
    && /opt/linucb/bin/pip check \
    && /opt/linucb/bin/pip uninstall --yes pip setuptools

FROM ${BASE}
LABEL org.opencontainers.image.title="linucb-service" \
      org.opencontainers.image.description="A LinUCB recommendation service on Apache Kafka"
COPY --from=build /opt/linucb /opt/linucb
# OpenBLAS would start a thread for every core of the node, and a replica uses one.
ENV PATH=/opt/linucb/bin:/usr/local/bin:/usr/bin:/bin \
    PYTHONUNBUFFERED=1 \
    OPENBLAS_NUM_THREADS=1 \
    LINUCB_HTTP__HOST=0.0.0.0
# Kubernetes can hold only a numeric user to runAsNonRoot.
USER 65532:65532
EXPOSE 8080
# Without a shell, the service is process 1 and gets SIGTERM itself.
ENTRYPOINT ["linucb"]
CMD ["serve"]
