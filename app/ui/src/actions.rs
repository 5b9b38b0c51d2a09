//! The one list of actions, which feeds the palette, menus, help and key bindings.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Left,
    Right,
    Up,
    Down,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Palette,
    Help,
    Dismiss,
    Settings,
    Grid,
    Board,
    Tasks,
    Review,
    History,
    Usage,
    Hosts,
    Tmux,
    Memory,
    NewWithContext,
    Handoff,
    Continue,
    Period,
    Auto,
    /// This action is offered only in a task's menu.
    AutoOnEpic,
    Import,
    ImportIssues,
    Trust,
    Worktrees,
    PickProject,
    NextDecision,
    NewAgent,
    NewTask,
    Demo,
    Attach,
    AttachNumber(u8),
    AttachPrevious,
    AttachNext,
    AttachLast,
    Detach,
    Move(Direction),
    NextRegion,
    Zoom,
    MoveEarlier,
    MoveLater,
    Assign,
    FollowUp,
    Menu,
    Interrupt,
    Stop,
    Resume,
    Edit,
    Diff,
    Pause,
    Shell,
    Editor,
    Comment,
    SendComments,
    SendFailure,
    Include,
    Approve,
    CancelMerge,
    PullRequest,
    Archive,
    ResumeAll,
    Snooze,
    AnswerAlike,
    StartOver,
    DecisionLog,
    Copy,
    Paste,
    Find,
    ScrollPageUp,
    ScrollPageDown,
    ScrollTop,
    ScrollBottom,
    LargerText,
    SmallerText,
    ResetText,
    ZoomIn,
    ZoomOut,
    ResetZoom,
    SettingsFile,
    OpenFolder,
    RemoveProject,
    AddNote,
    NewRun,
    Undo,
    ToggleSidebar,
    ToggleQueue,
    ToggleList,
    NextFilter,
    SelectAll,
    PreviousTab,
    NextTab,
    Conversation,
    Run,
    Pin,
    Fork,
    DeleteTask,
    NextChange,
    PreviousChange,
    MarkViewed,
    Unfold,
    NextScope,
    SplitDiff,
    SelectUp,
    SelectDown,
    ResolveThread,
    Discard,
    EditMessage,
    RestoreTurn,
}

pub struct Entry {
    pub action: Action,
    /// The action's name under `[keys]` in the configuration.
    pub name: &'static str,
    pub label: &'static str,
    /// The shortcut that works everywhere. `App` is Ctrl+Shift, or Cmd on macOS.
    pub chord: &'static str,
    /// Keys that work while no pane is attached, and after the prefix.
    pub plain: &'static str,
}

const fn entry(
    action: Action,
    name: &'static str,
    label: &'static str,
    chord: &'static str,
    plain: &'static str,
) -> Entry {
    Entry { action, name, label, chord, plain }
}

/// The single keys of this group work only while a diff has the keyboard, and there they come first.
pub const IN_DIFF: &str = "In a diff";

#[rustfmt::skip]
pub const GROUPS: [(&str, &[Entry]); 8] = [
    ("Everywhere", &[
        entry(Action::Palette, "palette", "Search or run a command", "App+P", "Colon"),
        entry(Action::NextDecision, "next_decision", "Next decision or unread reply", "App+J", ""),
        entry(Action::Grid, "grid", "Show the grid", "App+G", "G"),
        entry(Action::Board, "board", "Show the board", "App+B", "B"),
        entry(Action::Tasks, "tasks", "Show the tasks", "App+K", "Shift+T"),
        entry(Action::Review, "review", "Next review", "App+R", "V"),
        entry(Action::History, "history", "Show the history", "App+Y", "Shift+Y"),
        entry(Action::Usage, "usage", "Show the usage", "", "Shift+Q"),
        entry(Action::NewAgent, "new_agent", "New agent…", "App+N", "N"),
        entry(Action::NewWithContext, "new_with_context", "New agent with context…", "", "Shift+N"),
        entry(Action::NewTask, "new_task", "New task…", "App+T", "T"),
        entry(Action::PickProject, "project", "Pick a project…", "", "P"),
        entry(Action::Auto, "auto", "Auto mode…", "", "O"),
        entry(Action::Worktrees, "worktrees", "Worktrees…", "", "W"),
        entry(Action::Memory, "memory", "Search the project’s memory…", "", "Shift+M"),
        entry(Action::Hosts, "hosts", "Hosts…", "", "U"),
        entry(Action::Tmux, "tmux", "Adopt a tmux session…", "", "Shift+U"),
        entry(Action::Import, "import", "Import tasks…", "", ""),
        entry(Action::ImportIssues, "import_issues", "Import issues from GitHub…", "", ""),
        entry(Action::Trust, "trust", "Read and trust the project’s workflow…", "", ""),
        entry(Action::Settings, "settings", "Settings", "", "Comma"),
        entry(Action::SettingsFile, "settings_file", "Edit the settings file", "", ""),
        entry(Action::OpenFolder, "open_folder", "Open a folder…", "", ""),
        entry(Action::RemoveProject, "remove_project", "Remove the project", "", ""),
        entry(Action::AddNote, "add_note", "Add a note to the project’s memory…", "", ""),
        entry(Action::NewRun, "new_run", "Start a run, without a pane…", "", ""),
        entry(Action::Undo, "undo", "Undo archive, close, delete or discard", "", "Cmd+Z"),
        entry(Action::Help, "help", "Keyboard shortcuts", "App+Slash", "Questionmark"),
        entry(Action::Dismiss, "dismiss", "Dismiss messages or a banner", "", "Q"),
        entry(Action::ResumeAll, "resume_all", "Resume the agents that were cut off", "", ""),
        entry(Action::Demo, "demo", "Open the demo", "", ""),
    ]),
    ("Moving around", &[
        entry(Action::Move(Direction::Left), "left", "Move left", "", "Left H"),
        entry(Action::Move(Direction::Down), "down", "Move down", "", "Down J"),
        entry(Action::Move(Direction::Up), "up", "Move up", "", "Up K"),
        entry(Action::Move(Direction::Right), "right", "Move right", "", "Right L"),
        entry(Action::NextRegion, "next_region", "Go to tasks, decisions, agents", "", "Tab"),
        entry(Action::Attach, "attach", "Attach to the pane", "", "Enter"),
        entry(Action::Detach, "detach", "Detach", "App+D", "Escape"),
        entry(Action::AttachPrevious, "previous_pane", "Attach the previous pane", "App+OpenBracket", ""),
        entry(Action::AttachNext, "next_pane", "Attach the next pane", "App+CloseBracket", ""),
        entry(Action::AttachLast, "last_pane", "Attach the last used pane", "App+L", ""),
        entry(Action::AttachNumber(1), "pane_1", "Attach pane 1 to 9", "App+1", ""),
        entry(Action::AttachNumber(2), "pane_2", "", "App+2", ""),
        entry(Action::AttachNumber(3), "pane_3", "", "App+3", ""),
        entry(Action::AttachNumber(4), "pane_4", "", "App+4", ""),
        entry(Action::AttachNumber(5), "pane_5", "", "App+5", ""),
        entry(Action::AttachNumber(6), "pane_6", "", "App+6", ""),
        entry(Action::AttachNumber(7), "pane_7", "", "App+7", ""),
        entry(Action::AttachNumber(8), "pane_8", "", "App+8", ""),
        entry(Action::AttachNumber(9), "pane_9", "", "App+9", ""),
    ]),
    ("Layout", &[
        entry(Action::ToggleSidebar, "sidebar", "Show or hide the sidebar", "", "OpenCurlyBracket"),
        entry(Action::ToggleQueue, "queue", "Show or hide the decisions", "", "CloseCurlyBracket"),
        entry(Action::ToggleList, "list", "Show the board as columns or a list", "", "Shift+B"),
        entry(Action::NextFilter, "next_filter", "Next grid filter, or board grouping", "", "Semicolon"),
        entry(Action::PreviousTab, "previous_tab", "Previous tab of the agent’s page", "App+PageUp", "OpenBracket"),
        entry(Action::NextTab, "next_tab", "Next tab of the agent’s page", "App+PageDown", "CloseBracket"),
        entry(Action::ZoomIn, "zoom_in", "Zoom the interface in", "Cmd+Alt+Equals", ""),
        entry(Action::ZoomOut, "zoom_out", "Zoom the interface out", "Cmd+Alt+Minus", ""),
        entry(Action::ResetZoom, "reset_zoom", "Reset the interface zoom", "Cmd+Alt+0", ""),
    ]),
    ("The selected agent", &[
        entry(Action::Conversation, "conversation", "Show the conversation", "", "I"),
        entry(Action::Run, "run", "Run the dev server", "", "Shift+G"),
        entry(Action::Pin, "pin", "Pin or unpin the pane", "", "Period"),
        entry(Action::Fork, "fork", "Fork into a new worktree…", "", "Shift+K"),
        entry(Action::Assign, "assign", "Assign a task…", "", "A"),
        entry(Action::FollowUp, "follow_up", "Send a prompt…", "", "R"),
        entry(Action::Menu, "menu", "Show the menu…", "", "M"),
        entry(Action::Zoom, "zoom", "Open in full, or unfold tool calls", "App+Enter", "Z"),
        entry(Action::MoveEarlier, "move_earlier", "Move the pane earlier", "", "Shift+H"),
        entry(Action::MoveLater, "move_later", "Move the pane later", "", "Shift+L"),
        entry(Action::Interrupt, "interrupt", "Interrupt the turn", "", "Shift+I"),
        entry(Action::Stop, "stop", "Stop the agent…", "", "X"),
        entry(Action::Resume, "resume", "Resume the agent", "", "Shift+R"),
        entry(Action::Pause, "pause", "Pause the agent", "", "Shift+P"),
        entry(Action::Handoff, "handoff", "Hand off the agent or session…", "", "F"),
        entry(Action::Continue, "continue", "Continue in another provider…", "", "Shift+O"),
        entry(Action::Diff, "diff", "Review changes", "", "Shift+V"),
        entry(Action::Shell, "shell", "Open a shell", "", "Shift+S"),
        entry(Action::Editor, "editor", "Open an editor", "", "Shift+E"),
        entry(Action::Edit, "edit", "Rename the agent, or edit the task…", "", "E"),
        entry(Action::Archive, "archive", "Archive or restore the agent", "", "Shift+X"),
    ]),
    ("Decisions", &[
        entry(Action::Snooze, "snooze", "Snooze the decision, or wake it", "", "S"),
        entry(Action::AnswerAlike, "answer_alike", "Answer similar decisions too", "", "Shift+A"),
        entry(Action::StartOver, "start_over", "Restart the questions", "", "Backspace"),
        entry(Action::DecisionLog, "decision_log", "Show answered decisions", "", "D"),
    ]),
    ("Tasks, reviews and history", &[
        entry(Action::Comment, "comment", "Comment on the task, line or plan…", "", "C"),
        entry(Action::SendComments, "send_comments", "Send comments, or request changes", "", "Shift+C"),
        entry(Action::SendFailure, "send_failure", "Send the failure to the agent", "", "Shift+F"),
        entry(Action::Include, "include", "Select an agent, file or session", "", "Space"),
        entry(Action::SelectAll, "select_all", "Select all agents on the board", "", "Cmd+A"),
        entry(Action::DeleteTask, "delete_task", "Delete the task", "", "Delete"),
        entry(Action::Period, "period", "Pick the history’s dates…", "", "Shift+D"),
        entry(Action::Approve, "approve", "Approve the work…", "", "Y"),
        entry(Action::PullRequest, "pull_request", "Open or merge its pull request…", "", "Shift+W"),
        entry(Action::CancelMerge, "cancel_merge", "Cancel the merge or check", "", ""),
    ]),
    (IN_DIFF, &[
        entry(Action::NextChange, "next_change", "Next change, thread or match", "", "CloseBracket"),
        entry(Action::PreviousChange, "previous_change", "Previous change, thread or match", "", "OpenBracket"),
        entry(Action::MarkViewed, "viewed", "Mark the file as viewed", "", "Space"),
        entry(Action::Unfold, "unfold", "Fold, show more lines, or reply", "", "Enter"),
        entry(Action::NextScope, "next_scope", "Next scope of the diff", "", "Semicolon"),
        entry(Action::SplitDiff, "split_diff", "Split or unified diff", "", "S"),
        entry(Action::SelectUp, "select_up", "Select the line above too", "", "Shift+Up"),
        entry(Action::SelectDown, "select_down", "Select the line below too", "", "Shift+Down"),
        entry(Action::ResolveThread, "resolve_thread", "Resolve or reopen the thread", "", "D"),
        entry(Action::Discard, "discard", "Discard the hunk, file or comment", "", "Delete"),
        entry(Action::EditMessage, "commit_message", "Edit the commit message…", "", "E"),
        entry(Action::RestoreTurn, "restore_turn", "Restore an earlier turn…", "", "U"),
    ]),
    ("In a pane", &[
        entry(Action::Copy, "copy", "Copy", "App+C", ""),
        entry(Action::Paste, "paste", "Paste", "App+V", ""),
        entry(Action::Find, "find", "Find or filter", "App+F", "Slash"),
        entry(Action::ScrollPageUp, "page_up", "Scroll a page up", "Shift+PageUp", "PageUp"),
        entry(Action::ScrollPageDown, "page_down", "Scroll a page down", "Shift+PageDown", "PageDown"),
        entry(Action::ScrollTop, "scroll_top", "Scroll to the top", "App+Home", "Home"),
        entry(Action::ScrollBottom, "scroll_bottom", "Scroll to the bottom", "App+End", "End"),
        entry(Action::LargerText, "larger_text", "Larger text", "Cmd+Equals", ""),
        entry(Action::SmallerText, "smaller_text", "Smaller text", "Cmd+Minus", ""),
        entry(Action::ResetText, "reset_text", "Normal text size", "Cmd+0", ""),
    ]),
];

pub fn all() -> impl Iterator<Item = &'static Entry> {
    GROUPS.iter().flat_map(|(_, entries)| *entries)
}

impl Action {
    /// These actions ask for no confirmation, so they must not apply to an agent that is not visible.
    pub fn changes_agent(self) -> bool {
        use Action::*;
        matches!(
            self,
            Interrupt
                | Pause
                | Archive
                | Resume
                | Continue
                | SendFailure
                | SendComments
                | CancelMerge
                | PullRequest
        )
    }

    pub fn is_followed_by_text(self) -> bool {
        use Action::*;
        matches!(self, Comment | FollowUp | Edit | Find | EditMessage)
    }

    pub fn targets_agent(self) -> bool {
        use Action::*;
        self.changes_agent()
            || matches!(
                self,
                Zoom | MoveEarlier
                    | MoveLater
                    | Assign
                    | Menu
                    | Stop
                    | Edit
                    | Diff
                    | Handoff
                    | Approve
                    | Shell
                    | Editor
                    | Conversation
                    | Run
                    | Pin
                    | Fork
            )
    }

    pub fn needs_diff(self) -> bool {
        GROUPS
            .iter()
            .any(|(name, entries)| *name == IN_DIFF && entries.iter().any(|entry| entry.action == self))
    }

    pub fn applies_to_several(self) -> bool {
        use Action::*;
        matches!(self, FollowUp | Interrupt | Pause | Stop | Archive)
    }

    pub fn label(self) -> &'static str {
        all().find(|entry| entry.action == self).map_or("", |entry| entry.label)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The keys as a person would look for them on the keyboard.
    fn spelled(keys: &str) -> String {
        let spell = |chord: &str| {
            let (modifiers, name) = chord.split_at(chord.rfind('+').map_or(0, |plus| plus + 1));
            let symbol =
                egui::Key::from_name(name).map(egui::Key::symbol_or_name).filter(|symbol| symbol.len() == 1);
            match (modifiers, symbol.unwrap_or(if name == "Minus" { "-" } else { name })) {
                ("Shift+", letter) if letter.len() == 1 => format!("`{letter}`"),
                ("", letter) if letter.len() == 1 => format!("`{}`", letter.to_lowercase()),
                (modifiers, key) => format!("{modifiers}{key}"),
            }
        };
        Vec::from_iter(keys.split_whitespace().map(spell)).join(", ")
    }

    #[test]
    fn the_key_reference_is_up_to_date() {
        let mut tables = String::new();
        for (heading, entries) in GROUPS {
            tables +=
                &format!("\n### {heading}\n\n| Action | Name | Chord | Single key |\n|---|---|---|---|\n");
            for Entry { action, name, label, chord, plain } in entries {
                let label = match action {
                    Action::AttachNumber(number) => format!("Attach pane {number}"),
                    _ => label.trim_end_matches('…').into(),
                };
                tables += &format!("| {label} | `{name}` | {} | {} |\n", spelled(chord), spelled(plain));
            }
        }
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/keys.md");
        let page = std::fs::read_to_string(path).unwrap();
        let (before, rest) = page.split_once("-->\n").unwrap();
        let generated = format!("{before}-->\n{tables}{}", &rest[rest.find("\n## ").unwrap()..]);
        match std::env::var_os("UPDATE_DOCS") {
            Some(_) => std::fs::write(path, generated).unwrap(),
            None => assert!(page == generated, "run this test with UPDATE_DOCS=1"),
        }
    }
}
