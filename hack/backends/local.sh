# shellcheck shell=bash
# The local backend of hack/cluster: real Kubernetes as plain processes, for Linux with root but no Docker.
# It lives in private network, mount and PID namespaces, so it has no route out and ends as a whole.

NODES=(1 2)

# The path in its command line tells our process from one that was given its number later.
init_pid() {
  local pid
  [[ -f $STATE/pid ]] && pid=$(pgrep -P "$(<"$STATE/pid")") &&
    grep -qaF "$STATE" "/proc/$pid/cmdline" && echo "$pid"
}

backend_alive() { init_pid >/dev/null; }

backend_run() {
  nsenter --target "$(init_pid)" --net \
    env -u http_proxy -u https_proxy -u all_proxy -u HTTP_PROXY -u HTTPS_PROXY -u ALL_PROXY "$@"
}

load_archive() {
  local n
  for n in "${NODES[@]}"; do
    nsenter --target "$(init_pid)" --mount --pid nsenter --target "$(<"$STATE/node$n/containerd.pid")" --mount \
      ctr --namespace k8s.io images import - <"$1" >/dev/null
  done
}

load_engine_image() { die "CONTROLLER_IMAGE needs kind. Set CONTROLLER_BINARY instead."; }

load_no_shell() {
  local program programs=()
  for program in sleep test touch rm cat true false; do programs+=("$program=$(command -v busybox)"); done
  load_packed "$PROCONSUL_TEST_NO_SHELL_IMAGE" "${programs[@]}"
}

# Shows why the cluster did not start, since its files are about to go.
show_logs() { tail -n 8 "$STATE"/*.log "$STATE"/node*/*.log >&2 || true; }

backend_up() {
  local n
  [[ $(uname) == Linux && $EUID == 0 ]] || die "the local cluster needs Linux and root."
  [[ -z ${NODE_IMAGE:-}${CONSUL_IMAGE:-}${BUSYBOX_IMAGE:-} ]] ||
    die "NODE_IMAGE, CONSUL_IMAGE and BUSYBOX_IMAGE need kind. The local cluster runs the consul in TOOLS_DIR, or else on PATH."
  need containerd ctr runc cni-plugins busybox iptables ip openssl pgrep nsenter setsid unshare \
    kube-apiserver kube-controller-manager kube-scheduler kubelet kube-proxy kubectl etcd coredns helm consul

  say "Starting a local cluster in $STATE"
  trap show_logs EXIT
  env -i PATH="$PATH" HOME="$STATE" KUBECONFIG="$KUBECONFIG" CNI_DIR="$(cni_dir)" KUBERNETES_VERSION="$KUBERNETES_VERSION" \
    setsid unshare --net --mount --pid --fork --mount-proc --kill-child \
    "$ROOT/hack/backends/local-control-plane" "$STATE" "${NODES[@]}" </dev/null >"$STATE/init.log" 2>&1 &
  echo $! >"$STATE/pid"
  for n in "${NODES[@]}"; do wait_for 180 test -e "$STATE/node$n/started"; done

  # The busybox image is also every pod's sandbox.
  load_packed_busybox
  load_packed_consul
  load_no_shell
  for n in "${NODES[@]}"; do wait_for 120 backend_run kubectl wait --for=condition=Ready "node/node$n"; done
  wait_for 120 backend_run kubectl get serviceaccount default
  trap - EXIT
}

backend_down() {
  local pid task
  if pid=$(init_pid); then
    kill -KILL "$pid"
    wait_for 60 test ! -e "/proc/$pid"
  fi
  # Cgroups outlive the namespaces. Other clusters keep theirs in the same place.
  for task in "$STATE"/node*/containerd/io.containerd.runtime.v2.task/k8s.io/*; do
    [[ -d $task ]] || continue
    rmdir /sys/fs/cgroup/{,*/}k8s.io/"${task##*/}" 2>/dev/null || true
  done
}
