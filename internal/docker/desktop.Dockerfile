# The image of a desktop that names none. berth adds itself and the user, and starts the display.
ARG BASE
FROM ${BASE}
RUN apt-get update -qq \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y -q --no-install-recommends \
      xvfb openbox dbus-daemon at-spi2-core \
      lxterminal mousepad chromium \
      fonts-dejavu-core fonts-noto-color-emoji fonts-wqy-microhei \
      ca-certificates curl git procps python3 \
 && apt-get clean \
 && rm -rf /var/lib/apt/lists/*
# A layer keeps only whole seconds of a directory's time, which would leave the cache of fonts stale.
RUN find /usr/share/fonts /usr/local/share/fonts -type d -exec touch -d 2020-01-01 {} + && fc-cache -f
# The container is the browser's sandbox: it could make none of its own in there.
RUN echo 'export CHROMIUM_FLAGS="$CHROMIUM_FLAGS --no-sandbox --test-type --no-first-run --disable-gpu --force-renderer-accessibility"' \
      >/etc/chromium.d/berth
ENV LANG=C.UTF-8
