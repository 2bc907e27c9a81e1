# One image for every service. A machine with no registry names its own images, and puts
# wheels into deploy/compose/packages/.
ARG PYTHON_IMAGE=python:3.12-bookworm
ARG NODE_IMAGE=node:24-bookworm-slim

FROM ${NODE_IMAGE} AS openclaw
ARG NPM_CONFIG_REGISTRY
RUN [ -d /opt/openclaw ] || npm install --prefix /opt/openclaw openclaw@2026.9.6

FROM ${PYTHON_IMAGE}
COPY --from=openclaw /usr/local/bin/node /usr/local/bin/
COPY --from=openclaw /opt/openclaw /opt/openclaw
ARG PIP_INDEX_URL
COPY . /source
RUN python3 -m venv /opt/clawline \
 && if ls /source/deploy/compose/packages/*.whl >/dev/null 2>&1; then \
      export PIP_NO_INDEX=1 PIP_FIND_LINKS=/source/deploy/compose/packages; fi \
 && /opt/clawline/bin/pip install --quiet --no-cache-dir -c /source/requirements.lock /source \
 && install /source/deploy/compose/start /usr/local/bin/ \
 && rm -rf /source \
 && git config --system safe.directory '*' \
 && useradd --uid 1000 --home-dir /tmp clawline \
 # A new volume takes its mode from here, and STACK_UID may be any user.
 && cd / && install -d -m 777 clawline clawline/runtime clawline/runtime/control \
      clawline/runtime/credentials clawline/runtime/nats clawline/runtime/openclaw \
      database monitor-credentials repos
ENV PATH=/opt/clawline/bin:/opt/openclaw/node_modules/.bin:$PATH \
    CLAWLINE_HOME=/clawline HOME=/tmp USER=clawline LANG=C.UTF-8
USER 1000:1000
WORKDIR /repos
ENTRYPOINT ["start"]
