//! Parses a CLI's arguments, so that some of them can be repeated in another launch.

/// A prompt may start with a dash too, as a list does.
fn is_option(argument: &str) -> bool {
    argument.starts_with('-')
        && !argument.split('=').next().is_some_and(|name| name.contains(char::is_whitespace))
}

/// Removes every use of an option, and returns the last with its value.
pub fn take_option(arguments: &mut Vec<String>, names: &[&str], has_value: bool) -> Option<Option<String>> {
    let mut found = None;
    let mut rest = std::mem::take(arguments).into_iter().peekable();
    while let Some(argument) = rest.next() {
        match argument.split_once('=') {
            Some((name, value)) if names.contains(&name) => found = Some(Some(value.into())),
            _ if names.contains(&argument.as_str()) => {
                found = Some(rest.next_if(|next| has_value && !is_option(next)))
            }
            _ => arguments.push(argument),
        }
    }
    found
}

/// Removes every use of an option that takes a value, and returns the values in order.
pub fn take_values(arguments: &mut Vec<String>, names: &[&str]) -> Vec<String> {
    let mut values = Vec::new();
    let mut rest = std::mem::take(arguments).into_iter();
    while let Some(argument) = rest.next() {
        match argument.split_once('=') {
            Some((name, value)) if names.contains(&name) => values.push(value.into()),
            // An option with no value is kept, so that the CLI reports the error.
            _ if names.contains(&argument.as_str()) && rest.len() > 0 => values.extend(rest.next()),
            _ => arguments.push(argument),
        }
    }
    values
}

/// Drops prompts and subcommands. An option takes one value, unless it is among the `switches`,
/// which take none, or the `lists`, which take any number.
pub fn without_positionals(mut arguments: Vec<String>, switches: &[&str], lists: &[&str]) -> Vec<String> {
    let mut values_left = 0;
    arguments.truncate(arguments.iter().position(|argument| argument == "--").unwrap_or(usize::MAX));
    arguments.retain(|argument| {
        let is_option = is_option(argument);
        let is_positional = !is_option && values_left == 0;
        values_left = match argument.as_str() {
            _ if !is_option => usize::saturating_sub(values_left, 1),
            option if lists.contains(&option) => usize::MAX,
            option => usize::from(!option.contains('=') && !switches.contains(&option)),
        };
        !is_positional
    });
    arguments
}

/// Whether the arguments open an interactive session. A first argument of one word is treated as a
/// subcommand, unless it is one of `interactive` or a folder.
pub fn open_a_session(arguments: &[String], interactive: &[&str], one_shot_options: &[&str]) -> bool {
    let is_subcommand = |word: &String| {
        !(word.starts_with('-') || word.contains([' ', '/', '.']) || interactive.contains(&word.as_str()))
    };
    let exits_immediately = |word: &str| {
        ["-h", "--help", "-v", "-V", "--version"].contains(&word) || one_shot_options.contains(&word)
    };
    !arguments.first().is_some_and(is_subcommand) && !arguments.iter().any(|word| exits_immediately(word))
}
