# A scripted stand-in for a coding agent. It calls no model and changes no file.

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
finish() {
    say "\n$1\n"
    bridgeview signal review --note "$1"
}

work() {
    case $1 in
    *webhooks*)
        step 'Editing src/webhooks/send.rs'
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
        step 'Editing src/orders/export.rs' 2
        finish 'Orders can now be exported as CSV.'
        ;;
    *rounding*)
        step 'Editing src/tax.rs' 0
        say '\n  src/tax.rs         \033[32m+21\033[0m \033[31m-12\033[0m\n  src/invoice.rs     \033[32m+4\033[0m\n  tests/rounding.rs  \033[32m+23\033[0m'
        finish 'Tax is now rounded once per invoice, not per line.'
        ;;
    *)
        step 'Reading the code' 2
        ask 'Go ahead with this plan?' --kind plan \
            "$(printf '1. Reproduce it in a test\n2. Make the smallest change\n3. Run the tests')" &&
            step 'Editing src/lib.rs' 2 && run 'cargo test --workspace'
        finish 'That is as far as the script goes.'
        ;;
    esac
}

trap 'say "\nInterrupted\n"; bridgeview signal idle' INT
say '\033[2mScripted demo agent: no model, no changes.\033[0m\n'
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
