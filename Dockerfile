# See docs/operations.md.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --bin toolcell

FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --home-dir /var/lib/toolcell --shell /usr/sbin/nologin toolcell \
 && install -d -o toolcell -g toolcell -m 0700 /var/lib/toolcell /var/cache/toolcell
COPY --from=build /source/target/release/toolcell /usr/local/bin/toolcell
ENV TOOLCELL_HOME=/var/lib/toolcell TOOLCELL_CACHE=/var/cache/toolcell TOOLCELL_LOG_FORMAT=json
USER 10001:10001
VOLUME ["/var/lib/toolcell", "/var/cache/toolcell"]
EXPOSE 8750
ENTRYPOINT ["toolcell"]
CMD ["serve", "--http", "--host", "0.0.0.0"]
