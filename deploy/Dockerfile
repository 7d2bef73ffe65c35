# From the repository's root: docker build -f deploy/Dockerfile -t trailbeam .
FROM python:3.11-slim AS build
COPY requirements/dev.txt /src/dev.txt
COPY packages/trailbeam-server /src/trailbeam-server
RUN grep -v '^-e' /src/dev.txt > /src/pins.txt \
    && python -m venv /opt/trailbeam \
    && /opt/trailbeam/bin/pip install --no-cache-dir -c /src/pins.txt "/src/trailbeam-server[postgres,apprise]"

FROM python:3.11-slim
RUN install -d -o 10001 -g 10001 -m 700 /data
COPY --from=build /opt/trailbeam /opt/trailbeam
# `forget` needs a temporary file as large as the store, which belongs on the store's volume.
ENV PATH=/opt/trailbeam/bin:$PATH \
    TRAILBEAM_DB=/data/trailbeam.db \
    TRAILBEAM_HOST=0.0.0.0 \
    SQLITE_TMPDIR=/data
USER 10001:10001
VOLUME /data
EXPOSE 4318
ENTRYPOINT ["trailbeam"]
CMD ["serve"]
