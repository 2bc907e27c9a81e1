# Set-up steps that the other scripts share. Sourced, not run. Messages go to stderr.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
VENV=$ROOT/.venv
export PATH=$PATH:/usr/sbin:/sbin

say() { printf '%s\n' "$*" >&2; }
have() { command -v "$1" >/dev/null; }

# Runs a command as root, asking first if that takes sudo. If it cannot, prints the command.
as_root() {
  local reply=n
  if [ "$(id -u)" = 0 ]; then
    "$@" >&2
    return
  fi
  if have sudo && [ -t 0 ]; then
    read -r -p "Run \`sudo $(printf '%q ' "$@")\`? [y/N] " reply
  fi
  case $reply in
    [yY]*) sudo "$@" >&2 ;;
    *) say "This needs root. Run it, then start again: sudo $(printf '%q ' "$@")"; return 1 ;;
  esac
}

install_packages() {
  if ! have apt-get; then
    say "Install these with your package manager, then start again: $*"
    return 1
  fi
  say "Installing $*"
  local install="apt-get install -y -qq --no-install-recommends $*"
  as_root sh -c "apt-get update -qq; DEBIAN_FRONTEND=noninteractive $install >/dev/null"
}

# Takes pairs of PROGRAM:PACKAGE, and installs the packages of the programs that are missing.
need_programs() {
  local pair packages=()
  for pair; do
    have "${pair%%:*}" || packages+=("${pair#*:}")
  done
  [ ${#packages[@]} = 0 ] || install_packages "${packages[@]}"
}

docker_answers() { have docker && docker info >/dev/null 2>&1; }

# Installs Clawline into .venv at the locked versions. The argument is its extras, as "[dev]".
need_venv() {
  local python stamp
  stamp=$VENV/.installed$1-$(cat "$ROOT/pyproject.toml" "$ROOT/requirements.lock" | cksum | tr -d ' ')
  # An install with extras serves a caller that needs none.
  if [ ! -e "$stamp" ] && ! { [ -z "$1" ] && compgen -G "$VENV/.installed*-${stamp##*-}" >/dev/null; }; then
    for python in python3 python3.14 python3.13 python3.12 python3.11 ""; do
      "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
    done
    [ -n "$python" ] || { say "Clawline needs Python 3.11 or later on PATH."; return 1; }
    "$python" -c 'import ensurepip' 2>/dev/null || install_packages "$python-venv"
    say "Installing Clawline into .venv. This is done once, and may take a minute."
    [ -x "$VENV/bin/pip" ] || "$python" -m venv "$VENV"
    "$VENV/bin/pip" install --quiet -c "$ROOT/requirements.lock" -e "$ROOT$1" >&2
    touch "$stamp"
  fi
  export PATH=$VENV/bin:$PATH
}
