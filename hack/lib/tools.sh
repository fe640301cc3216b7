# shellcheck shell=bash
# Finds programs on PATH, and installs those that are missing or unsuitable.

# The conda-forge package of a program. Programs that have none here come from apt.
conda_package() {
  case $1 in
    kube-apiserver | kube-controller-manager | kube-scheduler) echo "kubernetes-server=$KUBERNETES_VERSION" ;;
    kubelet | kube-proxy) echo "kubernetes-node=$KUBERNETES_VERSION" ;;
    kubectl) echo "kubernetes-client=$KUBERNETES_VERSION" ;;
    helm | kind) echo "kubernetes-$1" ;;
    actionlint | consul | coredns | etcd | nomad | prometheus | shellcheck) echo "$1" ;;
  esac
}

apt_package() {
  case $1 in
    cc) echo build-essential ;;
    cni-plugins) echo containernetworking-plugins ;;
    ctr) echo containerd ;;
    ip) echo iproute2 ;;
    musl-gcc) echo musl-tools ;;
    nsenter | setsid | unshare) echo util-linux ;;
    pgrep) echo procps ;;
    *) echo "$1" ;;
  esac
}

cni_dir() {
  local dir
  for dir in /usr/lib/cni /usr/libexec/cni /opt/cni/bin; do
    [[ -x $dir/portmap ]] && echo "$dir" && return
  done
  return 1
}

# kubectl supports servers one minor version away.
kubectl_fits() {
  [[ $(KUBECONFIG=/dev/null kubectl version --client 2>/dev/null) =~ v1\.([0-9]+) ]] &&
    (((BASH_REMATCH[1] - ${KUBERNETES_VERSION#1.}) ** 2 <= 1))
}

# at_least MAJOR MINOR COMMAND...: judges the first version number that the command prints.
at_least() {
  [[ $("${@:3}" 2>/dev/null) =~ ([0-9]+)\.([0-9]+) ]] &&
    ((BASH_REMATCH[1] > $1 || (BASH_REMATCH[1] == $1 && BASH_REMATCH[2] >= $2)))
}

usable() {
  case $1 in
    cni-plugins) cni_dir >/dev/null ;;
    kubectl) kubectl_fits ;;
    kube*) [[ $("$1" --version 2>/dev/null) == *" v$KUBERNETES_VERSION."* ]] ;;
    helm) at_least 3 16 helm version --short ;;
    # The release that the node images in kind.sh were made for.
    kind) at_least 0 30 kind version ;;
    shellcheck) at_least 0 10 shellcheck --version ;;
    *) has "$1" ;;
  esac
}

install_from_apt() {
  local sudo=
  has apt-get || die "these are missing, and there is no apt-get to install them: $*"
  if ((EUID != 0)); then
    has sudo || die "these are missing. As root, run: apt-get install $*"
    sudo=sudo
  fi
  say "Installing with ${sudo:+sudo }apt-get: $*"
  $sudo apt-get update -qq >&2
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "$@" >/dev/null
}

# install_from_conda FOLDER PACKAGE...
install_from_conda() {
  local verb=create
  has micromamba || die "missing or too old: ${*:2}. Put them on PATH, or install micromamba and they will come from conda-forge."
  [[ -d $1/conda-meta ]] && verb=install
  say "Installing from conda-forge into $1: ${*:2}"
  micromamba "$verb" -qy -p "$1" --override-channels -c conda-forge "${@:2}" >&2 || die "micromamba failed."
}

# need PROGRAM...
need() {
  local program package conda='' kubernetes='' debs=''
  for program; do
    usable "$program" && continue
    package=$(conda_package "$program")
    case $package in
      '') debs+=" $(apt_package "$program")" ;;
      *=*) kubernetes+=" $package" ;;
      *) conda+=" $package" ;;
    esac
  done
  # shellcheck disable=SC2046,SC2086 # Lists of words.
  {
    [[ -z $debs ]] || install_from_apt $(printf '%s\n' $debs | sort -u)
    [[ -z $conda ]] || install_from_conda "$TOOLS_DIR/common" $conda
    [[ -z $kubernetes ]] || install_from_conda "$KUBERNETES_DIR" $(printf '%s\n' $kubernetes | sort -u)
  }
  hash -r
}

need_rust() {
  has cargo || die "cargo is missing. Install Rust, with rustup for example."
  need cc
}

# The image is built on Alpine, whose C library is musl. Rust links this target statically.
MUSL_TARGET=$(uname -m)-unknown-linux-musl

need_musl() {
  need musl-gcc
  [[ -d $(rustc --print target-libdir --target "$MUSL_TARGET") ]] && return
  has rustup || die "Rust's target $MUSL_TARGET is missing, and there is no rustup to add it."
  say "Installing with rustup: $MUSL_TARGET"
  rustup target add "$MUSL_TARGET" >&2 || die "rustup could not add $MUSL_TARGET."
}
