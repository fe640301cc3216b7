# shellcheck shell=bash
# The kind backend of hack/cluster. With no registry in reach, it makes do with what this machine has.

DEFAULT_BUSYBOX_IMAGE=busybox:1.37
DEFAULT_CONSUL_IMAGE=hashicorp/consul:1.21

node_image() {
  case $KUBERNETES_VERSION in
    1.30) echo kindest/node:v1.30.13 ;;
    1.31) echo kindest/node:v1.31.12 ;;
    1.32) echo kindest/node:v1.32.8 ;;
    1.33) echo kindest/node:v1.33.4 ;;
    1.34) echo kindest/node:v1.34.0 ;;
  esac
}

unset KIND_EXPERIMENTAL_PROVIDER

# Shows a command's output only if it fails. kind's own --quiet hides errors too.
quietly() {
  local output
  output=$("$@" 2>&1) || die "$* failed:"$'\n'"$output"
}

in_engine() { docker image inspect "$1" >/dev/null 2>&1; }

registry_answers() {
  # Without a route, a pull could only time out.
  if has ip && [[ -z $(ip route show default && ip -6 route show default) ]]; then return 1; fi
  docker pull -q "$DEFAULT_BUSYBOX_IMAGE" >/dev/null
}

# `kind load` files an image under a made-up repository as well, and a container that reports such a
# name cannot be restarted in place.
load_archive() {
  local node
  for node in $(kind get nodes --name "$CLUSTER_ID"); do
    quietly docker exec -i "$node" ctr --namespace k8s.io images import - <"$1"
  done
}

load_from_engine() {
  docker save --output "$STATE/image.tar" "$1" && load_archive "$STATE/image.tar"
}

# load_engine_image SOURCE NAME
load_engine_image() {
  docker tag "$1" "$2"
  load_from_engine "$2"
}

# Some engines cannot export a multi-platform image whole. The nodes then pull it themselves.
load_or_pull() {
  local node
  in_engine "$1" && (load_from_engine "$1") 2>/dev/null && return
  for node in $(kind get nodes --name "$CLUSTER_ID"); do
    quietly docker exec "$node" crictl pull "$1"
  done
}

load_no_shell() {
  quietly docker build -t "$PROCONSUL_TEST_NO_SHELL_IMAGE" - <<END
FROM $PROCONSUL_TEST_BUSYBOX_IMAGE
RUN ["rm", "-f", "/bin/sh", "/bin/ash", "/bin/hush"]
END
  load_from_engine "$PROCONSUL_TEST_NO_SHELL_IMAGE"
}

features() {
  can_inject || return 0
  echo 'featureGates: {MutatingAdmissionPolicy: true}'
  echo 'runtimeConfig: {admissionregistration.k8s.io/v1beta1: "true"}'
}

backend_up() {
  local node=${NODE_IMAGE:-} busybox=${BUSYBOX_IMAGE:-} consul=${CONSUL_IMAGE:-}
  need kind kubectl helm
  if registry_answers; then
    node=${node:-$(node_image)}
    busybox=${busybox:-$DEFAULT_BUSYBOX_IMAGE}
    consul=${consul:-$DEFAULT_CONSUL_IMAGE}
  else
    say "No registry answers: using the images and programs of this machine"
    [[ -n $node ]] || node=$(docker images --no-trunc --format '{{.Repository}}:{{.Tag}} {{.ID}}' kindest/node |
      awk -v tag=":v$KUBERNETES_VERSION." 'index($1, tag) || $1 ~ /<none>/ { print ($1 ~ /<none>/ ? $2 : $1); exit }')
    [[ -n $node ]] || die "the Docker engine has no kindest/node image of $KUBERNETES_VERSION, and cannot pull one. Set NODE_IMAGE."
    [[ $(uname) == Linux || (-n $busybox && -n $consul) ]] || die "set BUSYBOX_IMAGE and CONSUL_IMAGE to local images."
  fi

  say "Starting the kind cluster $CLUSTER_ID, which takes a minute"
  quietly kind create cluster --name "$CLUSTER_ID" --image "$node" --config - <<END
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
nodes: [{role: control-plane}, {role: worker}]
$(features)
END
  kubectl taint nodes -l node-role.kubernetes.io/control-plane node-role.kubernetes.io/control-plane- >/dev/null

  if [[ -n $busybox ]]; then
    PROCONSUL_TEST_BUSYBOX_IMAGE=$busybox
    load_or_pull "$busybox"
  else
    load_packed_busybox
    # The image with no shell is built on this one.
    "$ROOT/hack/pack-image" "$PROCONSUL_TEST_BUSYBOX_IMAGE" --busybox | docker load -q >/dev/null
  fi
  if [[ -n $consul ]]; then
    export PROCONSUL_TEST_CONSUL_IMAGE=$consul
    load_or_pull "$consul"
  else
    load_packed_consul
  fi
  load_no_shell
  kubectl wait --for=condition=Ready nodes --all --timeout 3m >/dev/null
}

backend_alive() { [[ $(docker inspect -f '{{.State.Running}}' "$CLUSTER_ID-control-plane" 2>/dev/null) == true ]]; }

backend_run() { "$@"; }

backend_down() {
  if ! docker info >/dev/null 2>&1; then
    say "No Docker engine answers. If $CLUSTER_ID comes back with it: kind delete cluster --name $CLUSTER_ID"
  elif has kind; then
    quietly kind delete cluster --name "$CLUSTER_ID"
  fi
}
