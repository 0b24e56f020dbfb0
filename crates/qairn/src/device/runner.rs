//! Finding a `qairn` that a device can run.

use std::path::{Path, PathBuf};
use std::{env, fs};

use elf::abi::{EM_AARCH64, EM_X86_64, PT_INTERP};
use elf::endian::AnyEndian;
use qairn_device::{Facts, quote};

use super::deployment::File;
use super::libraries::named;
use super::{Device, Finding};

/// What `scripts/build-arm` makes. The static one comes first, as it suits any version of glibc.
const NAMES: [&str; 2] = ["qairn-static", "qairn"];
const MODULE: &str = "_native.abi3.so";
const START_MODULE: &str = "import sys; sys.path.insert(0, \".\"); import _native; \
                            sys.exit(_native.main([\"qairn\", *sys.argv[1:]]))";

/// The `qairn` for a device.
pub(super) struct Runner {
    /// Unless the device has it.
    pub file: Option<File>,
    /// Starts it, in the run's folder.
    pub command: String,
}

impl Runner {
    /// Only a dynamic one `opens_libraries`.
    pub fn find(device: &Device, facts: &Facts, opens_libraries: bool) -> Result<Self, Finding> {
        let from_environment = env::var_os("QAIRN_RUNNER").filter(|path| !path.is_empty());
        let given = device.runner.clone().or(from_environment.map(PathBuf::from));
        let candidates = match &given {
            Some(folder) if folder.is_dir() => NAMES.map(|name| folder.join(name)).into(),
            Some(file) => vec![file.clone()],
            None => own_file().map(|own| around(own, &facts.machine)).unwrap_or_default(),
        };
        let mut refusals = Vec::new();
        for path in candidates {
            match Self::push(&path, facts, opens_libraries) {
                Ok(runner) => return Ok(runner),
                Err(why) => refusals.push(format!("'{}' {why}", path.display())),
            }
        }
        if given.is_none()
            && let Some(installed) = named(&facts.tools, "qairn")
        {
            return Ok(Self { file: None, command: quote(installed) });
        }
        let system = if facts.is_android { "Android" } else { "Linux" };
        let mut text =
            format!("there is no qairn to run on {} ({} {system})", device.address, facts.machine);
        if given.is_some() {
            text += &format!(": {}", refusals.join(", and "));
        }
        let fix = match facts.machine.as_str() {
            "aarch64" => {
                "run scripts/build-arm in Qairn's source and set QAIRN_RUNNER to its target/aarch64, \
                 or install the wheel of scripts/build-wheel, which has them"
            }
            _ => "install qairn on the device, or set QAIRN_RUNNER to one that is built for it",
        };
        Err(Finding::problem("runner", text, fix))
    }

    /// The error says why this file will not do.
    fn push(path: &Path, facts: &Facts, opens_libraries: bool) -> Result<Self, String> {
        let bytes = qairn_import::map_file(path).map_err(|e| format!("cannot be read ({e})"))?;
        let elf = elf::ElfBytes::<AnyEndian>::minimal_parse(&bytes)
            .map_err(|_| "is not a compiled program")?;
        if !matches!(
            (elf.ehdr.e_machine, facts.machine.as_str()),
            (EM_AARCH64, "aarch64") | (EM_X86_64, "x86_64")
        ) {
            return Err("is for another processor".into());
        }
        let is_module = path.ends_with(MODULE);
        let has_loader = elf.segments().into_iter().flatten().any(|part| part.p_type == PT_INTERP);
        let has_glibc = !facts.is_android && facts.loaders.iter().any(|l| l.contains("ld-linux"));
        match is_module || has_loader {
            true if !has_glibc => return Err("needs glibc".into()),
            false if opens_libraries => {
                return Err("is static, and cannot open Qualcomm's libraries".into());
            }
            _ => {}
        }
        let (name, command) = match named(&facts.tools, "python3") {
            _ if !is_module => ("qairn", "./qairn".into()),
            Some(python) => (MODULE, format!("{} -ISc {}", quote(python), quote(START_MODULE))),
            None => return Err("needs Python".into()),
        };
        let file = File { name: name.into(), source: path.into(), must_be_signed: false };
        Ok(Self { file: Some(file), command })
    }
}

/// The file that holds this code: the command, Python's module, or a program of the user's.
fn own_file() -> Option<PathBuf> {
    let here = (own_file as *const ()).addr();
    fs::read_to_string("/proc/self/maps").ok()?.lines().find_map(|line| {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        let [start, end] = [start, end].map(|hex| usize::from_str_radix(hex, 16).ok());
        (start?..end?).contains(&here).then_some(line[line.find('/')?..].into())
    })
}

/// This program if it is a runner, those for the `machine` near it, and those on the `PATH`.
fn around(own: PathBuf, machine: &str) -> Vec<PathBuf> {
    let folder = own.parent().unwrap_or(&own);
    // Cargo's target/release lies beside the target/aarch64 of scripts/build-arm.
    let is_cargos = folder.ends_with("release") || folder.ends_with("debug");
    let built = if is_cargos { folder.with_file_name(machine) } else { folder.join(machine) };
    let is_runner = NAMES.iter().chain([&MODULE]).any(|name| own.ends_with(name));
    let mut files = Vec::from_iter(is_runner.then_some(own));
    files.extend(NAMES.map(|name| built.join(name)));
    let path = env::var_os("PATH").filter(|_| !is_runner);
    files.extend(path.iter().flat_map(env::split_paths).map(|folder| folder.join("qairn")));
    files
}
