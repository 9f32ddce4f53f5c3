FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
# The context has no .git, from which Go would take a version.
ARG VERSION=
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-X main.stampedVersion=$VERSION" -o /sluice ./cmd/sluice

FROM hashicorp/terraform:1.15.5 AS terraform
FROM ghcr.io/opentofu/opentofu:1.11.5-minimal AS tofu
FROM openpolicyagent/conftest:v0.68.0 AS conftest

FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates git openssh-client tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --create-home sluice \
 && install --directory --owner sluice --mode 0700 /var/lib/sluice
COPY --from=terraform /bin/terraform /usr/local/bin/
COPY --from=tofu /usr/local/bin/tofu /usr/local/bin/
COPY --from=conftest /conftest /usr/local/bin/
COPY --from=build /sluice /usr/local/bin/

# A number, so that Kubernetes can check runAsNonRoot.
USER 10001
WORKDIR /home/sluice
ENV SLUICE_DATA_DIR=/var/lib/sluice
VOLUME /var/lib/sluice
EXPOSE 4141
# tini reaps the providers and provisioners that outlive their parent.
ENTRYPOINT ["tini", "--", "sluice"]
CMD ["serve"]
