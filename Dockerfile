# Any image with cargo, a C compiler and a CA bundle will do.
ARG BUILDER_IMAGE=rust:1.95-alpine

FROM ${BUILDER_IMAGE} AS build
# ring and mimalloc compile C, and some of the Alpine images have no headers for it.
RUN if command -v apk >/dev/null; then apk add --no-cache musl-dev; fi
WORKDIR /src
COPY . .
# Naming the target keeps crt-static away from procedural macros, which cannot be static.
RUN target=$(rustc -vV | sed -n 's/^host: //p') \
    && RUSTFLAGS='-C target-feature=+crt-static' cargo build --locked --release --bin proconsul --target "$target" \
    && mkdir -p /out/usr/local/bin /out/etc/ssl/certs \
    && cp "target/$target/release/proconsul" /out/usr/local/bin/ \
    && cp /etc/ssl/certs/ca-certificates.crt /out/etc/ssl/certs/

FROM scratch
COPY --from=build /out/ /
ENV PATH=/usr/local/bin
# The allocator returns free memory at once. Otherwise it keeps a burst's for seconds, which raises the peak by up to a third.
ENV MIMALLOC_PURGE_DELAY=0
# A number, so that the kubelet can check runAsNonRoot.
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["proconsul"]
CMD ["run"]
