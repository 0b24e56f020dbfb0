//! Writing files so that each is either whole or untouched, and nothing else is left behind.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, linkat};
use tempfile::{TempDir, TempPath};

use crate::{ErrorKind, Result};

/// Starts the name of everything that is not in its place yet.
const HIDDEN: &str = ".qairn-";

type Failure = Box<dyn std::error::Error>;

/// Replaces one file. Whoever has the old one mapped keeps its contents.
pub(crate) fn save<E: Into<Failure>>(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<(), E>,
) -> Result<()> {
    let mut drafts = Drafts::default();
    drafts.add(path, write)?;
    drafts.publish()
}

pub(crate) fn save_text(path: &Path, text: &str) -> Result<()> {
    save(path, |file| file.write_all(text.as_bytes()))
}

/// Files that belong together. They have no names until all are written, so the system takes them
/// back if the process is killed.
#[derive(Default)]
pub(crate) struct Drafts(Vec<(PathBuf, Draft)>);

struct Draft {
    file: File,
    target: PathBuf,
}

impl Drafts {
    /// Writes what is to replace `path`.
    pub fn add<E: Into<Failure>>(
        &mut self,
        path: &Path,
        write: impl FnOnce(&mut BufWriter<&File>) -> Result<(), E>,
    ) -> Result<()> {
        let attempt = || -> Result<Draft, Failure> {
            let target = target(path)?;
            let file = nameless_beside(&target)?;
            let mut writer = BufWriter::new(&file);
            write(&mut writer).map_err(Into::into)?;
            writer.into_inner().map_err(io::IntoInnerError::into_error)?;
            succeed(&file, &target)?;
            Ok(Draft { file, target })
        };
        let draft = attempt().map_err(|cause| ErrorKind::Save.in_file(path, cause))?;
        self.0.push((path.into(), draft));
        Ok(())
    }

    /// Puts them in their places, in order. All that needs room on the disk comes first.
    pub fn publish(self) -> Result<()> {
        let named = self.0.iter().map(|(path, draft)| {
            draft.named().map_err(|cause| ErrorKind::Save.in_file(path, cause))
        });
        for (name, (path, draft)) in named.collect::<Result<Vec<_>>>()?.into_iter().zip(&self.0) {
            name.persist(&draft.target).map_err(|it| ErrorKind::Save.in_file(path, it.error))?;
        }
        Ok(())
    }
}

impl Draft {
    /// Gives it a hidden name, since only a rename can replace a file.
    fn named(&self) -> io::Result<TempPath> {
        let (mut names, folder) = (tempfile::Builder::new(), folder_of(&self.target));
        names.prefix(HIDDEN);
        let own = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        let link = |name: &Path| Ok(linkat(CWD, &own, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
        if let Ok(linked) = names.make_in(folder, link) {
            return Ok(linked.into_temp_path());
        }
        // NFS, FAT and Android cannot link it.
        let mut copy = names.make_in(folder, |name| File::create_new(name))?;
        (&self.file).rewind()?;
        io::copy(&mut &self.file, copy.as_file_mut())?;
        succeed(copy.as_file(), &self.target)?;
        Ok(copy.into_temp_path())
    }
}

/// If there is an old file, the new one gets its permissions, and reaches the disk before the old
/// one goes, so that a power cut cannot take both.
fn succeed(file: &File, target: &Path) -> io::Result<()> {
    let Ok(old) = target.metadata() else { return Ok(()) };
    file.set_permissions(old.permissions())?;
    file.sync_all()
}

/// The file to replace: a link is written through, and a device or folder is never replaced.
fn target(path: &Path) -> io::Result<PathBuf> {
    match path.metadata() {
        Ok(existing) if existing.is_file() => path.canonicalize(),
        Ok(_) => Err(io::Error::other("it is not a regular file; give a file's name")),
        Err(_) if folder_of(path).is_dir() => Ok(path.into()),
        Err(_) => Err(io::Error::other("its folder doesn't exist")),
    }
}

/// A file on the same disk as `path`, which lasts only while it is open or mapped.
pub(crate) fn nameless_beside(path: &Path) -> io::Result<File> {
    tempfile::tempfile_in(folder_of(path))
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A hidden folder, for more files than can be held open. A folder always has a name, so that of a
/// killed process stays until the next one is made beside it.
#[derive(Debug)]
pub(crate) struct Staging {
    folder: TempDir,
    /// Is locked for as long as the folder is in use.
    _claim: File,
}

impl Staging {
    const CLAIM: &str = "claim";

    pub fn within(parent: &Path) -> io::Result<Self> {
        // Another machine that shares the folder may not see this one's locks.
        let host = fs::read("/proc/sys/kernel/hostname").unwrap_or_default();
        let prefix = format!("{HIDDEN}{:08x}-", crc32fast::hash(&host));
        for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes())
                && let Ok(claim) = File::options().write(true).open(entry.path().join(Self::CLAIM))
                && claim.try_lock().is_ok()
            {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        let folder = TempDir::with_prefix_in(prefix, parent)?;
        // It gets its name once it is locked, so a folder that is in use never seems abandoned.
        let unnamed = folder.path().join(HIDDEN);
        let claim = File::create_new(&unnamed)?;
        if claim.try_lock().is_ok() {
            fs::rename(unnamed, folder.path().join(Self::CLAIM))?;
        }
        Ok(Self { folder, _claim: claim })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_cannot_be_linked_is_copied() {
        let folder = tempfile::tempdir().unwrap();
        let target = folder.path().join("file");
        let mut file = File::create_new(&target).unwrap();
        fs::remove_file(&target).unwrap();
        file.write_all(b"new").unwrap();
        Drafts(vec![(target.clone(), Draft { file, target: target.clone() })]).publish().unwrap();
        assert_eq!(fs::read(target).unwrap(), b"new");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }

    #[test]
    fn a_staging_folder_that_is_in_use_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let both = [(); 2].map(|()| Staging::within(folder.path()).unwrap());
        assert!(both.iter().all(|staging| staging.path().is_dir()));
    }
}
