# The real components that tests and benchmarks run on. Sourced after setup.sh.
# One that cannot be had is named here. Its tests are then skipped, or fail in CI.

RIG=${XDG_CACHE_HOME:-$HOME/.cache}/clawline-rig
OPENCLAW_VERSION=2026.9.6

need_openclaw() {
  export PATH=$RIG/node/bin:$RIG/openclaw/node_modules/.bin:$PATH
  if ! node -e 'const [a, b] = process.versions.node.split(".").map(Number);
      process.exit(a == 24 && b >= 16 || a >= 26 ? 0 : 1)' 2>/dev/null; then
    have micromamba || { say "OpenClaw needs Node 24.16 or later on PATH."; return 1; }
    say "Installing Node 24"
    micromamba create -q -y -p "$RIG/node" -c conda-forge 'nodejs>=24.16,<25' >&2 || return
    hash -r
  fi
  if ! openclaw --version 2>/dev/null | grep -qF "$OPENCLAW_VERSION"; then
    say "Installing OpenClaw $OPENCLAW_VERSION"
    npm install --silent --prefix "$RIG/openclaw" "openclaw@$OPENCLAW_VERSION" >&2
  fi
}

# Uses the engine that answers. With none, root gets a private one, and an image built here.
need_docker() {
  if docker_answers; then
    export TEST_IMAGE=${TEST_IMAGE:-python:3.12-bookworm}
    docker image inspect "$TEST_IMAGE" >/dev/null 2>&1 || docker pull "$TEST_IMAGE" >&2 && return
  elif [ "$(id -u)" = 0 ]; then
    start_private_engine || return
  else
    say "No Docker engine answers. Start one, or run this as root for a private one."
    return 1
  fi
  export TEST_IMAGE=clawline-test:bookworm
  [ -e "$RIG/bookworm.tar" ] || build_root_filesystem || return
  docker import "$RIG/bookworm.tar" "$TEST_IMAGE" >/dev/null
}

start_private_engine() {
  need_programs dockerd:docker.io iptables:iptables ip:iproute2 || return
  ENGINE=$(mktemp -d /tmp/clawline-engine.XXXXXX)
  # In a network namespace of its own, so that its bridge and rules leave the machine alone.
  unshare --net sh -c 'ip link set lo up && exec dockerd "$@"' dockerd \
    --data-root "$ENGINE/data" --exec-root "$ENGINE/exec" --pidfile "$ENGINE/pid" \
    --host "unix://$ENGINE/docker.sock" >"$ENGINE/log" 2>&1 &
  ENGINE_PID=$!
  trap stop_private_engine EXIT
  export TEST_ENGINE_PID=$ENGINE_PID
  export DOCKER_HOST=unix://$ENGINE/docker.sock
  until docker_answers; do
    kill -0 "$ENGINE_PID" 2>/dev/null || { tail -n 5 "$ENGINE/log" >&2; return 1; }
    sleep 0.3
  done
}

stop_private_engine() {
  kill "$ENGINE_PID" 2>/dev/null && wait "$ENGINE_PID" || true
  umount "$ENGINE/exec/netns/default" 2>/dev/null || true
  rm -rf "$ENGINE"
}

build_root_filesystem() {
  need_programs debootstrap:debootstrap || return
  say "Building a test image, once"
  local folder mirror
  folder=$(mktemp -d)
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
  as_root debootstrap --variant=minbase --include=python3,python3-venv,git,ca-certificates \
    bookworm "$folder" $mirror 2>/dev/null || return
  chmod 755 "$folder"
  mkdir -p "$RIG"
  tar -C "$folder" -cf "$RIG/bookworm.partial" . && mv "$RIG/bookworm.partial" "$RIG/bookworm.tar"
  rm -rf "$folder"
}

need_compose() {
  docker compose version >/dev/null 2>&1 && return
  have micromamba || { say "Install Docker's Compose plugin."; return 1; }
  say "Installing Compose"
  [ -d "$RIG/compose" ] || micromamba create -q -y -p "$RIG/compose" -c conda-forge docker-compose >&2
  export DOCKER_CONFIG=$RIG/docker-config
  mkdir -p "$DOCKER_CONFIG/cli-plugins"
  ln -sf "$(find "$RIG/compose" -name docker-compose -type f | head -n 1)" "$DOCKER_CONFIG/cli-plugins/"
  docker compose version >/dev/null
}

need_browser() {
  have chromium || install_packages chromium fonts-noto-cjk
}

need_proxies() {
  local packages=()
  have nginx || packages+=(nginx)
  [ -d "${CATALINA_HOME:-/usr/share/tomcat10}/lib" ] || packages+=(tomcat10)
  [ ${#packages[@]} = 0 ] || install_packages "${packages[@]}"
}

need_temporal() {
  export PATH=$PATH:$RIG/temporal/bin
  have temporal && return
  have micromamba || { say "Put Temporal's CLI, \`temporal\`, on PATH."; return 1; }
  say "Installing Temporal"
  micromamba create -q -y -p "$RIG/temporal" -c conda-forge temporalio-cli >&2
}

# For the tests marked `toolchains`. Debian's Java libraries serve as Maven's registry.
need_toolchains() {
  have micromamba || { say "The toolchains come from conda-forge. Install micromamba."; return 1; }
  export PATH=$PATH:$RIG/toolchains/bin TEST_TOOLCHAINS=$RIG/toolchains TEST_POSTGRES=$RIG/postgres
  [ -e "$TEST_TOOLCHAINS/bin/go" ] || micromamba create -q -y -p "$TEST_TOOLCHAINS" -c conda-forge \
    go-nocgo rust maven openjdk=17 uv poetry >&2 || return
  [ -e "$TEST_POSTGRES/bin/postgres" ] ||
    micromamba create -q -y -p "$TEST_POSTGRES" -c conda-forge postgresql >&2 || return
  [ -d /usr/share/maven-repo/org/apache/maven/plugins/maven-surefire-plugin ] || install_packages \
    junit4 libsurefire-java libmaven-compiler-plugin-java libmaven-resources-plugin-java
}

need_rig() {
  need_programs git:git nats-server:nats-server bwrap:bubblewrap ip:iproute2 openssl:openssl curl:curl
  need_venv "[dev]"
  need_docker || say "COMPONENT UNAVAILABLE: Docker cannot start on this machine."
  need_openclaw || say "COMPONENT UNAVAILABLE: OpenClaw cannot be installed on this machine."
}
