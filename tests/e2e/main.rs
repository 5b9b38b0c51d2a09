//! End-to-end tests of the real binary. Those marked as ignored need what `tests/run` installs.

mod attention;
mod auto_mode;
mod automation;
mod bad_input;
mod cases;
mod claude;
mod completing;
mod context;
mod guests;
mod history;
mod history_live;
mod hosts;
mod launching;
mod mcp;
mod panes;
mod providers;
mod rig;
mod runs;
mod supervision;
mod tasks;
mod tmux;
mod window;
mod window_terminal;
mod worktrees;
