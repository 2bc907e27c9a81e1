#!/usr/bin/env bash
# Deploys the monitor's proxy to Tomcat 10 as /monitor/, and keeps the one before it.
set -euo pipefail

usage() {
  cat <<'END'
Usage: deploy.sh [--base DIR] [--upstream URL] [--allow-http]
       deploy.sh [--base DIR] --rollback

  --base DIR      Tomcat's folder. Default: CATALINA_BASE, else /var/lib/tomcat10.
  --upstream URL  The monitor. Default: http://127.0.0.1:4319.
  --allow-http    Do not insist on HTTPS, because something in front of Tomcat provides it.
  --rollback      Put back what was there before the last deployment.
END
}

fail() {
  echo "deploy.sh: $1" >&2
  exit "${2:-1}"
}

base=${CATALINA_BASE:-/var/lib/tomcat10}
upstream=http://127.0.0.1:4319
transport=CONFIDENTIAL
rollback=
while [ $# -gt 0 ]; do
  case $1 in
    --base) base=${2:?--base needs a folder}; shift ;;
    --upstream) upstream=${2:?--upstream needs a URL}; shift ;;
    --allow-http) transport=NONE ;;
    --rollback) rollback=yes ;;
    -h | --help) usage; exit ;;
    *) usage >&2; exit 2 ;;
  esac
  shift
done

upstream=${upstream%/}
address='^https?://([A-Za-z0-9._-]+|\[[0-9A-Fa-f:]+\])(:[0-9]+)?$'
[[ $upstream =~ $address ]] || fail "--upstream must look like http://127.0.0.1:4319." 2
[ -w "$base/webapps" ] || fail "Cannot write to $base/webapps. Give --base, or use sudo."

# Tomcat deploys only names that end in .war.
live=$base/webapps/monitor.war
previous=$live.previous

if [ "$rollback" ]; then
  if [ -e "$previous" ]; then
    touch "$previous"
    mv "$previous" "$live"
    echo "The deployment before the last is back."
  elif [ -e "$live" ]; then
    rm "$live"
    echo "There was no deployment before it, so /monitor/ is removed."
  else
    fail "Nothing is deployed in $base."
  fi
  exit
fi

build=$(mktemp -d)
trap 'rm -rf "$build"' EXIT
source=$(dirname "$0")/monitor/WEB-INF
mkdir "$build/WEB-INF"
cp "$source/proxy.jsp" "$build/WEB-INF/"
sed -e "s|http://127.0.0.1:4319|$upstream|" -e "s|CONFIDENTIAL|$transport|" \
  "$source/web.xml" >"$build/WEB-INF/web.xml"
python3 -m zipfile --create "$live.new" "$build/WEB-INF"
chmod 644 "$live.new"
[ ! -e "$live" ] || cp -p "$live" "$previous"
mv "$live.new" "$live"
echo "Deployed /monitor/ for $upstream. Its viewers need the role clawline-monitor."
