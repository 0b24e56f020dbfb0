//! The device's `sh`, driven in lock step.
//!
//! Commands and data share its standard input. So nothing is sent before the shell has said that
//! it is ready for it, and whatever fails while reading data ends the shell: left-over data is
//! never taken for commands.

use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::time::Duration;

use crate::channel::read_bytes;
use crate::link::{GAVE_UP, Link, explain};
use crate::{Address, Channel, Error, Result};

/// Starts the line that follows a command's output, and gives its status.
const DONE: &str = "qairn-done ";
/// The most output that a command may give.
const MOST_OUTPUT: u64 = 16 << 20;
/// Time to read a host key and type a password.
const LOGIN: Duration = Duration::from_secs(120);
const CHUNK: usize = 1 << 20;

/// Text as one word of a shell command, whatever it holds.
pub fn quote(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./".contains(c);
    match !text.is_empty() && text.chars().all(is_plain) {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

/// What a command gave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    /// Its exit status.
    pub status: u8,
    /// Its standard output and standard error.
    pub text: String,
}

/// A connection to a device. Dropping it hangs up.
pub struct Shell(Link);

impl Shell {
    /// Connects. No later step may take longer than `timeout`.
    pub fn connect(address: &Address, timeout: Duration) -> Result<Self> {
        let mut shell = Self(Link::open(address, timeout)?);
        let may_prompt = matches!(address, Address::Ssh { .. }) && io::stdin().is_terminal();
        let patience = if may_prompt { LOGIN.min(timeout) } else { shell.0.silence() };
        // This also swallows whatever the login scripts print.
        shell.exchange("connecting", "umask 077", patience)?;
        shell.0.connected = true;
        Ok(shell)
    }

    /// Where it leads.
    pub fn address(&self) -> &Address {
        &self.0.address
    }

    /// Whether the client still runs, and is this process's own and not inherited by a fork.
    pub fn is_open(&mut self) -> bool {
        self.0.is_open()
    }

    /// Runs a short script, whose variables and functions stay defined.
    pub fn run(&mut self, doing: &str, script: &str) -> Result<Reply> {
        self.exchange(doing, script, self.0.silence())
    }

    /// Like [`Self::run`], but a script that fails is an error.
    pub fn expect(&mut self, doing: &str, script: &str) -> Result<String> {
        let reply = self.run(doing, script)?;
        self.successful(doing, reply)
    }

    /// Runs a program that may be silent for long, calling `watch` once a second. It is killed if
    /// that fails, or the connection does, or the time is up.
    pub fn run_long<E: From<Error>>(
        &mut self,
        doing: &str,
        command: &str,
        watch: impl FnMut() -> Result<(), E>,
    ) -> Result<(), E> {
        let script = reporting(&format!("{command} >log 2>&1 &\n{}", include_str!("await.sh")));
        self.0.step(doing, self.0.silence(), |link| send(link, &script))?;
        let mut text = String::new();
        let status = self.0.wait(doing, watch, |link| read_line(link, &mut text))?;
        self.successful(doing, Reply { status, text })?;
        Ok(())
    }

    /// Writes a file, and tells `watch` how many bytes have gone. An error ends the connection.
    pub fn write<E: From<Error>>(
        &mut self,
        doing: &str,
        path: &str,
        bytes: &[u8],
        mut watch: impl FnMut(usize) -> Result<(), E>,
    ) -> Result<(), E> {
        let (path, len, patience) = (quote(path), bytes.len(), self.0.silence());
        if bytes.is_empty() {
            // For toybox's `head`, a count of 0 means none.
            return Ok(self.expect(doing, &format!("true >{path}")).map(drop)?);
        }
        let receive =
            format!("head -c {len} >{path} && [ $(stat -c %s {path}) = {len} ] || exit {GAVE_UP}");
        self.0.step(doing, patience, |link| {
            send(link, &format!("echo {DONE}0; {receive}; echo {DONE}0"))?;
            reply(link)
        })?;
        for (index, chunk) in bytes.chunks(CHUNK).enumerate() {
            watch(index * CHUNK)?;
            self.0.step(doing, patience, |link| link.writer.write_all(chunk))?;
        }
        self.0.step(doing, patience, |link| link.writer.flush().and_then(|()| reply(link)))?;
        Ok(())
    }

    /// The content of a file.
    pub fn read(&mut self, doing: &str, path: &str) -> Result<Vec<u8>> {
        let path = quote(path);
        let size = self.expect(doing, &format!("stat -Lc %s {path}"))?;
        self.0.step(doing, self.0.silence(), |link| {
            let len = size.trim().parse().map_err(|_| io::ErrorKind::InvalidData)?;
            send(link, &format!("cat {path} || exit {GAVE_UP}"))?;
            read_bytes(&mut link.reader, len)
        })
    }

    /// Hands the connection over to a program that is a [`crate::Host`]'s client.
    pub fn start(mut self, command: &str) -> Result<Channel> {
        let script =
            format!("{command}; echo \"the runner ended with status $?\" >&2; exit {GAVE_UP}");
        self.0.step("starting its runner", self.0.silence(), |link| {
            send(link, &script)?;
            reply(link)
        })?;
        Ok(Channel(self.0))
    }

    fn exchange(&mut self, doing: &str, script: &str, patience: Duration) -> Result<Reply> {
        let script = reporting(script);
        self.0.step(doing, patience, |link| send(link, &script).and_then(|()| reply(link)))
    }

    fn successful(&self, doing: &str, Reply { status, text }: Reply) -> Result<String> {
        match status {
            0 => Ok(text),
            _ => Err(Error(explain(format!("{} failed while {doing}", self.address()), "", &text))),
        }
    }
}

/// The line by which a program that [`Shell::start`] started says that it is reading.
pub(crate) fn greeting() -> String {
    format!("\n{DONE}0\n")
}

/// A script that keeps off the shell's input, and is followed by its status.
fn reporting(script: &str) -> String {
    format!("eval {} </dev/null 2>&1; s=$?; echo; echo {DONE}$s", quote(script))
}

fn send(link: &mut Link, script: &str) -> io::Result<()> {
    // The braces make the shell read all of it before it runs any.
    writeln!(link.writer, "{{ {script}; }}")?;
    link.writer.flush()
}

fn reply(link: &mut Link) -> io::Result<Reply> {
    let mut text = String::new();
    loop {
        if let Some(status) = read_line(link, &mut text)? {
            return Ok(Reply { status, text });
        }
    }
}

/// Adds a line of output to `text`, unless it is the one that gives the status.
fn read_line(link: &mut Link, text: &mut String) -> io::Result<Option<u8>> {
    let (mut line, room) = (Vec::new(), MOST_OUTPUT.saturating_sub(text.len() as u64));
    if link.reader.by_ref().take(room).read_until(b'\n', &mut line)? == 0 {
        use io::ErrorKind::{InvalidData, UnexpectedEof};
        return Err(if room == 0 { InvalidData } else { UnexpectedEof }.into());
    }
    let line = String::from_utf8_lossy(&line);
    let status = line.strip_prefix(DONE).and_then(|status| status.trim_end().parse().ok());
    if status.is_none() {
        *text += &line;
    }
    Ok(status)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::quote;

    #[test]
    fn any_text_reaches_a_shell_as_text() {
        let mut texts = vec![String::new()];
        for _ in 0..3 {
            let odd = || "a/=~*?!#&|;$`'\"\\(){}<> \t\né-".chars();
            texts = odd().flat_map(|c| texts.iter().map(move |t| format!("{t}{c}"))).collect();
            texts.push(String::new());
        }
        for some in texts.chunks(2000) {
            let words: Vec<_> = some.iter().map(|text| quote(text)).collect();
            let twice = format!("eval {}", quote(&format!("printf '[%s]' {}", words.join(" "))));
            let printed = Command::new("sh").args(["-c", &twice]).output().unwrap().stdout;
            assert_eq!(String::from_utf8(printed).unwrap(), format!("[{}]", some.join("][")));
        }
    }
}
