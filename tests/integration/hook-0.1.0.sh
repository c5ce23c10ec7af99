# Passes one Claude Code hook to watchd, and prints watchd's answer if there is one.
# Whatever goes wrong, it prints nothing and exits 0, within a second. `watchd connect claude-code` writes this file.
exec 2>/dev/null
read -r host </proc/sys/kernel/hostname || host=$(uname -n)

post() {
    curl -q --config "${0%/*}/curlrc" --silent --fail --max-time 0.9 --data-binary @- \
        -H Expect: -H 'Content-Type: application/json' -H "X-Watchd-Host: $host" -H "X-Watchd-Pid: $CLAUDE_PID" \
        -H "X-Watchd-Entrypoint: $CLAUDE_CODE_ENTRYPOINT" -H "X-Watchd-Task: $WATCHD_TASK" \
        -H "X-Watchd-Retry-Of: $WATCHD_RETRY_OF" -H "X-Watchd-Wrapping: $WATCHD_CLAUDE_RUN"
}

# While watchd checks a stopping agent's outcome, it answers with a request to send back. Asking again and again,
# instead of waiting once, is what keeps a hung watchd from holding the agent.
answer=$(post) || exit 0
while :; do
    case $answer in
    '{"watchd_hold":'*) answer=$(printf %s "$answer" | post) || exit 0 ;;
    '{"hookSpecificOutput":'* | '{"continue":'*) printf '%s\n' "$answer"; exit 0 ;;
    *) exit 0 ;;
    esac
done
