//! End-to-end tests of the real binary. Those marked as ignored need what `tests/run` installs.

mod attention;
mod auto_mode;
mod automation;
mod bad_input;
mod cases;
mod claude;
mod completing;
mod guests;
mod launching;
mod mcp;
mod panes;
mod providers;
mod rig;
mod supervision;
mod tasks;
mod window;
mod window_terminal;
mod worktrees;
