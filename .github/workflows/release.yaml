# Publishes a tag's image, chart and binaries under the repository that runs it.
name: Release

on:
  push:
    tags: ["v*"]

# Only the last job may write, and it compiles nothing.
permissions:
  contents: read

defaults:
  run:
    # Named, so that a pipe fails when any of its commands does.
    shell: bash

jobs:
  version:
    name: Check the tag
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    outputs:
      version: ${{ steps.check.outputs.version }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - id: check
        run: |
          version=$(hack/package version "$GITHUB_REF_NAME")
          echo "version=$version" >>"$GITHUB_OUTPUT"

  ci:
    name: CI
    needs: version
    uses: ./.github/workflows/ci.yaml

  linux:
    name: Build for linux/${{ matrix.arch }}
    needs: version
    strategy:
      matrix:
        # Each on its own kind of processor, so that it can also be run.
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: make image IMAGE="proconsul:$ARCH"
      # The image has no libraries, so only a static binary runs there.
      - name: Run it
        run: docker run --rm --read-only "proconsul:$ARCH" crds | diff - crds/proconsul.yaml
      - name: Pack the image, and the same binary
        run: |
          mkdir -p out/images
          docker save --output "out/images/$ARCH.tar" "proconsul:$ARCH"
          docker cp "$(docker create "proconsul:$ARCH"):/usr/local/bin/proconsul" "$RUNNER_TEMP/proconsul"
          hack/package binary out/files "linux-$ARCH" "$RUNNER_TEMP/proconsul"
      - uses: actions/upload-artifact@v4
        with:
          name: release-linux-${{ matrix.arch }}
          path: out
          if-no-files-found: error

  macos:
    name: Build for darwin/${{ matrix.arch }}
    needs: version
    strategy:
      matrix:
        include:
          - {arch: amd64, target: x86_64-apple-darwin}
          - {arch: arm64, target: aarch64-apple-darwin}
    runs-on: macos-latest
    timeout-minutes: 45
    env:
      ARCH: ${{ matrix.arch }}
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build and pack
        run: |
          rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$rust" --profile minimal --target "$TARGET"
          cargo "+$rust" build --locked --release --bin proconsul --target "$TARGET"
          hack/package binary out/files "darwin-$ARCH" "target/$TARGET/release/proconsul"
      - uses: actions/upload-artifact@v4
        with:
          name: release-darwin-${{ matrix.arch }}
          path: out
          if-no-files-found: error

  publish:
    name: Publish
    needs: [version, ci, linux, macos]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    env:
      VERSION: ${{ needs.version.outputs.version }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          pattern: release-*
          merge-multiple: true
          path: out
      # The name of an image must be in lower case.
      - name: Name the image after this repository
        run: echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
      - name: Pack the chart
        run: |
          hack/package chart out/files "$IMAGE"
          (cd out/files && sha256sum -- proconsul-* >SHA256SUMS)
      - name: Push the image and the chart
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          for arch in amd64 arm64; do
            docker load --input "out/images/$arch.tar"
            docker tag "proconsul:$arch" "$IMAGE:$VERSION-$arch"
            docker push "$IMAGE:$VERSION-$arch"
          done
          docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION"-{amd64,arm64}
          helm push "out/files/proconsul-$VERSION.tgz" "oci://$IMAGE/charts"
      - name: Make the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          prerelease=false
          if [[ $VERSION == *-* ]]; then prerelease=true; fi
          cat >notes.md <<END
          The image is $IMAGE:$VERSION. To install it:

              helm install proconsul oci://$IMAGE/charts/proconsul --version $VERSION -n proconsul --create-namespace

          Before an upgrade, apply proconsul-$VERSION-crds.yaml.
          END
          gh release create "$GITHUB_REF_NAME" out/files/* --verify-tag --generate-notes \
            --notes-file notes.md --prerelease="$prerelease"
