//! Child processes, where a library may print, leak and crash without harm.
//!
//! A child is a fork and no new program, since Qairn may itself be a library in any program. So it
//! sees the graphs and binaries without a copy. It has only the thread that forked, and must take no
//! lock that another may have held, other than those that the C library resets.

use std::ffi::{c_int, c_void};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{mem, process, ptr};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

/// The child's end of the socket, which is the highest descriptor that it keeps.
const SOCKET: c_int = 3;

/// What ends a child that runs past its limit of processor time.
const OVERTIME: c_int = libc::SIGPROF;

/// The stack of a child's threads. It is larger than the usual 8 MB, so that none of the parent's
/// is used again: if one was being set up at the fork, glibc would free its thread-locals twice.
const STACK: usize = 9 << 20;

unsafe extern "C" {
    fn pthread_setattr_default_np(attributes: *const libc::pthread_attr_t) -> c_int;
}

/// Both directions of talk between a parent and its child.
pub struct Channel(pub UnixStream);

impl Channel {
    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let bytes = postcard::to_allocvec(message).map_err(io::Error::other)?;
        self.0.write_all(&(bytes.len() as u64).to_le_bytes())?;
        self.0.write_all(&bytes)
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let (mut length, mut bytes) = ([0; 8], Vec::new());
        self.0.read_exact(&mut length)?;
        (&self.0).take(u64::from_le_bytes(length)).read_to_end(&mut bytes)?;
        postcard::from_bytes(&bytes).map_err(io::Error::other)
    }
}

/// A child, which ends when this is dropped or its parent ends.
pub struct Child {
    channel: Channel,
    /// Until it has been waited for.
    id: Option<libc::pid_t>,
    /// A process that the user forks inherits this struct, but not the child.
    parent: u32,
}

/// Runs `job` in a child of its own. Its standard error is seen only if `is_heard`.
pub fn run<T: Serialize + DeserializeOwned>(
    is_heard: bool,
    job: impl FnOnce() -> Result<T>,
) -> Result<T> {
    Child::start(is_heard, |channel| channel.send(&job()))?.talk(Channel::receive)?
}

/// In a child: ends it once it has used this much more processor time. Zero lifts the limit.
pub fn limit_time(seconds: usize) {
    // SAFETY: zeros are a valid timer, and the call only reads it.
    unsafe {
        let mut timer: libc::itimerval = mem::zeroed();
        timer.it_value.tv_sec = seconds as _;
        libc::setitimer(libc::ITIMER_PROF, &timer, ptr::null_mut());
    }
}

/// In a child: lets it outlast a Ctrl-C that its parent survives.
pub fn ignore_interrupts() {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(libc::SIGINT, libc::SIG_IGN) };
}

impl Child {
    pub fn start(is_heard: bool, job: impl FnOnce(&mut Channel) -> io::Result<()>) -> Result<Self> {
        let failure = |error| Error::Library(format!("no process can be started: {error}"));
        let (ours, theirs) = UnixStream::pair().map_err(failure)?;
        // SAFETY: the child keeps to what this module's header allows, and never returns.
        match unsafe { libc::fork() } {
            -1 => Err(failure(io::Error::last_os_error())),
            // SAFETY: this is the child, which uses none of the parent's descriptors or handlers.
            0 => unsafe {
                let mut channel = detach(theirs.as_raw_fd(), is_heard);
                let result = catch_unwind(AssertUnwindSafe(|| job(&mut channel)));
                libc::_exit(if matches!(result, Ok(Ok(()))) { 0 } else { 1 })
            },
            id => Ok(Self { channel: Channel(ours), id: Some(id), parent: process::id() }),
        }
    }

    /// Whether it is this process's child, and still runs.
    pub fn is_alive(&mut self) -> bool {
        // SAFETY: the call writes nothing.
        let runs = |&id: &_| unsafe { libc::waitpid(id, ptr::null_mut(), libc::WNOHANG) } == 0;
        self.id = self.id.filter(|_| self.parent == process::id()).filter(runs);
        self.id.is_some()
    }

    /// Exchanges messages. If that fails the child is gone, and the error says how it ended.
    pub fn talk<T>(&mut self, exchange: impl FnOnce(&mut Channel) -> io::Result<T>) -> Result<T> {
        exchange(&mut self.channel).map_err(|_| {
            let status = self.end().filter(|&status| libc::WIFSIGNALED(status));
            Error::Library(match status.map(|status| libc::WTERMSIG(status)) {
                Some(libc::SIGINT | libc::SIGTERM) => "the library was interrupted".into(),
                Some(libc::SIGKILL) => "the library was killed, perhaps for lack of memory".into(),
                Some(OVERTIME) => "the library did not finish".into(),
                Some(signal) => format!("the library crashed with signal {signal}"),
                None => "the library ended its process".into(),
            })
        })
    }

    fn end(&mut self) -> Option<c_int> {
        let (id, mut status) = (self.id.take().filter(|_| self.parent == process::id())?, 0);
        // SAFETY: the calls write only the status. A program that ignores SIGCHLD has its children
        // reaped for it, so the id is known to be the child's only while it can be waited for.
        unsafe {
            match libc::waitpid(id, &mut status, libc::WNOHANG) {
                0 => {}
                found => return (found == id).then_some(status),
            }
            libc::kill(id, libc::SIGKILL);
            while libc::waitpid(id, &mut status, 0) == -1 {
                if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
                    return None;
                }
            }
        }
        Some(status)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.end();
    }
}

/// Cuts a new child off from all that it inherited but the socket.
///
/// # Safety
/// Nothing that owns a descriptor of the parent is used or dropped afterwards.
unsafe fn detach(socket: c_int, is_heard: bool) -> Channel {
    /// Ends a child whose parent has gone, even in the middle of a long call.
    extern "C" fn watch(_: *mut c_void) -> *mut c_void {
        let mut hangup = libc::pollfd { fd: SOCKET, events: libc::POLLRDHUP, revents: 0 };
        // SAFETY: there is one descriptor in the list.
        unsafe {
            while libc::poll(&mut hangup, 1, -1) == -1 {}
            libc::_exit(0)
        }
    }

    // SAFETY: the caller's promise; the calls get valid pointers or null.
    unsafe {
        libc::dup2(socket, SOCKET);
        let nowhere = libc::open(c"/dev/null".as_ptr(), libc::O_RDWR);
        for descriptor in 0..if is_heard { 2 } else { 3 } {
            libc::dup2(nowhere, descriptor);
        }
        // Another thread's pipe would otherwise stay open for as long as this process lives.
        if libc::syscall(libc::SYS_close_range, SOCKET + 1, c_int::MAX, 0) != 0 {
            (SOCKET + 1..1024).for_each(|descriptor| _ = libc::close(descriptor));
        }
        for signal in 1..32 {
            if libc::signal(signal, libc::SIG_DFL) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        let mut attributes = mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstacksize(&mut attributes, STACK);
        pthread_setattr_default_np(&attributes);
        libc::pthread_create(&mut mem::zeroed(), ptr::null(), watch, ptr::null_mut());
        Channel(UnixStream::from_raw_fd(SOCKET))
    }
}
