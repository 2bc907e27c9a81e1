# `docker compose up` needs no setting. Clawline's own go into .env beside this file, with any
# of the STACK_ variables below. See docs/compose.md.
name: clawline

x-confined: &confined
  user: ${STACK_UID:-1000}:${STACK_GID:-1000}
  init: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  restart: unless-stopped
  stop_grace_period: 20s
  logging: {driver: json-file, options: {max-size: 20m, max-file: "3"}}

x-health: &health
  test: [CMD-SHELL, '[ -n "$$(find /tmp/heartbeat -newermt "1 minute ago")" ]']
  interval: 5s
  start_period: 3m

x-settings: &settings
  CLAWLINE_NATS_URL: nats://nats:14222
  CLAWLINE_NATS_HOST: 0.0.0.0
  CLAWLINE_NATS_PLAINTEXT: "true"
  CLAWLINE_RUNTIME_VOLUME: ${COMPOSE_PROJECT_NAME}_home
  CLAWLINE_DATABASE_FOLDER: /database

x-clawline: &clawline
  <<: *confined
  image: ${COMPOSE_PROJECT_NAME}-services
  pull_policy: never
  environment: *settings
  healthcheck: *health
  depends_on:
    orchestrator: {condition: service_healthy}

x-with-env-file: &with-env-file
  env_file: [{path: .env, required: false}]

# OpenClaw trusts its token only on loopback, so these share the network of `loopback`.
x-beside-gateway: &beside-gateway
  <<: [*clawline, *with-env-file]
  network_mode: service:loopback
  environment: &agent-settings
    <<: *settings
    DEMO_MODEL: demo-model

x-volumes:
  - &home home:/clawline
  - &credentials credentials:/clawline/runtime/credentials
  - &capability capability:/clawline/runtime/control
  - &openclaw openclaw:/clawline/runtime/openclaw
  - &repos ${STACK_REPOS:-repos}:/repos

services:
  init:
    <<: [*confined, *with-env-file]
    image: ${COMPOSE_PROJECT_NAME}-services
    pull_policy: never
    build:
      context: .
      dockerfile: deploy/compose/Dockerfile
      args:
        PYTHON_IMAGE: ${STACK_PYTHON_IMAGE:-python:3.12-bookworm}
        NODE_IMAGE: ${STACK_NODE_IMAGE:-node:24-bookworm-slim}
        PIP_INDEX_URL:
        NPM_CONFIG_REGISTRY:
    entrypoint: [python, -m, clawline.compose, init]
    environment: *settings
    restart: "no"
    volumes:
      - *home
      - *credentials
      - *capability
      - nats:/clawline/runtime/nats
      - monitor-credentials:/monitor-credentials

  nats:
    <<: *confined
    image: ${STACK_NATS_IMAGE:-nats:2-alpine}
    entrypoint: [nats-server, --config, /clawline/runtime/nats/nats-server.conf, --http_port, "8222"]
    command: []
    stop_signal: SIGINT # On SIGTERM it stops as cleanly, but exits with 1.
    volumes: [nats:/clawline/runtime/nats]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
    depends_on:
      init: {condition: service_completed_successfully}

  orchestrator:
    <<: [*clawline, *with-env-file]
    command: [serve, orchestrator, --heartbeat, /tmp/heartbeat]
    volumes: [*home, *credentials, *capability, database:/database]
    depends_on:
      nats: {condition: service_healthy}

  ingest:
    <<: [*clawline, *with-env-file]
    command: [serve, ingest, --heartbeat, /tmp/heartbeat]
    volumes: [*home, *credentials]

  loopback:
    <<: *clawline
    entrypoint: [sleep, infinity]
    healthcheck: {<<: *health, test: [CMD, "true"]}
    depends_on:
      init: {condition: service_completed_successfully}

  gateway:
    <<: *beside-gateway
    command: [serve, gateway, --heartbeat, /tmp/heartbeat]
    volumes: [*home, *credentials, *openclaw]
    depends_on:
      demo-model: {condition: service_healthy, required: false}

  test-runner:
    <<: *beside-gateway
    command: [serve, test-runner, --heartbeat, /tmp/heartbeat]
    # Root only until its entry point has joined the socket's group.
    user: "0:0"
    cap_add: [SETUID, SETGID, KILL]
    environment:
      <<: *settings
      RUN_AS: ${STACK_UID:-1000}:${STACK_GID:-1000}
    volumes: [*home, *credentials, "${STACK_DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock"]

  agent-runner:
    <<: *beside-gateway
    command: [serve, agent-runner, --heartbeat, /tmp/heartbeat]
    volumes: [*home, *credentials, *openclaw, *repos, "${STACK_GITCONFIG:-/dev/null}:/tmp/.gitconfig:ro"]
    depends_on:
      gateway: {condition: service_healthy}
      test-runner: {condition: service_healthy}

  probe:
    <<: *clawline
    command: [serve, probe, --heartbeat, /tmp/heartbeat]
    volumes: [*home, *credentials]

  probe-page:
    <<: *clawline
    command: [probe, serve, --host, 0.0.0.0, --state-dir, "${STACK_PROBE_STATE:-/clawline/runtime/openclaw/state}"]
    volumes:
      - *home
      - openclaw:/clawline/runtime/openclaw:ro
      - ${STACK_PROBE_STATE:-nothing}:${STACK_PROBE_STATE:-/nothing}:ro
    ports: ["127.0.0.1:${STACK_PROBE_PORT:-4320}:4320"]
    healthcheck: {<<: *health, test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/4320"]}
    depends_on:
      gateway: {condition: service_healthy}

  monitor-api:
    <<: *clawline
    command: [serve, monitor-api, --heartbeat, /tmp/heartbeat]
    environment:
      <<: *settings
      MONITOR_HOST: 0.0.0.0
      MONITOR_TOKEN:
      CLAWLINE_STALL_SECONDS:
      CLAWLINE_MONITOR_NAMES: monitor-api ${CLAWLINE_MONITOR_NAMES:-}
      # Only loopback and nginx reach it.
      CLAWLINE_MONITOR_PROXY_AUTHENTICATES: "true"
    volumes: [monitor-credentials:/clawline/runtime/credentials:ro]
    ports: ["127.0.0.1:${MONITOR_PORT:-4319}:4319"]

  nginx:
    <<: *confined
    profiles: [nginx]
    image: ${STACK_NGINX_IMAGE:-nginx:stable-alpine}
    entrypoint: [nginx, -e, stderr, -c, /clawline.conf, -g, "daemon off;"]
    command: []
    volumes: [./deploy/compose/nginx.conf:/clawline.conf:ro, monitor-credentials:/credentials:ro]
    ports: ["127.0.0.1:${STACK_NGINX_PORT:-8080}:8080"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/up"]
    depends_on:
      monitor-api: {condition: service_healthy}

  # docker compose run --rm cli status
  cli:
    <<: *beside-gateway
    profiles: [cli]
    restart: "no"
    healthcheck: {disable: true}
    volumes: [*home, *credentials, *capability, *openclaw, nats:/clawline/runtime/nats, *repos]
    depends_on: {}

  demo-model:
    <<: *clawline
    profiles: [demo]
    entrypoint: [python, -m, clawline.compose, model]
    healthcheck: {<<: *health, test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/8000"]}
    depends_on:
      init: {condition: service_completed_successfully}

  demo:
    <<: [*clawline, *with-env-file]
    profiles: [demo]
    restart: "no"
    entrypoint: [python, -m, clawline.compose, demo]
    healthcheck: {disable: true}
    volumes: [*home, *credentials, *capability, *repos]
    depends_on:
      agent-runner: {condition: service_healthy}
      ingest: {condition: service_healthy}

volumes:
  home:
  database:
  nats:
  openclaw:
  credentials:
  monitor-credentials:
  capability:
  repos:
  nothing:
