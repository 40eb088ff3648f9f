# Live update needs a shell, tar and a writable binary, which the real image lacks.
FROM docker.io/library/alpine:3.22
COPY --chown=65532:65532 hack/tilt/rerun.sh bin/tilt/warren /app/
USER 65532:65532
ENTRYPOINT ["/bin/sh", "/app/rerun.sh"]
