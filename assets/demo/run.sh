# Usage: sh run.sh SCRATCH BINARY, where SCRATCH holds agent.sh.
# Ends when the window closes or stdin does, so it cleans up however its parent ends.
set -eu
scratch=$1
binary=$2
bridgeview() { "$binary" "$@"; }
export BRIDGEVIEW_HOME="$scratch/home"
# The user's own sessions must not show in the demo.
[ ! -e "${HOME:-}/.Xauthority" ] || export XAUTHORITY="${XAUTHORITY:-$HOME/.Xauthority}"
export HOME="$scratch"
unset CLAUDE_CONFIG_DIR CODEX_HOME HERMES_HOME XDG_DATA_HOME OPENCODE_DB

clean_up() {
    cd /
    bridgeview shutdown --agents >/dev/null || true
    rm -rf "$scratch"
}
trap clean_up EXIT

mkdir "$BRIDGEVIEW_HOME"
for project in shop mobile handbook; do mkdir -p "$scratch/$project/src"; done
cd "$scratch/shop"
cat >src/tax.rs <<'END'
use crate::{Cents, Invoice};

/// The tax on an invoice.
pub fn tax(invoice: &Invoice, rate: f64) -> Cents {
    let mut total = 0;
    for line in &invoice.lines {
        total += (line.price as f64 * rate).round() as Cents;
    }
    total
}
END
for project in shop mobile handbook; do
    cd "$scratch/$project"
    echo "<h1>The $project</h1>" >index.html
    echo "//! The $project." >src/lib.rs
    # Without git there are no worktrees or diffs, and the rest works.
    if git init -q -b main 2>/dev/null; then
        git config user.name Demo
        git config user.email demo@example.com
        git config commit.gpgSign false
        git config core.hooksPath /dev/null
        git add . && git commit -qm "Start the $project"
    fi
done
cat >"$BRIDGEVIEW_HOME/config.toml" <<END
[agent]
kind = "claude"
command = ["sh", "-c", 'exec sh "\$BRIDGEVIEW_HOME/../agent.sh" "\$@"', "sh"]
env = { CLAUDE_CONFIG_DIR = """$scratch/claude""" }
label = "Scripted"

[workflow]
check = "! grep -rn TODO src && echo 'No TODO is left in src.'"
run = 'python3 -m http.server --bind 127.0.0.1 "\$BRIDGEVIEW_PORT"'
END

task() { bridgeview task add "$@" >/dev/null; }
agent() { bridgeview spawn Scripted "$@" >/dev/null; }
# Adds a task and starts an agent on it.
work() { agent --task "$(bridgeview task add "$@" | grep -o '[a-z]*-[0-9][0-9]*' | head -n 1)"; }

cd "$scratch/shop"
task 'Retry failed webhooks' --priority 1
task 'Move sessions to Redis' --priority 1
task 'Export orders as CSV'
task 'Fix tax rounding'
task 'Stock goes negative' --priority 0 --type bug --label orders --files 'src/stock/**' \
    --description 'Two orders that **race** both pass the check in `reserve`.'
task 'Rate-limit the login form' --priority 1
task 'Paginate the orders API'
task 'Drop the legacy cart'
task 'Document the public API' --priority 3
task 'Webhook dashboard' --priority 1 --after shop-1
task 'Release 2.4' --after shop-2 shop-3 shop-4 shop-10
for number in 1 2 3 4; do agent --task "shop-$number"; done
agent
work 'Make refunds idempotent' --priority 0
work 'Cache the product search'
work 'Upgrade the payment client' --priority 1
agent --worktree --prompt 'Explain the checkout flow'

cd "$scratch/mobile"
work 'Sync the cart offline' --priority 1
work 'Fix the crash on rotation' --priority 0
work 'Shrink the app bundle'
work 'Add a dark theme'
agent --worktree --prompt 'Explain how sign-in works'
work 'Speed up the cold launch' --priority 1
task 'Sign in with a passkey' --priority 1
task 'Translate the onboarding'

cd "$scratch/handbook"
work 'Rewrite the quick start'
work 'Fix broken links' --priority 3
work 'Describe the webhook events'
work 'Index the pages'
task 'Add a page on refunds'
agent

cd "$scratch/shop"

exec 3<&0
"$binary" &
window=$!
{ read -r _ <&3 || kill "$window"; } &
watcher=$!
status=0
wait "$window" 2>/dev/null || status=$?
kill "$watcher" 2>/dev/null || true
exit "$status"
