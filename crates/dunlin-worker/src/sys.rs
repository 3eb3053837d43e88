//! The system calls that have no safe wrapper. All of Dunlin's `unsafe` is here.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;
use std::{fs, ptr};

use dunlin_api::account::Owner;
use dunlin_core::Bytes;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::signal::Signal;
use nix::sys::timerfd::TimerFd;
use nix::unistd::Pid;
use tokio::io::unix::AsyncFd;

/// `libc` has this as an `int`, which it overflows.
const CLONE_INTO_CGROUP: u64 = 1 << 33;
const CHILD_STACK_BYTES: usize = 64 << 10;

/// Leaves the terminal, the session, the parent and every inherited file but the standard three,
/// any of which could be a pipe or a lock that someone waits on. Call it before opening anything
/// or starting a thread.
pub fn daemonize() -> io::Result<()> {
    let names = fs::read_dir("/proc/self/fd")?
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let inherited: Vec<RawFd> =
        names.filter_map(|name| name.parse().ok()).filter(|fd| *fd > 2).collect();
    for fd in inherited {
        // SAFETY: nothing in this process owns it. The listing's own is closed already.
        unsafe { libc::close(fd) };
    }
    Ok(nix::unistd::daemon(false, true)?)
}

/// Takes a descriptor that the parent left open, and keeps it from our own children. Call it once.
pub(crate) fn take_inherited(fd: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the call fails if it is not open, and nothing else in this process knows of it.
    unsafe {
        Errno::result(libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC))?;
        Ok(OwnedFd::from_raw_fd(fd))
    }
}

/// The same for a timer, which stays open to our own children.
pub(crate) fn take_inherited_timer(fd: RawFd) -> TimerFd {
    // SAFETY: the predecessor has left it open, and nothing else in this process knows of it.
    unsafe { TimerFd::from_raw_fd(fd) }
}

/// For one that doesn't block.
pub(crate) fn watch_file(file: File) -> io::Result<AsyncFd<File>> {
    // SAFETY: a `File` owns its descriptor, and keeps that one for life.
    Ok(unsafe { AsyncFd::register(file) }?)
}

/// Linux then sends SIGWINCH to whoever is in the foreground.
pub(crate) fn resize(terminal: BorrowedFd, rows: u16, columns: u16) {
    let size = libc::winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the request takes a `winsize`, which outlives the call.
    unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSWINSZ, &raw const size) };
}

/// Linux sends only those that a key could: SIGINT, SIGQUIT and SIGTSTP. With `killpg`, a root worker
/// could hit another user's group that has been given a dead one's number.
pub(crate) fn signal_foreground(master: BorrowedFd, number: u8) {
    // SAFETY: the request takes the number itself.
    unsafe { libc::ioctl(master.as_raw_fd(), libc::TIOCSIG, libc::c_ulong::from(number)) };
}

/// An ignored signal stays ignored across `exec`, so a `nohup` or `&` above the server would
/// otherwise reach every task.
pub(crate) fn restore_default_signals() {
    // glibc's `posix_spawn` ignores two signals that its `signal` then refuses to touch.
    let (default, no_old, mask_bytes) = ([0u64; 4], ptr::null::<c_void>(), 8usize);
    for signal in 1..=libc::SIGRTMAX() {
        // SAFETY: zeros are the kernel's `sigaction` for SIG_DFL, which runs no code of ours.
        unsafe {
            libc::syscall(libc::SYS_rt_sigaction, signal, default.as_ptr(), no_old, mask_bytes)
        };
    }
}

/// Ends this process as the signal would have, had it not been caught. A shell breaks off its
/// loop only for a command that *died* of Ctrl-C.
pub fn die_of(signal: Signal) -> ! {
    restore_default_signals();
    nix::sys::signal::raise(signal).ok();
    std::process::exit(128 + signal as i32)
}

/// A program to start, in the caller's directory and with its umask.
pub(crate) struct Exec<'a> {
    pub(crate) path: &'a CStr,
    pub(crate) arguments: &'a [CString],
    pub(crate) environment: &'a [CString],
    pub(crate) stdio: [BorrowedFd<'a>; 3],
    /// Whether standard input is to be its controlling terminal.
    pub(crate) has_terminal: bool,
    /// A v2 cgroup's directory, to be born in.
    pub(crate) cgroup_dir: Option<BorrowedFd<'a>>,
    /// Files to which the child writes `0`, to join cgroups that it was not born in.
    pub(crate) cgroup_doors: &'a [File],
    pub(crate) oom_score_adj: Option<&'a CStr>,
    pub(crate) owner: Option<&'a Owner>,
}

pub(crate) enum SpawnError {
    /// Making the process, or putting it in its cgroup.
    Prepare(Errno),
    Exec(Errno),
}

/// Starts programs without `std::process`, whose `fork` copies page tables, and whose way into a
/// cgroup takes a global lock that can wait milliseconds for an RCU grace period.
pub(crate) struct Spawner {
    stack: Box<[MaybeUninit<u128>]>,
    failures: File,
    failure_writer: OwnedFd,
}

struct Child<'a> {
    exec: &'a Exec<'a>,
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    groups: Vec<libc::gid_t>,
    needs_doors: bool,
    failure_fd: RawFd,
}

impl Spawner {
    pub(crate) fn new() -> io::Result<Self> {
        let (failures, failure_writer) = nix::unistd::pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?;
        let stack = Box::new_uninit_slice(CHILD_STACK_BYTES / size_of::<u128>());
        Ok(Self { stack, failures: failures.into(), failure_writer })
    }

    /// The caller must have one thread, and no signal handlers. A child that failed is left to be
    /// reaped.
    pub(crate) fn spawn(&mut self, exec: &Exec) -> Result<Pid, SpawnError> {
        let pointers =
            |strings: &[CString]| strings.iter().map(|s| s.as_ptr()).chain([ptr::null()]).collect();
        let mut child = Child {
            exec,
            arguments: pointers(exec.arguments),
            environment: pointers(exec.environment),
            groups: exec.owner.iter().flat_map(|it| &it.groups).map(|gid| gid.as_raw()).collect(),
            needs_doors: false,
            failure_fd: self.failure_writer.as_raw_fd(),
        };
        // Kernels before 5.7, and containers' seccomp filters, refuse the first way.
        let pid = exec.cgroup_dir.and_then(|dir| fork_into(dir, &child).ok()).map_or_else(
            || {
                child.needs_doors = true;
                self.vfork(&child).map_err(SpawnError::Prepare)
            },
            Ok,
        )?;

        // Both ways return only once the child has called `exec` or exited.
        let mut failure = [0; 2];
        match self.failures.read(&mut failure).map(|_| failure) {
            Ok([0, errno]) => Err(SpawnError::Prepare(Errno::from_raw(errno.into()))),
            Ok([_, errno]) => Err(SpawnError::Exec(Errno::from_raw(errno.into()))),
            Err(_) => Ok(pid),
        }
    }

    fn vfork(&mut self, child: &Child) -> nix::Result<Pid> {
        extern "C" fn enter(child: *mut c_void) -> c_int {
            // SAFETY: it is the `Child` below, which the sleeping parent keeps alive.
            become_program(unsafe { &*child.cast::<Child>() })
        }
        let top = self.stack.as_mut_ptr_range().end.cast();
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: the child has a stack of its own, and we sleep while it shares our memory.
        let pid = unsafe { libc::clone(enter, top, flags, ptr::from_ref(child).cast_mut().cast()) };
        Errno::result(pid).map(Pid::from_raw)
    }
}

fn fork_into(cgroup: BorrowedFd, child: &Child) -> nix::Result<Pid> {
    // The kernel's `struct clone_args`: flags, and further on exit_signal and cgroup.
    let mut arguments = [0u64; 11];
    arguments[0] = libc::CLONE_VFORK as u64 | CLONE_INTO_CGROUP;
    arguments[4] = libc::SIGCHLD as u64;
    arguments[10] = cgroup.as_raw_fd() as u64;
    // SAFETY: without CLONE_VM the child has its own copy of our memory, as after `fork`.
    match unsafe { libc::syscall(libc::SYS_clone3, arguments.as_ptr(), size_of_val(&arguments)) } {
        0 => become_program(child),
        pid => Errno::result(pid).map(|pid| Pid::from_raw(pid as i32)),
    }
}

/// Runs between `clone` and `exec`, so it neither allocates nor unwinds.
fn become_program(child: &Child) -> ! {
    let exec = child.exec;
    // SAFETY: these are bare system calls, on descriptors and C strings that `child` keeps alive.
    unsafe {
        let doors = if child.needs_doors { exec.cgroup_doors } else { &[] };
        if let Some(score) = exec.oom_score_adj {
            let file =
                libc::open(c"/proc/self/oom_score_adj".as_ptr(), libc::O_WRONLY | libc::O_CLOEXEC);
            libc::write(file, score.as_ptr().cast(), score.count_bytes());
        }
        let prepared = doors
            .iter()
            .all(|door| libc::write(door.as_raw_fd(), c"0".as_ptr().cast(), 1) == 1)
            && libc::setsid() != -1
            && exec.owner.is_none_or(|Owner { uid, gid, .. }| {
                libc::setgroups(child.groups.len(), child.groups.as_ptr()) != -1
                    && libc::setgid(gid.as_raw()) != -1
                    && libc::setuid(uid.as_raw()) != -1
            })
            // A change of user would clear it.
            && libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) != -1
            && exec.stdio.iter().zip(0..).all(|(from, to)| libc::dup2(from.as_raw_fd(), to) != -1)
            && (!exec.has_terminal || libc::ioctl(0, libc::TIOCSCTTY, 0) != -1);
        if prepared {
            let mut none = MaybeUninit::uninit();
            libc::sigemptyset(none.as_mut_ptr());
            libc::sigprocmask(libc::SIG_SETMASK, none.as_ptr(), ptr::null_mut());
            libc::execve(exec.path.as_ptr(), child.arguments.as_ptr(), child.environment.as_ptr());
        }
        let failure = [u8::from(prepared), Errno::last_raw() as u8];
        libc::write(child.failure_fd, failure.as_ptr().cast(), failure.len());
        libc::_exit(127)
    }
}

pub(crate) enum Reaped {
    /// The figures include the descendants that it waited for.
    Child {
        pid: Pid,
        status: ExitStatus,
        cpu_time: Duration,
        max_rss: Bytes,
        page_faults: u64,
        read_from_disk: Bytes,
    },
    NoneYet,
    NoChildren,
}

/// `wait4` for any child, without blocking. Only it gives one child's own peak memory.
pub(crate) fn reap() -> Reaped {
    let (mut status, mut usage) = (0, MaybeUninit::<libc::rusage>::zeroed());
    // SAFETY: both pointers are to live values, and all zeros is a valid `rusage`.
    let (pid, usage) = unsafe {
        let pid = libc::wait4(-1, &mut status, libc::WNOHANG | libc::__WALL, usage.as_mut_ptr());
        (pid, usage.assume_init())
    };
    let time = |t: libc::timeval| Duration::new(t.tv_sec as u64, t.tv_usec as u32 * 1000);
    match pid {
        -1 => Reaped::NoChildren,
        0 => Reaped::NoneYet,
        _ => Reaped::Child {
            pid: Pid::from_raw(pid),
            status: ExitStatus::from_raw(status),
            cpu_time: time(usage.ru_utime) + time(usage.ru_stime),
            max_rss: Bytes(usage.ru_maxrss as u64 * 1024),
            page_faults: usage.ru_minflt as u64,
            read_from_disk: Bytes(usage.ru_inblock as u64 * 512),
        },
    }
}

/// Returns the heap's free pages to the kernel. By itself glibc returns only those at its top.
pub fn trim_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes the allocator's own locks, and touches only what is free.
    unsafe {
        libc::malloc_trim(0);
    }
}
