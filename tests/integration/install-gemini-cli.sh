set -eu
version=0.72.0
# Gemini CLI needs a newer Node than many systems have, so it gets one of its own.
node=24.16.0
folder=.tools/gemini-cli
if [ "$(cat $folder/version 2>/dev/null)" != "$version $node" ]; then
    mkdir -p $folder/node $folder/app
    npm install --prefix $folder/node --no-audit --no-fund --no-package-lock node@$node
    PATH="$PWD/$folder/node/node_modules/.bin:$PATH" \
        npm install --prefix $folder/app --no-audit --no-fund --no-package-lock --ignore-scripts @google/gemini-cli@$version
    echo "$version $node" >$folder/version
fi
