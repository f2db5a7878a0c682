# Runs gailkit on a system without Linux's sandbox, such as a Mac. See docs/term.md.
FROM debian:bookworm-slim

RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libseccomp2 python3 python3-venv \
    && rm -r /var/lib/apt/lists/*

# Without Landlock, students' code runs as the user nobody. The libraries are in /opt, which that
# user can read. The kit and the course are in /root, which it cannot.
COPY . /root/gailkit
RUN chmod 700 /root \
    && python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --constraint /root/gailkit/requirements.txt --editable /root/gailkit

ENV GAILKIT_CONTAINER=1
WORKDIR /root/course
ENTRYPOINT ["/opt/venv/bin/gailkit"]
