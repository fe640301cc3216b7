# shellcheck shell=bash
# Sourced first by every script. All but the Linux-only ones must run on macOS's bash 3.2.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/proconsul
TOOLS_DIR=${TOOLS_DIR:-$CACHE/tools}
OLDEST_KUBERNETES=1.30 NEWEST_KUBERNETES=1.34
KUBERNETES_VERSION=${KUBERNETES_VERSION:-$NEWEST_KUBERNETES}
KUBERNETES_DIR=$TOOLS_DIR/kubernetes-$KUBERNETES_VERSION
export ROOT KUBERNETES_VERSION PATH=$KUBERNETES_DIR/bin:$TOOLS_DIR/common/bin:$PATH

# These would point helm and consul at the user's own clusters.
for variable in $(compgen -e); do
  case $variable in
    CONSUL_IMAGE) ;;
    HELM_* | CONSUL_*) unset "$variable" ;;
  esac
done

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

[[ $KUBERNETES_VERSION == 1.[0-9][0-9] && ! $KUBERNETES_VERSION < $OLDEST_KUBERNETES && ! $KUBERNETES_VERSION > $NEWEST_KUBERNETES ]] ||
  die "KUBERNETES_VERSION takes a minor version from $OLDEST_KUBERNETES to $NEWEST_KUBERNETES."

# MutatingAdmissionPolicy, which the chart's inject needs, is beta from 1.34 and has to be switched on.
can_inject() { ((${KUBERNETES_VERSION#1.} >= 34)); }

has() { command -v "$1" >/dev/null; }

# Prints the comment that opens the running script.
usage() {
  sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" >&2
  exit 2
}

# wait_for SECONDS COMMAND...
wait_for() {
  local deadline=$((SECONDS + $1)) output
  shift
  until output=$("$@" 2>&1); do
    ((SECONDS < deadline)) || die "timed out waiting for: $*${output:+$'\n'$output}"
    sleep 0.3
  done
}

# build_controller CARGO_ARGUMENT...: runs cargo, and prints where it put the controller's binary.
build_controller() {
  (cd "$ROOT" && cargo "$@" --locked --message-format=json-render-diagnostics) |
    sed -n 's|.*"executable":"\([^"]*/proconsul\)".*|\1|p'
}
