# shellcheck shell=bash
# What some tests need beside the controller: real servers, and the last release to upgrade from.

RELEASED_COMMIT=1f1bd53b27b91987188071dc1ac511acff171335
SERVERS_DIR=$TOOLS_DIR/servers

export PROCONSUL_TEST_SERVERS_DIR=$SERVERS_DIR
export PROCONSUL_TEST_SERVERS_IMAGE=localhost/servers:dev
export PROCONSUL_TEST_BARE_REDIS_IMAGE=localhost/bare-redis:dev
export PROCONSUL_TEST_RELEASED_IMAGE=localhost/proconsul:released
export PROCONSUL_TEST_RELEASED_DIR=${CARGO_TARGET_DIR:-$ROOT/target}/released

need_servers() {
  [[ -x $SERVERS_DIR/sbin/nginx ]] || install_from_conda "$SERVERS_DIR" postgresql redis-server nginx
}

# One image with PostgreSQL, Redis, nginx, CoreDNS and a shell, and one with nothing but Redis.
load_servers() {
  need_servers
  need busybox coredns
  load_packed "$PROCONSUL_TEST_SERVERS_IMAGE" --busybox "coredns=$(command -v coredns)" \
    "$SERVERS_DIR"/{bin/{postgres,initdb,psql,redis-server,redis-cli},sbin/nginx,lib/{plpgsql,dict_snowball}.so} \
    "$SERVERS_DIR"/share/{*.{bki,sample,sql,txt},extension,timezonesets,tsearch_data,zoneinfo}
  load_packed "$PROCONSUL_TEST_BARE_REDIS_IMAGE" "$SERVERS_DIR"/bin/redis-{server,cli}
}

# Its source is built with today's manifest, and as a test would be, so that no dependency is compiled twice.
build_released() {
  local dir=$PROCONSUL_TEST_RELEASED_DIR
  git -C "$ROOT" cat-file -e "$RELEASED_COMMIT" 2>/dev/null ||
    die "the upgrade tests need the commit $RELEASED_COMMIT. Run: git fetch --unshallow"
  # A suite may be running the binary, so it is built again only for a reason.
  if [[ -x $dir/proconsul && $dir/proconsul -nt ${BASH_SOURCE[0]} ]]; then return; fi
  mkdir -p "$dir/tests"
  git -C "$ROOT" archive "$RELEASED_COMMIT" src charts crds | tar -x -C "$dir"
  touch "$dir/tests/nothing.rs"
  cp "$ROOT/Cargo.lock" "$dir"
  # Under the same version and name, it would overwrite the code under test.
  sed 's/^version = .*/version = "0.0.0-released"/' "$ROOT/Cargo.toml" >"$dir/Cargo.toml"
  printf '[workspace]\n[[bin]]\nname = "released"\npath = "src/main.rs"\n' >>"$dir/Cargo.toml"
  cargo test --quiet --offline --no-run --test nothing --manifest-path "$dir/Cargo.toml" --target-dir "$dir/.."
  cp "$dir/../debug/released" "$dir/proconsul"
}

load_released() {
  build_released
  load_packed "$PROCONSUL_TEST_RELEASED_IMAGE" "proconsul=$PROCONSUL_TEST_RELEASED_DIR/proconsul"
}
