//! Which of Qualcomm's files a run needs, and where the device or an SDK keeps them.

use std::env;
use std::path::{Path, PathBuf};

use qairn_device::Facts;

use super::deployment::File;
use super::{Device, Finding};
use crate::error::quoted;
use crate::{Backend, Library};

pub(super) const NET_RUN: &str = "qnn-net-run";
pub(super) const PROFILE_VIEWER: &str = "qnn-profile-viewer";
const PREPARE: &str = "libQnnHtpPrepare.so";

/// How a backend is driven.
#[derive(Clone, Debug, Default)]
pub(super) struct Flow {
    pub backend: Backend,
    /// The Hexagon architecture, if the device has one and it is known.
    pub arch: Option<u32>,
    /// LPAI's version, such as `v5`.
    pub enpu: &'static str,
    /// By Qualcomm's runner, and not by ours.
    pub by_net_run: bool,
    pub compiles_on_device: bool,
    pub direct_mode: bool,
    /// The HTP's skeleton runs in a signed protection domain.
    pub is_signed: bool,
}

struct Need {
    name: String,
    kind: Kind,
    is_optional: bool,
}

enum Kind {
    Tool,
    /// For the CPU.
    Library,
    /// For a DSP, from this folder of an SDK's `lib`.
    Dsp(String),
}

impl Flow {
    /// The library that is opened first. The CPU has none.
    pub fn library(&self) -> &'static str {
        let kind = qairn_qnn::Kind::ALL.iter().find(|&&kind| self.backend == kind.into());
        kind.map_or("", |kind| kind.file_name())
    }

    /// The library with which `qnn-net-run` reads the backend's config.
    pub fn extensions(&self) -> String {
        self.library().replace(".so", "NetRunExtensions.so")
    }

    fn needs(&self, facts: &Facts) -> Vec<Need> {
        let need = |name: &str, kind| Need { name: name.into(), kind, is_optional: false };
        let optional = |name, kind| Need { is_optional: true, ..need(name, kind) };
        let library = |name: &str| need(name, Kind::Library);
        let hexagon = |arch, name: &str| need(name, Kind::Dsp(format!("hexagon-v{arch}")));
        let enpu = |name: &str| need(name, Kind::Dsp(format!("lpai-{}", self.enpu)));

        let mut needs = match (self.backend, self.arch) {
            (Backend::Lpai, Some(arch)) if self.direct_mode => vec![
                enpu(self.library()),
                enpu(&self.extensions()),
                hexagon(arch, "libQnnHexagonSkel_dspApp.so"),
                hexagon(arch, &format!("libQnnNetRunDirectV{arch}Skel.so")),
                library(&format!("libQnnNetRunDirectV{arch}Stub.so")),
            ],
            (Backend::Lpai, _) => {
                vec![
                    library(self.library()),
                    library("libQnnLpaiStub.so"),
                    enpu("libQnnLpaiSkel.so"),
                ]
            }
            (Backend::Htp, Some(arch)) => vec![
                library(self.library()),
                library(&format!("libQnnHtpV{arch}Stub.so")),
                hexagon(arch, &format!("libQnnHtpV{arch}Skel.so")),
            ],
            _ => vec![library(self.library())],
        };
        if self.backend == Backend::Htp && facts.machine != "aarch64" {
            needs.push(optional("libHtpPrepare.so", Kind::Library));
        } else if self.backend == Backend::Htp && self.compiles_on_device {
            needs.push(library(PREPARE));
        }
        needs.push(Need { is_optional: self.by_net_run, ..library("libQnnSystem.so") });
        if self.by_net_run {
            needs.extend((!self.direct_mode).then(|| library(&self.extensions())));
            needs.extend([need(NET_RUN, Kind::Tool), optional(PROFILE_VIEWER, Kind::Tool)]);
        }
        needs
    }
}

/// Qualcomm's files for a run: all the device's own or all pushed, since versions must not mix.
#[derive(Default)]
pub(super) struct Libraries {
    pub pushed: Vec<File>,
    /// The paths of those that the device has.
    pub own: Vec<String>,
    /// The folder of its own libraries for the CPU.
    pub folder: Option<String>,
    /// The folders of its own libraries for the DSP.
    pub dsp_folders: Vec<String>,
}

impl Libraries {
    pub fn find(device: &Device, facts: &Facts, flow: &Flow) -> Result<Self, Finding> {
        let needs = flow.needs(facts);
        let problem = |text: String, fix: String| Finding::problem(flow.backend, text, fix);
        let lacks = match &device.sdk {
            Some(_) => Vec::new(),
            None => match Self::of_device(facts, &needs) {
                Ok(own) => return Ok(own),
                Err(lacks) => lacks,
            },
        };
        let from_environment =
            qairn_qnn::SDK_ROOTS.iter().filter_map(env::var_os).map(PathBuf::from);
        // The folder of `qairn sdk` has tools by the same names, but no libraries.
        let mut real = from_environment.filter(|root| !root.join("qairn-sdk.txt").exists());
        let Some(sdk) = device.sdk.clone().or_else(|| real.find(|root| root.is_dir())) else {
            let mut fix = "set QAIRT_SDK_ROOT or --device-sdk to Qualcomm's SDK, to push from, or \
                           install its libraries on the device"
                .to_owned();
            if flow.backend == Backend::Htp && !facts.is_android {
                fix += " (pip install onnxruntime-qnn)";
            }
            if lacks == [PREPARE] {
                fix = format!("compile the model here with `qairn compile --soc`, or {fix}");
            }
            return Err(problem(format!("{} lacks {}", device.address, quoted(lacks)), fix));
        };
        let attempts = systems(facts).into_iter().map(|system| {
            Self::of_sdk(&sdk, &system, flow, &needs).map_err(|lacks| (system, lacks))
        });
        best(attempts, |(_, lacks)| lacks.len()).map_err(|(system, lacks)| {
            let text = format!("the SDK '{}' lacks {} for {system}", sdk.display(), quoted(lacks));
            let fix = "give the root of an SDK that supports this chip, or set QNN_TARGET_ARCH \
                       to another folder of its lib";
            problem(text, fix.into())
        })
    }

    /// The error names what it lacks.
    fn of_device<'a>(facts: &Facts, needs: &'a [Need]) -> Result<Self, Vec<&'a str>> {
        let mut folders: Vec<_> = facts.libraries.iter().map(|path| folder_of(path)).collect();
        folders.dedup();
        let in_folder = |folder: &str| {
            let beside: Vec<_> =
                facts.libraries.iter().filter(|path| folder_of(path) == folder).cloned().collect();
            let mut own = Self { folder: Some(folder.into()), ..Self::default() };
            let lacks = gather(needs, |Need { name, kind, .. }| {
                let path = match kind {
                    Kind::Tool => named(&facts.tools, name)?,
                    Kind::Library => named(&beside, name)?,
                    Kind::Dsp(_) => {
                        let path = named(&beside, name).or(named(&facts.dsp_files, name))?;
                        own.dsp_folders.push(folder_of(path).into());
                        path
                    }
                };
                own.own.push(path.into());
                Some(())
            });
            if lacks.is_empty() { Ok(own) } else { Err(lacks) }
        };
        best(folders.into_iter().chain(["/usr/lib"]).map(in_folder), Vec::len)
    }

    /// The error names what it lacks. A flat folder, such as a wheel's, will do for an SDK.
    fn of_sdk<'a>(
        root: &Path,
        system: &str,
        flow: &Flow,
        needs: &'a [Need],
    ) -> Result<Self, Vec<&'a str>> {
        let mut pushed = Vec::new();
        let lacks = gather(needs, |Need { name, kind, .. }| {
            let signs =
                matches!(kind, Kind::Dsp(_)) && (flow.is_signed || flow.backend == Backend::Lpai);
            let folders = match kind {
                Kind::Tool => vec![format!("bin/{system}")],
                Kind::Library => vec![format!("lib/{system}"), format!("lib/lpai-{}", flow.enpu)],
                Kind::Dsp(folder) => {
                    let signed = signs.then(|| format!("lib/{folder}/signed"));
                    signed.into_iter().chain([format!("lib/{folder}/unsigned")]).collect()
                }
            };
            let folders = folders.iter().map(|folder| root.join(folder)).chain([root.into()]);
            let source = folders.map(|folder| folder.join(name)).find(|path| path.is_file())?;
            let must_be_signed = signs && !source.parent()?.ends_with("signed");
            pushed.push(File { name: name.clone(), source, must_be_signed });
            Some(())
        });
        if lacks.is_empty() { Ok(Self { pushed, ..Self::default() }) } else { Err(lacks) }
    }

    /// The path of one of them, as seen from the run's folder.
    pub fn path(&self, name: &str) -> Option<String> {
        let pushed = self.pushed.iter().any(|file| file.name == name).then(|| format!("./{name}"));
        pushed.or_else(|| named(&self.own, name).map(Into::into))
    }
}

/// The files beside the HTP's library that a run without a device would use. A shell does not see
/// them if they are in a Python environment that is not active.
pub(super) fn of_this_process() -> Vec<String> {
    let library = Library::find(qairn_qnn::Kind::Htp, None).ok();
    let folder = library.and_then(|library| library.path().parent()?.read_dir().ok());
    let files = folder.into_iter().flatten().flatten();
    files.filter_map(|file| file.path().to_str().map(Into::into)).collect()
}

/// Calls `take` for each need, and names those that are neither taken nor optional.
fn gather(needs: &[Need], mut take: impl FnMut(&Need) -> Option<()>) -> Vec<&str> {
    let lacking = needs.iter().filter(|need| take(need).is_none() && !need.is_optional);
    lacking.map(|need| need.name.as_str()).collect()
}

/// The first success, or else the failure that `lacks` least.
fn best<T, E>(
    attempts: impl Iterator<Item = Result<T, E>>,
    lacks: impl Fn(&E) -> usize,
) -> Result<T, E> {
    let best = attempts.min_by_key(|attempt| attempt.as_ref().map_or_else(&lacks, |_| 0));
    best.expect("there is always a place to look")
}

/// The folders of an SDK's `lib` and `bin` that may suit a device, the likeliest first.
fn systems(facts: &Facts) -> Vec<String> {
    const UBUNTU: &str = "aarch64-ubuntu-gcc9.4";
    // On an x86 host, scripts set this for the emulator too.
    let chosen = env::var("QNN_TARGET_ARCH").ok().filter(|name| {
        name.starts_with(&facts.machine) && name.contains("android") == facts.is_android
    });
    let systems = match facts.machine.as_str() {
        "aarch64" if facts.is_android => &["aarch64-android"][..],
        // Its glibc is too old for what GCC 11 builds.
        "aarch64" if facts.system.starts_with("Ubuntu 20") => &[UBUNTU],
        "aarch64" => &["aarch64-oe-linux-gcc11.2", UBUNTU, "aarch64-oe-linux-gcc9.3"],
        _ => &["x86_64-linux-clang"],
    };
    chosen.map_or_else(|| systems.iter().map(|&name| name.into()).collect(), |name| vec![name])
}

/// The first of these paths on a device whose file has this name.
pub(super) fn named<'a>(paths: &'a [String], name: &str) -> Option<&'a str> {
    paths.iter().map(String::as_str).find(|path| path.rsplit('/').next() == Some(name))
}

fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or(".", |(folder, _)| folder)
}
