# From the top of a clone:
#   docker build -f deploy/Dockerfile -t qfleet .
#   docker build -f deploy/Dockerfile -t qfleet:cuda --build-arg TORCH_INDEX=https://pypi.org/simple .
# PyPI's PyTorch brings its own CUDA libraries, so one base serves both.
FROM python:3.14-slim

# KubeRay's containers start under bash, and its default probes call wget.
RUN apt-get update \
    && apt-get install -y --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/*

ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir --index-url "$TORCH_INDEX" torch==2.16.0

RUN --mount=type=bind,target=/source,readwrite pip install --no-cache-dir "/source[cluster,s3]"

RUN useradd --create-home --uid 1000 qfleet && install -d -o qfleet /home/qfleet/runs
USER 1000
WORKDIR /home/qfleet
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility RAY_USAGE_STATS_ENABLED=0
CMD ["qfleet", "--help"]
