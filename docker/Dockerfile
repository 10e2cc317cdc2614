# From the repository's root:  docker build -f docker/Dockerfile -t deckpilot .
# The other target, `gvsoc-tests`, is described in docker/README.md.
ARG AIDECK_TAG=4.8.0

# Not newer: the SDK's scripts import `imp`, which Python 3.12 removed.
FROM python:3.11-slim-bookworm AS installed
# This pins every version that pip installs below.
ENV PIP_CONSTRAINT=/opt/deckpilot/constraints.txt
WORKDIR /opt/deckpilot
COPY constraints.txt ./
# PyPI's torch for Linux brings gigabytes of CUDA, so the CPU build goes in first.
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --no-deps --index-url https://download.pytorch.org/whl/cpu torch
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN pip install --no-cache-dir .
# Caches and settings go here, whichever user id the container runs as.
ENV HOME=/home/user
RUN install -d -m 1777 /home/user

FROM bitcraze/aideck:${AIDECK_TAG} AS sdk

# Bitcraze's image has Python 3.8, too old for deckpilot, so its GVSoC is copied over instead.
FROM installed AS gvsoc-tests
# hadolint ignore=DL3013
RUN pip install --no-cache-dir ".[dev]"
COPY --from=sdk /gap_sdk/install/workstation /gap_sdk/install/workstation
COPY --from=sdk /gap_sdk/utils/gapy /gap_sdk/utils/gapy
COPY --from=sdk /gap_sdk/utils/gap_configs /gap_sdk/utils/gap_configs
COPY tests tests
ENV GAP_SDK_HOME=/gap_sdk
USER 1000
ENTRYPOINT ["pytest", "-p", "no:cacheprovider", "-m", "gvsoc"]

FROM installed AS deckpilot
USER 1000
WORKDIR /data
ENTRYPOINT ["deckpilot"]
CMD ["--help"]
