# One image for Spark, Ray and MLflow. From the repository's root:
#   docker build -f k8s/Dockerfile -t scaleda .
FROM python:3.11-slim-bookworm

# KubeRay's probes call wget, and Spark's scripts ps.
RUN apt-get update \
    && apt-get install -y --no-install-recommends openjdk-17-jre-headless procps tini wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 scaleda

WORKDIR /opt/scaleda
COPY pyproject.toml constraints.txt README.md ./
COPY scaleda scaleda
ARG EXTRAS=s3
# On Linux this release of PyTorch brings CUDA 13.0 and NCCL, and needs NVIDIA's driver 580 or later.
RUN pip install --no-cache-dir -c constraints.txt torch==2.13.0 ".[${EXTRAS}]" psycopg2-binary \
    && python -c "import torch; assert torch.version.cuda" \
    && rm -r scaleda \
    && ln -s "$(find_spark_home.py)" /opt/spark
COPY jobs jobs
COPY conf conf
COPY --chmod=755 k8s/entrypoint.sh /opt/entrypoint.sh

ENV SPARK_HOME=/opt/spark \
    PYSPARK_PYTHON=python \
    NUMBA_CACHE_DIR=/tmp/numba \
    MLFLOW_DISABLE_TELEMETRY=true \
    RAY_USAGE_STATS_ENABLED=0
# Some clusters, such as GKE, mount the driver here and leave it to the image to look.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64:/usr/local/nvidia/lib \
    PATH=$PATH:/usr/local/nvidia/bin \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
# Without this file, Ray's head asks cloud metadata addresses where it runs.
RUN echo '{}' > ~/ray_bootstrap_config.yaml
ENTRYPOINT ["tini", "--", "/opt/entrypoint.sh"]
