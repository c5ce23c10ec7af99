set -eu
version=20.0.24
folder=.tools/ccusage
if [ "$(cat $folder/version 2>/dev/null)" != $version ]; then
    mkdir -p $folder
    npm install --prefix $folder --no-audit --no-fund --no-package-lock --ignore-scripts ccusage@$version
    echo $version >$folder/version
fi
