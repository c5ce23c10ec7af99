# Unpacked rather than installed, as Debian's package would start a server on every address.
set -eu
folder=.tools/prometheus
if ! [ -x $folder/usr/bin/promtool ]; then
    mkdir -p $folder
    cd $folder
    [ "$(id -u)" != 0 ] || apt-get update -qq
    # Newer releases of Debian have promtool in a package of its own.
    apt-get download -qq prometheus $(apt-cache search --names-only '^promtool$' | cut -d' ' -f1)
    for package in *.deb; do
        dpkg-deb --extract "$package" .
        rm "$package"
    done
fi
