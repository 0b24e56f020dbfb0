//! A folder that is laid out like `$QNN_SDK_ROOT`.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result, anyhow, bail};
use clap::{Command, CommandFactory};
use qairn_device::quote;

use crate::tools::Tool;

/// Tells such a folder from a real SDK.
const MARKER: &str = "qairn-sdk.txt";

/// The vendor's name for this platform.
const HOST: &str =
    if cfg!(target_arch = "aarch64") { "aarch64-oe-linux-gcc11.2" } else { "x86_64-linux-clang" };

/// What [`lay_out`] made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sdk {
    /// The folder's absolute path.
    pub root: PathBuf,
    /// The shell command that puts its tools and modules to use.
    pub setup: String,
}

/// Writes the vendor's tools, Python modules and `bin/envsetup.sh` into `folder`. The tools start
/// the Qairn that is running now.
///
/// It replaces only files that it wrote and nobody has changed. If another is in the way, nothing
/// is written.
pub fn lay_out(folder: &Path) -> Result<Sdk> {
    let attempt = || {
        let root = std::path::absolute(folder)?.components().collect::<PathBuf>();
        if text(&root)?.contains(':') {
            bail!("PATH cannot hold a folder with ':' in its path; choose another");
        }
        let files = files(&root)?;
        for (name, _) in &files {
            check_free(&root, name)?;
        }
        for (name, body) in &files {
            write(&root.join(name), body)?;
        }
        Ok(Sdk { setup: format!(". {}", quote(text(&root.join("bin/envsetup.sh"))?)), root })
    };
    attempt().map_err(|cause| anyhow!("cannot lay out '{}': {cause:#}", folder.display()))
}

/// Whether a path leads into such a folder, which holds no libraries.
pub(crate) fn is_in_sdk(path: &Path) -> bool {
    path.ancestors().any(|folder| folder.join(MARKER).is_file())
}

/// The path and the text of each file.
fn files(root: &Path) -> Result<Vec<(String, String)>> {
    let about = "`qairn sdk` made this folder. Its tools and modules are Qairn's, under the names \
                 of QAIRT's.\nIt holds nothing of Qualcomm's.\n";
    let setup = include_str!("envsetup.sh").replace("{host}", HOST);
    let mut files = vec![
        (MARKER.into(), about.into()),
        ("bin/envsetup.sh".into(), setup.replace("{root}", &quote(text(root)?))),
    ];
    let qairn = this_program()?;
    for tool in Tool::command().get_subcommands().map(Command::get_name) {
        let script = format!("#!/bin/sh\nexec {qairn} sdk -- {tool} \"$@\"\n");
        files.push((format!("bin/{HOST}/{tool}"), script));
    }
    for (name, module) in [("qairt", "qairn"), ("qai_appbuilder", "qairn.appbuilder")] {
        let source = include_str!("module.py").replace("{module}", module);
        files.push((format!("lib/python/{name}/__init__.py"), source));
    }
    Ok(files)
}

/// The shell words that start this `qairn` command again.
fn this_program() -> Result<String> {
    let binary = env::current_exe()?;
    // Inside Python, the package says where it is. A child process inherits that, but is no Python.
    let is_running = |python: &String| fs::canonicalize(python).is_ok_and(|path| path == binary);
    Ok(match env::var("QAIRN_PYTHON").ok().filter(is_running).zip(env::var("QAIRN_NATIVE").ok()) {
        Some((python, native)) => {
            [&python, "-c", include_str!("start.py"), &native].map(quote).join(" ")
        }
        None => quote(text(&binary)?),
    })
}

fn text(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| format!("the path '{}' is not UTF-8", path.display()))
}

/// A file's last line, by which it is known to be ours and unchanged.
fn stamp(body: &[u8]) -> String {
    format!("# Written by `qairn sdk`, checksum {:08x}\n", crc32fast::hash(body))
}

fn check_free(root: &Path, name: &str) -> Result<()> {
    let path = root.join(name);
    let is_ours = match path.symlink_metadata() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => true,
        found => {
            found.context(format!("'{name}'"))?.is_file() && {
                let bytes = fs::read(&path)?;
                let (body, last) = bytes.split_at(bytes.len().saturating_sub(stamp(b"").len()));
                last == stamp(body).as_bytes()
            }
        }
    };
    if !is_ours {
        bail!("its '{name}' is another SDK's, or has been edited; choose another folder");
    }
    Ok(())
}

fn write(path: &Path, body: &str) -> Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    qairn::data::write_text(path, &(body.to_owned() + &stamp(body.as_bytes())))?;
    if body.starts_with("#!") {
        // Whoever may read a tool may run it.
        let mode = path.metadata()?.permissions().mode();
        fs::set_permissions(path, PermissionsExt::from_mode(mode | (mode & 0o444) >> 2))?;
    }
    Ok(())
}
