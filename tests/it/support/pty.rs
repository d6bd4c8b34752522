//! Runs a program in a pseudo-terminal, and reads its screen as a terminal would show it.

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::os::fd::{AsRawFd, RawFd};
use std::path::Path;
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, ExitStatus, MasterPty, PtySize, native_pty_system};

/// Generous, because it is only reached when a test fails.
const DEADLINE: Duration = Duration::from_secs(90);
const POLL_MILLIS: i32 = 20;
const FRAME_END: &[u8] = b"\x1b[?2026l";
const FRAME_START: &[u8] = b"\x1b[?2026h";

pub const ESC: &str = "\x1b[27u";

/// Everything that keeps the terminal open.
struct Master {
    pty: Box<dyn MasterPty + Send>,
    reader: Box<dyn Read + Send>,
    writer: std::fs::File,
}

/// The program is killed when this is dropped.
pub struct Pty {
    master: Option<Master>,
    child: Box<dyn Child + Send + Sync>,
    parser: vt100::Parser,
    output: Vec<u8>,
}

/// A command that keeps all of nkeep's files under `home`, and stays off the network.
pub fn command(program: impl AsRef<Path>, home: &Path, args: &[&str]) -> CommandBuilder {
    let mut command = CommandBuilder::new(program.as_ref());
    command.args(args);
    command.env_clear();
    command.env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command.env("HOME", home);
    command.env("NKEEP_HOME", home);
    command.env("HF_HUB_OFFLINE", "1");
    // So that copying leaves the desktop's clipboard alone.
    command.env("SSH_TTY", "test");
    command.env("TERM", "xterm-256color");
    command.cwd(home);
    command
}

fn sizes(columns: u16, rows: u16) -> (PtySize, NonZeroU16, NonZeroU16) {
    let at_least_one = |count| NonZeroU16::new(count).unwrap_or(NonZeroU16::MIN);
    (
        PtySize { rows, cols: columns, ..PtySize::default() },
        at_least_one(rows),
        at_least_one(columns),
    )
}

#[allow(unsafe_code)]
impl Pty {
    pub fn spawn(command: CommandBuilder, columns: u16, rows: u16) -> Self {
        let (size, rows, columns) = sizes(columns, rows);
        let pair = native_pty_system().openpty(size).expect("a pseudo-terminal");
        let child = pair.slave.spawn_command(command).expect("the program starts");
        let reader = pair.master.try_clone_reader().expect("a reader");
        let fd = pair.master.as_raw_fd().expect("a descriptor");
        // portable-pty's own writer types Enter and Ctrl+D when it is dropped.
        // SAFETY: `pair.master` keeps the descriptor open for the length of the borrow.
        let writer = unsafe { std::os::fd::BorrowedFd::borrow_raw(fd) }.try_clone_to_owned();
        let master = Master { pty: pair.master, reader, writer: writer.expect("a writer").into() };
        let parser = vt100::Parser::new(rows, columns, 0);
        Self { master: Some(master), child, parser, output: Vec::new() }
    }

    fn master(&mut self) -> &mut Master {
        self.master.as_mut().expect("the terminal is open")
    }

    /// Types `keys`. Enter is `\r`.
    pub fn send(&mut self, keys: &str) {
        self.master().writer.write_all(keys.as_bytes()).expect("the terminal takes input");
    }

    pub fn paste(&mut self, text: &str) {
        self.send(&format!("\x1b[200~{text}\x1b[201~"));
    }

    pub fn resize(&mut self, columns: u16, rows: u16) {
        let (size, rows, columns) = sizes(columns, rows);
        self.master().pty.resize(size).expect("the terminal resizes");
        self.parser.screen_mut().set_size(rows, columns);
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().expect("a process id")
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: `kill` takes no pointers, and the id is that of our own child.
        assert_eq!(unsafe { libc::kill(self.pid() as i32, signal) }, 0);
    }

    /// Closes the terminal, as closing its window does.
    pub fn hang_up(&mut self) {
        self.master = None;
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.parser.screen()
    }

    pub fn text(&self) -> String {
        self.screen().rows(0, u16::MAX).collect::<Vec<_>>().join("\n")
    }

    /// Every byte that the program has written.
    pub fn output(&self) -> &[u8] {
        &self.output
    }

    /// Whether the terminal is as a shell expects to find it.
    pub fn is_restored(&mut self) -> bool {
        let mut modes = std::mem::MaybeUninit::<libc::termios>::zeroed();
        // SAFETY: all zeroes is a valid `termios`, and `tcgetattr` only writes to it.
        let modes = unsafe {
            libc::tcgetattr(self.master().writer.as_raw_fd(), modes.as_mut_ptr());
            modes.assume_init()
        };
        const FOCUS_REPORTS: [&[u8]; 2] = [b"\x1b[?1004h", b"\x1b[?1004l"];
        let screen = self.screen();
        let cooked = libc::ICANON | libc::ECHO;
        modes.c_lflag & cooked == cooked
            && !(screen.alternate_screen() || screen.hide_cursor() || screen.bracketed_paste())
            && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None
            && self.last_of(FOCUS_REPORTS) != Some(FOCUS_REPORTS[0])
    }

    /// Takes in what the program has written, waiting a moment for it. False if nothing came.
    pub fn pump(&mut self) -> bool {
        let mut bytes = [0; 1 << 14];
        let fd: RawFd = self.master.as_ref().map_or(-1, |master| master.writer.as_raw_fd());
        let mut ready = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
        // SAFETY: the pointer is to one live `pollfd`. A negative descriptor only waits.
        if unsafe { libc::poll(&mut ready, 1, POLL_MILLIS) } <= 0 {
            return false;
        }
        let count = self.master().reader.read(&mut bytes).unwrap_or(0);
        self.parser.process(&bytes[..count]);
        self.output.extend_from_slice(&bytes[..count]);
        count > 0
    }

    fn is_mid_frame(&self) -> bool {
        self.last_of([FRAME_START, FRAME_END]) == Some(FRAME_START)
    }

    /// Which of two sequences of one length was written last.
    fn last_of(&self, marks: [&[u8]; 2]) -> Option<&[u8]> {
        self.output.windows(marks[0].len()).rfind(|mark| marks.contains(mark))
    }

    /// From now on the program's writes block, as on a connection that has stalled.
    pub fn stop_output(&mut self) {
        use std::os::unix::fs::OpenOptionsExt;
        let path = self.master().pty.tty_name().expect("a device");
        let device = std::fs::File::options().write(true).custom_flags(libc::O_NOCTTY).open(path);
        let device = device.expect("the terminal opens");
        // SAFETY: `tcflow` takes no pointers.
        assert_eq!(unsafe { libc::tcflow(device.as_raw_fd(), libc::TCOOFF) }, 0);
    }

    /// Like [`Self::wait_until`], without reading the screen.
    #[track_caller]
    pub fn wait_unread_until(&mut self, what: &str, mut done: impl FnMut(&mut Self) -> bool) {
        let start = Instant::now();
        while !done(self) {
            assert!(start.elapsed() < DEADLINE, "never saw {what}");
            std::thread::sleep(Duration::from_millis(POLL_MILLIS as u64));
        }
    }

    /// Panics with the screen if `done` does not come to hold for a whole frame.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut done: impl FnMut(&mut Self) -> bool) {
        let start = Instant::now();
        while self.is_mid_frame() || !done(self) {
            let ended = !self.pump() && self.has_exited() && !self.pump();
            let hopeless = (ended && !done(self)) || start.elapsed() > DEADLINE;
            assert!(!hopeless, "never saw {what}; the screen is:\n{}", self.text());
            if ended {
                return;
            }
        }
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        self.wait_until(&format!("{text:?}"), |pty| pty.text().contains(text));
    }

    #[track_caller]
    pub fn wait_for_no(&mut self, text: &str) {
        self.wait_until(&format!("{text:?} go"), |pty| !pty.text().contains(text));
    }

    pub fn has_exited(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(Some(_)))
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        self.wait_until("the program end", Self::has_exited);
        while self.pump() {}
        self.child.wait().expect("an exit status")
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        if !self.has_exited() {
            self.signal(libc::SIGKILL);
            let _ = self.child.wait();
        }
    }
}
