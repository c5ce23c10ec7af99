set -eu
version=0.177.3
folder=.tools/codex
if [ "$(cat $folder/version 2>/dev/null)" != $version ]; then
    mkdir -p $folder
    npm install --prefix $folder --no-audit --no-fund --no-package-lock --ignore-scripts @openai/codex@$version
    echo $version >$folder/version
fi
