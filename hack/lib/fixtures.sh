# shellcheck shell=bash
# The real servers that some tests run beside the controller.

SERVERS_DIR=$TOOLS_DIR/servers

export PROCONSUL_TEST_SERVERS_DIR=$SERVERS_DIR
export PROCONSUL_TEST_SERVERS_IMAGE=localhost/servers:dev
export PROCONSUL_TEST_BARE_REDIS_IMAGE=localhost/bare-redis:dev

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
