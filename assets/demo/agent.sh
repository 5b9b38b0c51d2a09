# A scripted stand-in for a coding agent. It calls no model, and changes only the demo's files.

say() { printf '%b\n' "$1"; }
step() {
    bridgeview signal working --note "$1"
    say "\033[32m●\033[0m $1"
    sleep "${2:-1}"
}
ask() {
    say "\n\033[33m$1\033[0m\n\033[2m  Waiting for your answer in the decision queue…\033[0m"
    shift
    answer=$(bridgeview ask "$@" 2>&1)
    status=$?
    printf '  \033[34m› %s\033[0m\n\n' "${answer#bridgeview: }"
    return $status
}
run() {
    ask "Run this command?\n\033[0m  $1" --kind permission "$1" && step "Running $1" 2
}
note() {
    printf '//! %s\n' "$2" >>"src/$1.rs"
}
finish() {
    say "\n$1\n"
    bridgeview signal review --note "$1"
}

# Works for several minutes, so that the demo has agents that are busy.
keep_working() {
    for file in lib model routes cache tests; do
        step "Reading src/$file.rs" 15
        step "Editing src/$file.rs" 20
        note "$file" "$1"
        step 'Running cargo test' 25
    done
    finish 'That is as far as the script goes.'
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
    case $1 in
    *idempotent*)
        step 'Reading src/refund/retry.rs' 0
        ask 'Go ahead with this plan?' --kind plan "$(plan)" && step 'Editing src/refund.rs' 3 &&
            note refund 'Sends one key with every attempt.'
        finish 'That is as far as the script goes.'
        ;;
    *rotation*)
        step 'Reading the crash report' 0
        run 'adb shell settings put system user_rotation 1' && note screen 'Keeps its state on rotation.'
        finish 'That is as far as the script goes.'
        ;;
    *links* | *theme*)
        step 'Editing src/lib.rs' 0
        note lib "$1"
        finish 'Done. I changed `src/lib.rs`, and **the check passes**.'
        ;;
    *Explain* | *permission*)
        step 'Reading the code' 0
        reply='It takes **three steps**:\n\n1. `validate` checks the input.\n2. `reserve` holds what was asked for.\n3. `confirm` makes it final.'
        say "\n$reply\n"
        bridgeview signal idle --note "$(say "$reply")"
        ;;
    *Cache* | *Upgrade* | *Sync* | *Shrink* | *Speed* | *Rewrite* | *Describe* | *Index*) keep_working "$1" ;;
    *webhooks*)
        step 'Editing src/webhooks.rs'
        note webhooks 'Retries failed deliveries.'
        say '  \033[31m- deliver(&event).await?;\033[0m\n  \033[32m+ retry(BACKOFF, || deliver(&event)).await?;\033[0m\n'
        step 'Running cargo test webhooks'
        for test in retries_on_503 gives_up_after_five keeps_order signs_payloads logs_failures; do
            sleep 12
            say "  test $test ... \033[32mok\033[0m"
        done
        finish 'Failed webhooks are now retried five times, with backoff.'
        ;;
    *Redis*)
        step 'Reading src/session.rs' 0
        say '\nThe store needs a Redis client.'
        if run 'cargo add redis --features tokio-comp'; then
            note session 'Keeps sessions in Redis.'
            finish 'Sessions now live in Redis.'
        else
            finish 'I stopped, because the store needs that crate.'
        fi
        ;;
    *CSV*)
        step 'Reading src/orders/model.rs' 0
        question='Which date format should the export use?'
        ask "$question" "$question" --option 'ISO 8601' --option 'The shop’s locale'
        question='Which extra columns should it have?'
        ask "$question" "$question" --multiple --option Tax --option Discount --option Country
        step 'Editing src/export.rs' 2
        note export 'Writes orders as CSV.'
        finish 'Orders can now be exported as CSV.'
        ;;
    *rounding*)
        step 'Editing src/tax.rs' 0
        cat >src/tax.rs <<'END'
use crate::{Cents, Invoice};

/// The tax on an invoice, rounded once so that no cent is lost between lines.
pub fn tax(invoice: &Invoice, rate: f64) -> Cents {
    let net: Cents = invoice.lines.iter().map(|line| line.price).sum();
    (net as f64 * rate).round() as Cents
}
END
        step 'Writing tests/rounding.rs' 0
        mkdir -p tests
        cat >tests/rounding.rs <<'END'
use shop::{Invoice, tax};

#[test]
fn small_lines_add_up() {
    let invoice = Invoice::of("EUR", &[2, 2, 2]);
    assert_eq!(tax(&invoice, 0.19), 1);
}
END
        finish 'Tax is now rounded once per invoice, not per line.'
        ;;
    *)
        step 'Reading the code' 2
        ask 'Go ahead with this plan?' --kind plan \
            "$(printf '1. Reproduce it in a test\n2. Make the smallest change\n3. Run the tests')" &&
            step 'Editing src/lib.rs' 2 && note lib "$1" && run 'cargo test --workspace'
        finish 'That is as far as the script goes.'
        ;;
    esac
}

trap 'say "\nInterrupted\n"; bridgeview signal idle' INT
say '\033[2mScripted demo agent: it calls no model.\033[0m\n'
bridgeview signal idle
while printf '\033[34m>\033[0m ' && IFS= read -r prompt; do
    echo
    case $prompt in
    '') ;;
    'Task '*) work "$prompt" ;;
    *)
        step 'Thinking it over' 2
        reply='A real agent would answer here. This one only follows its script.'
        say "\n$reply\n"
        bridgeview signal idle --note "$reply"
        ;;
    esac
done
