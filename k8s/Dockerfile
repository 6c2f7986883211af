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
RUN pip install --no-cache-dir -c constraints.txt ".[${EXTRAS}]" psycopg2-binary \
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
USER 1000
# Without this file, Ray's head asks cloud metadata addresses where it runs.
RUN echo '{}' > ~/ray_bootstrap_config.yaml
ENTRYPOINT ["tini", "--", "/opt/entrypoint.sh"]
