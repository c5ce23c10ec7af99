set -eu
version=2.1.358
folder=.tools/claude-code
if [ "$(cat $folder/version 2>/dev/null)" != $version ]; then
    mkdir -p $folder
    npm install --prefix $folder --no-audit --no-fund --no-package-lock --ignore-scripts @anthropic-ai/claude-code@$version
    echo $version >$folder/version
fi
