# shellcheck shell=bash
# The last release, which tests upgrade from and benchmarks compare with. It is built from its own
# manifest and lock file, so what is kept here depends on nothing but the commit.

RELEASED_COMMIT=1f1bd53b27b91987188071dc1ac511acff171335
RELEASED_DIR=$CACHE/released/$RELEASED_COMMIT

export PROCONSUL_TEST_RELEASED_IMAGE=localhost/proconsul:released
export PROCONSUL_TEST_RELEASED_DIR=$RELEASED_DIR/debug

# compile_released DIR BUILT [CARGO_ARGUMENT...]: leaves the release's chart and CRDs in DIR, with its
# binary, which Cargo puts in BUILT under the target directory.
compile_released() {
  local dir=$1 built=$2 source
  [[ ! -x $dir/proconsul ]] || return 0
  git -C "$ROOT" cat-file -e "$RELEASED_COMMIT" 2>/dev/null ||
    die "the last release is the commit $RELEASED_COMMIT, which is missing. Run: git fetch --unshallow"
  need_rust
  say "Compiling the last release, which is done only once"
  mkdir -p "$dir"
  # Another checkout may be doing the same, so only the finished files go into the shared folder.
  source=$(mktemp -d "$dir.XXXXXX")
  git -C "$ROOT" archive "$RELEASED_COMMIT" | tar -x -C "$source"
  if cargo build --quiet --locked --bin proconsul --manifest-path "$source/Cargo.toml" --target-dir "$source/target" "${@:3}"; then
    cp -R "$source"/{charts,crds} "$dir" && mv "$source/target/$built/proconsul" "$dir"
  fi
  rm -r "$source"
  [[ -x $dir/proconsul ]] || die "the last release does not compile here."
}

build_released() { compile_released "$PROCONSUL_TEST_RELEASED_DIR" debug; }

# Prints where the binary is. It is built as that release's image built it, statically against musl.
released_static_binary() {
  need_musl >&2
  RUSTFLAGS='-C target-feature=+crt-static' \
    compile_released "$RELEASED_DIR/static" "$MUSL_TARGET/release" --release --target "$MUSL_TARGET" >&2
  echo "$RELEASED_DIR/static/proconsul"
}

load_released() {
  build_released
  load_packed "$PROCONSUL_TEST_RELEASED_IMAGE" "proconsul=$PROCONSUL_TEST_RELEASED_DIR/proconsul"
}
