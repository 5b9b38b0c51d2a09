# shellcheck shell=sh disable=SC2016
# A scripted stand-in for a coding agent. It calls no model, and changes only the demo's files.
# It reports through Claude Code's hooks and transcript format, so that the whole window has something to show.

while [ $# -gt 0 ]; do
    case $1 in
    --settings) hook_command=$(sed -E 's/.*"command":"(([^"\\]|\\.)*)".*/\1/; s/\\(.)/\1/g' "$2") ;;
    --session-id | --resume) session=$2 ;;
    --fork-session) original=$session session=fork-$$ ;;
    esac
    shift
done
folder=$CLAUDE_CONFIG_DIR/projects/demo
transcript=$folder/$session.jsonl
mkdir -p "$folder"
[ -z "${original:-}" ] || sed "s/$original/$session/" "$folder/$original.jsonl" >"$transcript"

say() { printf '%b\n' "$1"; }
json() { printf '"%s"' "$(printf '%s' "$1" | tr -d '\000-\011\013-\037' | sed 's/[\\"]/\\&/g; $!s/$/\\n/' | tr -d '\n')"; }
# Takes the event, and any more fields of its JSON object.
hook() {
    printf '{"session_id":"%s","transcript_path":%s,"hook_event_name":"%s"%s}' \
        "$session" "$(json "$transcript")" "$1" "${2:+,$2}" | sh -c "$hook_command"
}
# Takes the role, and the content as JSON.
record() {
    printf '{"type":"%s","sessionId":"%s","cwd":%s,"timestamp":"%s","message":{"role":"%s","content":%s}}\n' \
        "$1" "$session" "$(json "$PWD")" "$(date -u +%Y-%m-%dT%H:%M:%SZ)" "$1" "$2" >>"$transcript"
}
reply() {
    say "\n$1\n" | tr -d '*`'
    record assistant "[{\"type\":\"text\",\"text\":$(json "$(say "$1")")}]"
}
end_turn() {
    reply "$1"
    hook Stop "\"last_assistant_message\":$(json "$(say "$1")")"
}
finish() {
    bridgeview signal review --note "$1"
    end_turn "$1"
}

# Takes the tool, its input as JSON, and a line for the pane.
begin_call() {
    calls=$(wc -l <"$transcript" | tr -d ' ')
    input=$(printf '%s' "$2" | tr -d '\n')
    call="\"tool_name\":\"$1\",\"tool_input\":$input"
    say "\033[32m●\033[0m $3"
    record assistant "[{\"type\":\"tool_use\",\"id\":\"$calls\",\"name\":\"$1\",\"input\":$input}]"
    hook PreToolUse "$call"
    # The figures are made up.
    used=$((calls * 3100 + $$ % 60 * 1000))
    limits="\"five_hour\":{\"used_percentage\":62,\"resets_at\":$((($(date +%s) / 3600 + 3) * 3600))}"
    hook '' "\"rate_limits\":{$limits},\"cost\":{\"total_cost_usd\":${used}e-5},\"context_window\":{\"context_window_size\":200000,\"current_usage\":{\"input_tokens\":$used}}"
}
end_call() {
    record user "[{\"type\":\"tool_result\",\"tool_use_id\":\"$calls\",\"content\":$(json "$1")}]"
    hook PostToolUse "$call"
}
# Asks for permission to make the call that has begun. Takes what else the user may allow, as JSON.
ask() {
    say '\033[33m  Waiting for your answer in the decision queue…\033[0m'
    case $(hook PermissionRequest "$call,\"permission_suggestions\":[${1:-}]") in
    *'"behavior":"allow"'*) end_call 'The user has agreed.' ;;
    *)
        end_call 'The user has declined.'
        return 1
        ;;
    esac
}
read_file() {
    begin_call Read "{\"file_path\":\"$1\"}" "Read $1"
    sleep "${2:-0}"
    end_call "//! The contents of $1."
}
edit() {
    begin_call Edit "{\"file_path\":\"$1\",\"old_string\":\"\",\"new_string\":$(json "//! $2")}" "Edit $1"
    printf '//! %s\n' "$2" >>"$1"
    sleep "${3:-0}"
    end_call 'The file has been updated.'
}
run() {
    begin_call Bash "{\"command\":\"$1\"}" "$1"
    sleep "${2:-0}"
    end_call 'test result: ok'
}
ask_to_run() {
    begin_call Bash "{\"command\":\"$1\"}" "$1"
    ask "{\"type\":\"addRules\",\"behavior\":\"allow\",\"destination\":\"session\",\"rules\":[{\"toolName\":\"Bash\",\"ruleContent\":\"${1%% *} *\"}]}"
}

plan() {
    cat <<'END'
# Make refunds idempotent

A refund that times out is sent again, and the customer is paid **twice**. Each attempt will carry a key, so that the payment provider can tell a retry from a new refund.

## What changes

| File | Change | Risk |
|---|---|---|
| `src/refund/request.rs` | Derive a key from the order and the amount | Low |
| `src/refund/retry.rs` | Send the same key on every attempt | Medium |
| `migrations/0042_refund_keys.sql` | Add a unique index on `refunds.key` | High |
| `tests/refund.rs` | Time out once, then count the payments | Low |

## Steps

1. Reproduce the double refund in a test.
2. Store the key **before** the first attempt:
   - in the same transaction as the refund
   - with a unique index, so that two workers cannot both insert it
3. Send the key with each attempt.

```rust
pub async fn refund(order: &Order, amount: Cents) -> Result<Refund> {
    let key = RefundKey::of(order.id, amount);
    let pending = store.insert_or_get(&key).await?;
    retry(BACKOFF, || provider.refund(&pending, &key)).await
}
```

## Migration

The index is built concurrently, so the table stays writable.

```sql
CREATE UNIQUE INDEX CONCURRENTLY refunds_key ON refunds (key) WHERE key IS NOT NULL;
```

> Refunds made before the migration have no key, and are left as they are.

## Not in this change

- [ ] Paying back the 14 customers who were refunded twice
- [ ] Keys for [captures](https://example.com/docs/captures)
END
}

work() {
    file=src/$(printf '%s' "${title##* }" | tr -cd '[:lower:]').rs
    case $title in
    *idempotent*)
        read_file src/refund/retry.rs
        reply 'Each retry is a **new request**. Here is a plan.'
        begin_call ExitPlanMode "{\"plan\":$(json "$(plan)")}" 'Go ahead with this plan?'
        ask && edit src/refund.rs 'Sends one key with every attempt.' 3
        ;;
    *Redis*)
        read_file src/session.rs
        reply 'The store needs a Redis client.'
        ask_to_run 'cargo add redis --features tokio-comp' && edit src/session.rs 'Keeps sessions in Redis.' 2
        ;;
    *CSV*)
        read_file src/orders/model.rs
        begin_call AskUserQuestion '{"questions":[
            {"question":"Which date format should the export use?","options":[{"label":"ISO 8601"},{"label":"The local format"}]},
            {"question":"Which extra columns should it have?","multiSelect":true,
             "options":[{"label":"Tax"},{"label":"Discount"},{"label":"Country"}]}]}' 'Two questions about the format'
        ask && edit src/export.rs 'Writes orders as CSV.' 2
        ;;
    *rotation*)
        read_file src/screen.rs
        begin_call Edit '{"file_path":"src/screen.rs","old_string":"fn on_rotate() {\n    state = None;\n}",
            "new_string":"fn on_rotate() {\n    state = saved.take();\n}"}' 'Edit src/screen.rs'
        ask '{"type":"setMode","mode":"acceptEdits","destination":"session"}' && edit src/screen.rs 'Keeps its state.'
        ;;
    *rounding*)
        read_file src/tax.rs
        cat >src/tax.rs <<'END'
use crate::{Cents, Invoice};

/// The tax on an invoice, rounded once so that no cent is lost between lines.
pub fn tax(invoice: &Invoice, rate: f64) -> Cents {
    let net: Cents = invoice.lines.iter().map(|line| line.price).sum();
    (net as f64 * rate).round() as Cents
}
END
        mkdir -p tests
        cat >tests/rounding.rs <<'END'
use shop::{Invoice, tax};

#[test]
fn small_lines_add_up() {
    let invoice = Invoice::of("EUR", &[2, 2, 2]);
    assert_eq!(tax(&invoice, 0.19), 1);
}
END
        run 'cargo test rounding'
        finish 'Tax is now rounded **once per invoice**, not per line.'
        return
        ;;
    *links* | *theme*) edit "$file" "$title" ;;
    Explain*)
        hook '' "\"session_name\":$(json "$title"),\"context_window\":{}"
        read_file src/lib.rs
        end_turn 'It takes **three steps**:\n\n1. `validate` checks the input.\n2. `reserve` holds what was asked for.\n3. `confirm` makes it final.'
        return
        ;;
    *)
        reply 'I will start with a test that fails.'
        for step in model routes cache store config; do
            read_file "src/$step.rs" $(($$ % 3))
            edit "$file" "$title" $(($$ % 7 * 3))
            run "cargo test $step" 30
        done
        ;;
    esac
    finish 'That is as far as the script goes.'
}

answer_comments() {
    for thread in $(printf '%s\n' "$prompt" | sed -n 's/^Thread \([0-9]*\), on .*/\1/p'); do
        bridgeview reply "$thread" 'A real agent would answer here. This one has only added a line.' >/dev/null
    done
    edit "$(printf '%s\n' "$prompt" | sed -n 's/^Thread [0-9]*, on \([^:,]*\).*/\1/p' | head -n 1)" 'Has been reviewed.' 2
    finish 'I have answered your comments.'
}

# Sets `prompt`. A line that ends inside a paste is not its last.
read_prompt() {
    prompt=
    while IFS= read -r line; do
        prompt=$prompt$line
        case ${prompt##*"${escape}[201~"} in
        *"${escape}[200~"*) prompt="$prompt
" ;;
        *)
            prompt=$(printf '%s' "$prompt" | sed "s/${escape}\[20[01]~//g")
            return 0
            ;;
        esac
    done
    return 1
}

escape=$(printf '\033')
trap : INT
stty -echoctl
say '\033[?2004h\033[2mScripted demo agent: it calls no model.\033[0m\n'
hook SessionStart
while printf '\033[34m>\033[0m ' && read_prompt; do
    [ -n "$prompt" ] || continue
    title=$(printf '%s' "$prompt" | sed -n '1{s/^Task [^ ]*: //;p;}')
    printf '\033[H\033[2J\033[2m> %s\033[0m\n\n' "$title"
    hook UserPromptSubmit "\"prompt\":$(json "$prompt")"
    record user "$(json "$prompt")"
    # Esc interrupts a turn.
    stty intr "$escape"
    case $prompt in
    'Task '* | Explain*) (work) ;;
    *reply_to_comment*) (answer_comments) ;;
    *) (sleep 2 && end_turn 'A real agent would answer here. This one only follows its script.') ;;
    esac || say '\033[m\nInterrupted\n'
    stty intr '^C'
done
