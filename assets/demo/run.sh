# Usage: sh run.sh SCRATCH BINARY, where SCRATCH holds agent.sh.
# Ends when the window closes or stdin does, so it cleans up however its parent ends.
set -eu
scratch=$1
binary=$2
bridgeview() { "$binary" "$@"; }
export BRIDGEVIEW_HOME="$scratch/home"

clean_up() {
    cd /
    bridgeview shutdown --agents >/dev/null || true
    rm -rf "$scratch"
}
trap clean_up EXIT

mkdir "$BRIDGEVIEW_HOME" "$scratch/demo"
cd "$scratch/demo"
git init -q -b main 2>/dev/null || true
cat >"$BRIDGEVIEW_HOME/config.toml" <<'END'
[agent]
kind = "exec"
arguments = ["sh", "../agent.sh"]
label = "Scripted"
END

task() { bridgeview task add "$@" >/dev/null; }
agent() { bridgeview spawn exec "$@" -- sh ../agent.sh >/dev/null; }
task 'Retry failed webhooks' --priority 1
task 'Move sessions to Redis' --priority 1
task 'Export orders as CSV'
task 'Fix tax rounding'
task 'Refund charged twice' --priority 0 --type bug
task 'Rate-limit the login form' --priority 1
task 'Paginate the orders API'
task 'Drop the legacy cart'
task 'Document the public API' --priority 3
task 'Webhook dashboard' --priority 1 --after demo-1
task 'Release 2.4' --after demo-2 demo-3 demo-4 demo-10
for number in 1 2 3 4; do agent --task "demo-$number"; done
agent

exec 3<&0
"$binary" &
window=$!
{ read -r _ <&3 || kill "$window"; } &
watcher=$!
status=0
wait "$window" 2>/dev/null || status=$?
kill "$watcher" 2>/dev/null || true
exit "$status"
