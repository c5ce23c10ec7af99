# Installs what the integration tests need into .tools, and says what it cannot install.
# Each install-*.sh beside this file installs one program.
set -eu
missing=""
for pair in curl:curl git:git ip:iproute2 unshare:util-linux tmux:tmux mosquitto:mosquitto chromium:chromium npm:npm \
    nginx:nginx openssl:openssl systemd-analyze:systemd pg_createcluster:postgresql faketime:faketime \
    bwrap:bubblewrap; do
    PATH="$PATH:/usr/sbin:/sbin" command -v "${pair%:*}" >/dev/null || missing="$missing ${pair#*:}"
done
if [ -n "$missing" ]; then
    if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
        echo "The integration tests need these packages (their Debian names):$missing" >&2
        exit 1
    fi
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
fi
for script in "${0%/*}"/install-*.sh; do
    sh "$script"
done
