//! Our own terminal, if we have one.

use std::io::{self, IsTerminal, Read};
use std::time::Duration;

use dunlin_api::tunnel::{Frame, Terminal};
use nix::sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};
use tokio::sync::mpsc::{Receiver, channel};

/// Ctrl-D.
const END_OF_FILE: u8 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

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
        let mut bytes = vec![0; Frame::MAX_DATA_BYTES];
        while let Ok(length @ 1..) = io::stdin().read(&mut bytes)
            && typed.blocking_send(bytes[..length].into()).is_ok()
        {}
        // A pipe ends for every reader. A terminal's end is for one, and is lost if its mode changes.
        let mut pause = FIRST_PAUSE;
        while typed.blocking_send(vec![END_OF_FILE]).is_ok() {
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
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
