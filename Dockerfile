# `make image` builds the same layout with no container engine.
#   docker buildx build --platform linux/amd64,linux/arm64 --build-arg VERSION=v0.1.0 .
# The Go release is the Makefile's IMAGE_GO, and the tag is its TAGS.
FROM --platform=$BUILDPLATFORM docker.io/library/golang:1.27.3 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION
RUN --mount=type=cache,target=/cache \
    GOCACHE=/cache CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH go build -trimpath -tags=grpcnotrace -o /out/warren \
    -ldflags "-s -w -X github.com/warren-operator/warren/pkg/internal/version.release=$VERSION" ./cmd/warren

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/warren /usr/local/bin/
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/warren"]
