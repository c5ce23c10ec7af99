# Passes one hook of an agent to watchd, and prints watchd's answer if there is one.
# Whatever goes wrong, it prints nothing and exits 0, within @LIMIT@ s. watchd writes this file.
exec 2>/dev/null
@GUARD@read -r host </proc/sys/kernel/hostname || host=$(uname -n)
time=$(date +%s.%N)

# The agent is the parent of the shell that runs this script.
if read -r stat <"/proc/$PPID/stat"; then
    set -- ${stat##*") "}
    agent=$2
else
    agent=$(ps -o ppid= -p "$PPID")
fi

post() {
    curl -q --config "${0%/*}/curlrc" --silent --fail --max-time @LIMIT@ --data-binary @- \
        -H Expect: -H 'Content-Type: application/json' -H "X-Watchd-Host: $host" -H "X-Watchd-Time: $time" \
        -H "X-Watchd-Agent: $agent" @HEADERS@
}

# While watchd checks a stopping agent's outcome, it answers with a request to send back. Asking again and again,
# instead of waiting once, is what keeps a hung watchd from holding the agent.
answer=$(post) || exit 0
while :; do
    case $answer in
    '{"watchd_hold":'*) answer=$(printf %s "$answer" | post) || exit 0 ;;
    @ANSWERS@) printf '%s\n' "$answer"; exit 0 ;;
    *) exit 0 ;;
    esac
done
