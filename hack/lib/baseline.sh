# shellcheck shell=bash
# The last release's binary, which some benchmarks are measured against. Source fixtures.sh first.

# Prints where the binary is, and builds it if this machine has yet to. It is built as that release's
# image built it: from its own manifest and lock file, and statically against musl.
released_static_binary() {
  local target=$MUSL_TARGET binary=$CACHE/released/$RELEASED_COMMIT/proconsul
  if [[ ! -x $binary ]]; then
    git -C "$ROOT" cat-file -e "$RELEASED_COMMIT" 2>/dev/null ||
      die "the baseline needs the commit $RELEASED_COMMIT. Run git fetch --unshallow, or set RELEASED_BINARY."
    need_musl >&2
    say "Compiling the last release, which is done only once"
    local source=${binary%/*}/source
    mkdir -p "$source"
    git -C "$ROOT" archive "$RELEASED_COMMIT" | tar -x -C "$source"
    RUSTFLAGS='-C target-feature=+crt-static' cargo build --locked --release --bin proconsul --target "$target" \
      --manifest-path "$source/Cargo.toml" --target-dir "$source/target" >&2 ||
      die "the last release does not compile here. Set RELEASED_BINARY to a build of it."
    mv "$source/target/$target/release/proconsul" "$binary"
    rm -rf "$source"
  fi
  echo "$binary"
}
