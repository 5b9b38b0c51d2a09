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

work() {
    case $1 in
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
