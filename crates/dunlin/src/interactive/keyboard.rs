//! Our own terminal, if we have one.

use std::io::{self, IsTerminal, Read};

use dunlin_api::tunnel::{Frame, Terminal};
use nix::sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};
use tokio::sync::mpsc::{Receiver, channel};

/// Ctrl-D.
const END_OF_FILE: u8 = 4;

/// What a pipe gives is not echoed, and what a pipe takes has no carriage returns added.
pub(crate) fn our_terminal() -> Terminal {
    let size =
        console::Term::stdout().size_checked().or_else(|| console::Term::stderr().size_checked());
    let (rows, columns) = size.unwrap_or((24, 80));
    Terminal {
        rows,
        columns,
        echo: io::stdin().is_terminal(),
        crlf: io::stdout().is_terminal() && io::stdin().is_terminal(),
    }
}

/// Standard input, from a thread, since nothing can break off a read of it.
pub(super) fn keys() -> Receiver<Vec<u8>> {
    let (typed, keys) = channel(1);
    std::thread::spawn(move || {
        let (mut bytes, mut is_mid_line) = (vec![0; Frame::MAX_DATA_BYTES], false);
        while let Ok(length @ 1..) = io::stdin().read(&mut bytes) {
            is_mid_line = bytes[length - 1] != b'\n';
            typed.blocking_send(bytes[..length].into())?;
        }
        // The first only ends the line.
        typed.blocking_send(vec![END_OF_FILE; 1 + usize::from(is_mid_line)])
    });
    keys
}

/// While there is one, every key is passed on as it is, Ctrl-C too.
pub(super) struct Raw(Termios);

impl Raw {
    pub(super) fn enter() -> Option<Self> {
        let before = tcgetattr(io::stdin()).ok()?;
        let mut raw = before.clone();
        cfmakeraw(&mut raw);
        if !io::stdout().is_terminal() {
            raw.output_flags = before.output_flags;
        }
        tcsetattr(io::stdin(), SetArg::TCSADRAIN, &raw).ok().map(|()| Self(before))
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        tcsetattr(io::stdin(), SetArg::TCSADRAIN, &self.0).ok();
    }
}
