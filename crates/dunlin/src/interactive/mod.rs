//! Working inside a job: on a terminal, or through a port.

mod forward;
mod keyboard;
mod terminal;

pub(crate) use self::forward::{Forward, Forwards};
pub(crate) use self::keyboard::our_terminal;
pub(crate) use self::terminal::{Conversation, TerminalEnd, attach};
