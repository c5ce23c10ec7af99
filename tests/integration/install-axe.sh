set -eu
version=4.14.1
folder=.tools/axe
if [ "$(cat $folder/version 2>/dev/null)" != $version ]; then
    mkdir -p $folder
    npm install --prefix $folder --no-audit --no-fund --no-package-lock --ignore-scripts axe-core@$version
    echo $version >$folder/version
fi
