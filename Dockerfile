# One image for each component, with the same contents as hack/images.sh gives it:
#   docker build --target recommender --tag REGISTRY/plimsoll-recommender:0.1.0 .

FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release
RUN for component in recommender updater admission; do \
      hack/lib/image-root.sh "target/release/plimsoll-$component" "/images/$component" || exit; \
    done

FROM scratch AS base
ENV PATH=/bin
USER 65532:65532

FROM base AS recommender
COPY --from=build /images/recommender/ /
ENTRYPOINT ["/bin/plimsoll-recommender"]

FROM base AS updater
COPY --from=build /images/updater/ /
ENTRYPOINT ["/bin/plimsoll-updater"]

FROM base AS admission
COPY --from=build /images/admission/ /
ENTRYPOINT ["/bin/plimsoll-admission"]
