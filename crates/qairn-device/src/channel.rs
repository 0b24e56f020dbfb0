//! Messages between the host and a program on the device.
//!
//! A message is a list of parts: their number and each length as little-endian `u32`s and `u64`s,
//! then their bytes. One with no parts is a heartbeat, which tells a slow device from a dead one.

use std::fs::File;
use std::io::{self, BufRead, BufWriter, Read, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{process, thread};

use crate::link::Link;
use crate::shell::greeting;
use crate::{Error, Result};

const HEARTBEAT: Duration = Duration::from_millis(250);
const MOST_PARTS: u32 = 1 << 20;

/// The host's end, made by [`crate::Shell::start`]. Dropping it ends the program.
pub struct Channel(pub(crate) Link);

impl Channel {
    /// Sends a message and waits for the answer, calling `watch` a few times a second. Any error
    /// ends the connection.
    pub fn ask<E: From<Error>>(
        &mut self,
        doing: &str,
        parts: &[&[u8]],
        watch: impl FnMut() -> Result<(), E>,
    ) -> Result<Vec<Vec<u8>>, E> {
        self.0.step(doing, self.0.silence(), |link| write_message(&mut link.writer, parts))?;
        self.0.wait(doing, watch, |link| {
            Ok(Some(read_message(&mut link.reader)?).filter(|answer| !answer.is_empty()))
        })
    }

    /// Whether the client still runs, and is this process's own and not inherited by a fork.
    pub fn is_open(&mut self) -> bool {
        self.0.is_open()
    }
}

/// The host, as a program on the device sees it.
pub struct Host(Arc<Mutex<Answers>>);

struct Answers {
    writer: BufWriter<File>,
    is_awaited: bool,
}

impl Host {
    /// Takes over standard input and output: from here on, what libraries print goes to standard
    /// error. If the host hangs up while it awaits an answer, the process ends.
    pub fn attach() -> io::Result<Self> {
        let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        rustix::stdio::dup2_stdout(io::stderr())?;
        output.write_all(greeting().as_bytes())?;
        let writer = BufWriter::with_capacity(1 << 16, output);
        let host = Self(Arc::new(Mutex::new(Answers { writer, is_awaited: false })));
        let beating = Self(host.0.clone());
        thread::spawn(move || {
            loop {
                thread::sleep(HEARTBEAT);
                let mut answers = beating.lock();
                if answers.is_awaited && write_message(&mut answers.writer, &[]).is_err() {
                    process::exit(1);
                }
            }
        });
        Ok(host)
    }

    /// The next message, unless the host has hung up.
    pub fn receive(&self) -> io::Result<Option<Vec<Vec<u8>>>> {
        let mut input = io::stdin().lock();
        if input.fill_buf()?.is_empty() {
            return Ok(None);
        }
        self.lock().is_awaited = true;
        read_message(&mut input).map(Some)
    }

    /// Answers the last message, with at least one part.
    pub fn answer(&self, parts: &[&[u8]]) -> io::Result<()> {
        let mut answers = self.lock();
        answers.is_awaited = false;
        write_message(&mut answers.writer, parts)
    }

    fn lock(&self) -> MutexGuard<'_, Answers> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn write_message(writer: &mut impl Write, parts: &[&[u8]]) -> io::Result<()> {
    writer.write_all(&(parts.len() as u32).to_le_bytes())?;
    parts.iter().try_for_each(|part| writer.write_all(&(part.len() as u64).to_le_bytes()))?;
    parts.iter().try_for_each(|part| writer.write_all(part))?;
    writer.flush()
}

fn read_message(reader: &mut impl Read) -> io::Result<Vec<Vec<u8>>> {
    let count = u32::from_le_bytes(read_array(reader)?);
    if count > MOST_PARTS {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let lens = (0..count).map(|_| read_array(reader).map(u64::from_le_bytes));
    let lens = lens.collect::<io::Result<Vec<_>>>()?;
    lens.into_iter().map(|len| read_bytes(reader, len)).collect()
}

/// Just `len` bytes, a length that the other side gave.
pub(crate) fn read_bytes(reader: &mut impl Read, len: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len as usize).map_err(|_| io::ErrorKind::InvalidData)?;
    let is_whole = reader.take(len).read_to_end(&mut bytes)? as u64 == len;
    if is_whole { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

fn read_array<const N: usize>(reader: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    reader.read_exact(&mut bytes).map(|()| bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_arrives_whole_or_not_at_all() {
        let (parts, mut sent) = ([&b"head"[..], b"", b"tail"], Vec::new());
        write_message(&mut sent, &parts).unwrap();
        assert_eq!(read_message(&mut &sent[..]).unwrap(), parts);
        for cut in 0..sent.len() {
            let error = read_message(&mut &sent[..cut]).unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::UnexpectedEof);
        }
        let stray = read_message(&mut &b"Segmentation fault"[..]).unwrap_err();
        assert_eq!(stray.kind(), io::ErrorKind::InvalidData);
    }
}
