//! Finding Qualcomm's libraries.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs};

use serde::{Deserialize, Serialize};

use crate::config::values::words;
use crate::error::{Error, Result};
use crate::ffi::{self, child};

words! {
    /// A backend that a library of Qualcomm's provides.
    Kind, "backend" {
        Htp = "HTP",
        Lpai = "LPAI",
        Gpu = "GPU",
        Aic = "AIC",
        HtpMcp = "HTP_MCP",
    }
}

/// The library that reads binaries.
const SYSTEM: &str = "libQnnSystem.so";

/// The variables that may name an SDK. In the last, `qairn sdk` keeps the root of a real one.
pub const SDK_ROOTS: [&str; 3] = ["QAIRT_SDK_ROOT", "QNN_SDK_ROOT", "QAIRN_QNN_SDK_ROOT"];

/// The folders under an SDK's `lib` that may suit this machine.
const SDK_FOLDERS: &[&str] = match cfg!(target_arch = "x86_64") {
    true => &["x86_64-linux-clang"],
    false => &["aarch64-oe-linux-gcc11.2", "aarch64-ubuntu-gcc9.4", "aarch64-oe-linux-gcc9.3"],
};

static PYTHON_PATH: OnceLock<Vec<PathBuf>> = OnceLock::new();

impl Kind {
    /// Its number in Qualcomm's API.
    pub fn id(self) -> u32 {
        self.facts().0
    }

    /// The backend with this number.
    pub fn from_id(id: u32) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.id() == id)
    }

    /// The name of its library, such as `libQnnHtp.so`.
    pub fn file_name(self) -> &'static str {
        self.facts().1
    }

    fn facts(self) -> (u32, &'static str) {
        match self {
            Self::Gpu => (4, "libQnnGpu.so"),
            Self::Htp => (6, "libQnnHtp.so"),
            Self::Aic => (8, "libQnnAic.so"),
            Self::HtpMcp => (11, "libQnnHtpMcp.so"),
            Self::Lpai => (12, "libQnnLpai.so"),
        }
    }
}

/// Where a backend's library is. It is opened only when a [`Backend`](crate::Backend) needs it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Library {
    kind: Kind,
    path: PathBuf,
    drives_npu: bool,
}

impl Library {
    /// Takes `explicit`, which is the library or its folder. Without that, or with a bare name that
    /// is not in the working directory, looks in the SDK that `QAIRT_SDK_ROOT` or `QNN_SDK_ROOT`
    /// names, then in an installed `onnxruntime-qnn` package, then on the loader's path.
    pub fn find(kind: Kind, explicit: Option<&Path>) -> Result<Self> {
        let name = kind.file_name();
        let is_bare = |path: &Path| path.parent() == Some(Path::new("")) && !path.exists();
        let path = match explicit.filter(|path| !is_bare(path)) {
            Some(path) => {
                let path = if path.is_dir() { path.join(name) } else { path.into() };
                let absent = || Error::Missing(format!("{} does not exist", path.display()));
                std::path::absolute(&path).ok().filter(|it| it.is_file()).ok_or_else(absent)?
            }
            None => search(name).ok_or_else(|| missing(name, kind == Kind::Htp))?,
        };
        // A library reaches the NPU through a stub, which a host's folder lacks.
        let stub = name.trim_end_matches(".so");
        let is_stub = |file: &PathBuf| {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            name.starts_with(stub) && name.ends_with("Stub.so")
        };
        let drives_npu = matches!(kind, Kind::Htp | Kind::Lpai)
            && (!cfg!(target_arch = "x86_64")
                || entries(&path.with_file_name("")).iter().any(is_stub));
        Ok(Self { kind, path, drives_npu })
    }

    /// Tells every later search where this process, being Python, has its packages: `sys.path`.
    pub fn set_python_path(folders: Vec<PathBuf>) {
        PYTHON_PATH.get_or_init(|| folders);
    }

    /// Its backend.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Its file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether it imitates an NPU on the host's processor.
    pub fn is_emulator(&self) -> bool {
        matches!(self.kind, Kind::Htp | Kind::Lpai) && !self.drives_npu
    }

    /// Such a library runs in this process, since an NPU serves only a few processes at once.
    pub(crate) fn drives_npu(&self) -> bool {
        self.drives_npu
    }
}

/// `libQnnSystem.so`, if possible of the same release as `library`.
pub(crate) fn find_system(library: Option<&Library>) -> Result<PathBuf> {
    let beside = library.map(|it| it.path.with_file_name(SYSTEM)).filter(|it| it.is_file());
    beside.or_else(|| search(SYSTEM)).ok_or_else(|| missing(SYSTEM, true))
}

fn missing(name: &str, is_in_wheel: bool) -> Error {
    let wheel = if is_in_wheel { "run `pip install onnxruntime-qnn`, or " } else { "" };
    Error::Missing(format!(
        "{name} was not found; {wheel}install Qualcomm's QAIRT SDK and set QAIRT_SDK_ROOT to it"
    ))
}

fn search(name: &str) -> Option<PathBuf> {
    let roots = SDK_ROOTS.iter().filter_map(env::var_os).filter(|root| !root.is_empty());
    let sdk = roots.flat_map(|root| {
        SDK_FOLDERS.iter().map(move |folder| Path::new(&root).join("lib").join(folder))
    });
    let packages = PYTHON_PATH.get().cloned().unwrap_or_else(python_path);
    let wheels = packages.into_iter().filter(|it| it.is_absolute());
    let mut files = sdk.chain(wheels.map(|it| it.join("onnxruntime_qnn"))).map(|it| it.join(name));
    let found = files.find(|file| file.is_file());
    let found = found.or_else(|| child::run(false, || Ok(ffi::locate(name))).ok()?);
    std::path::absolute(found?).ok()
}

/// Where the Python that is nearest to this program may have its packages.
fn python_path() -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from);
    let list = |name| Vec::from_iter(env::split_paths(&env::var_os(name).unwrap_or_default()));
    let prefix = |path: PathBuf, depth| path.ancestors().nth(depth).map(PathBuf::from);
    // The name that a program was started by tells its environment, where a link to it does not.
    let started = env::args_os().next().filter(|name| Path::new(name).components().count() > 1);
    let started = started.and_then(|name| std::path::absolute(name).ok());
    let programs = [variable("QAIRN_PYTHON"), started, env::current_exe().ok()];
    let prefixes = (programs.into_iter().filter_map(|program| prefix(program?, 2)))
        .chain(["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable))
        .chain(list("PATH").into_iter().filter_map(|folder| prefix(folder, 1)))
        .chain(variable("HOME").map(|home| home.join(".local")));
    let is_python = |folder: &PathBuf| {
        folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with("python3"))
    };
    let versions = prefixes.flat_map(|prefix| entries(&prefix.join("lib"))).filter(is_python);
    let packages = versions.flat_map(|it| [it.join("site-packages"), it.join("dist-packages")]);
    list("PYTHONPATH").into_iter().chain(packages).collect()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
