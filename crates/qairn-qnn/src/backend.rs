//! A library with its configs: what validates, compiles and loads.

use bytes::Bytes;
use qairn_ir::Graph;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::config::values::words;
use crate::config::{ConfigFile, HtpConfig, LpaiConfig};
use crate::error::{Error, Result};
use crate::ffi::session::Session;
use crate::ffi::{child, compose};
use crate::soc::Target;
use crate::{Context, Event, Kind, Library, ProfileLevel, trial};

words! {
    /// How much of the library's log goes to standard error.
    LogLevel, "log level" {
        Error = "error",
        Warn = "warn",
        Info = "info",
        Verbose = "verbose",
        Debug = "debug",
    }
}

/// A library with its configs. Only those of its own kind have an effect.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Backend {
    /// The library.
    pub library: Library,
    /// The chip of an HTP. Without one: the first in `htp`, else the NPU that is here, else v68.
    pub target: Option<Target>,
    /// The HTP's keys.
    pub htp: HtpConfig,
    /// LPAI's keys. A run may override those under `execute`.
    pub lpai: LpaiConfig,
    /// The keys of `--config_file` itself.
    pub file: ConfigFile,
    /// How much of compiling and loading is measured.
    pub profile: Option<ProfileLevel>,
    /// Without one, the log is only used for the text of errors.
    pub log_level: Option<LogLevel>,
}

/// A node that a backend refuses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rejection {
    /// Its index in the graph's nodes.
    pub node: usize,
    /// In the library's words.
    pub reason: String,
}

/// The result of compiling.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compiled {
    /// The context binary.
    pub binary: Bytes,
    /// What was measured, if [`Backend::profile`] asked for it.
    pub events: Vec<Event>,
}

impl Backend {
    /// With every key at its default.
    pub fn new(library: Library) -> Self {
        let (target, htp, lpai, file, profile, log_level) = Default::default();
        Self { library, target, htp, lpai, file, profile, log_level }
    }

    /// The library's release, such as `v2.53.0.261127142438`.
    pub fn build_id(&self) -> Result<String> {
        self.with_session(None, Session::build_id)
    }

    /// The chip whose NPU the library drives, unless it is an emulator or not an HTP.
    pub fn local_target(&self) -> Result<Option<Target>> {
        if self.library.kind() != Kind::Htp || self.library.is_emulator() {
            return Ok(None);
        }
        self.with_session(None, |session| session.npu().map(|npu| npu.target()).transpose())
    }

    /// Every node that the library's validator refuses for the target.
    pub fn validate(&self, graph: &Graph) -> Result<Vec<Rejection>> {
        verify(graph)?;
        self.with_session(self.compile_target()?, |session| compose::validate(session, graph))
    }

    /// Compiles graphs, as they are, into one context binary.
    pub fn compile(&self, graphs: &[Graph]) -> Result<Compiled> {
        graphs.iter().try_for_each(verify)?;
        let (kind, target) = (self.library.kind(), self.compile_target()?);
        if let Some(target) = target {
            self.htp.check(&Vec::from_iter(graphs.iter().map(|it| &*it.name)), target)?;
        }
        if kind == Kind::Lpai && self.library.drives_npu() {
            return Err(Error::Setting(
                "LPAI on a device runs only graphs that were prepared offline; compile the model \
                 on an x86 host, and load the binary here"
                    .into(),
            ));
        }
        let compiled = self.with_session(target, |session| compose::compile(session, self, graphs));
        let what = target.map_or(kind.to_string(), |target| target.to_string());
        compiled.map_err(|error| error.explain(|why| format!("compiling for {what} failed: {why}")))
    }

    /// Loads a context binary, whoever made it.
    pub fn load(&self, binary: Bytes) -> Result<Context> {
        Context::new(self.clone(), binary)
    }

    /// The target that the user gave, in either way.
    pub(crate) fn given_target(&self) -> Result<Option<Target>> {
        let target = self.target.or(self.htp.targets()?.first().copied());
        Ok(target.filter(|_| self.library.kind() == Kind::Htp))
    }

    fn compile_target(&self) -> Result<Option<Target>> {
        match self.given_target()? {
            None if self.library.kind() == Kind::Htp => {
                self.local_target()?.map_or_else(|| "v68".parse(), Ok).map(Some)
            }
            given => Ok(given),
        }
    }

    fn with_session<T: Serialize + DeserializeOwned>(
        &self,
        target: Option<Target>,
        job: impl FnOnce(&Session) -> Result<T>,
    ) -> Result<T> {
        let job = || job(&Session::start(self, target)?);
        if !self.library.drives_npu() {
            return child::run(self.log_level.is_some(), job);
        }
        trial::keep_spare();
        job()
    }
}

fn verify(graph: &Graph) -> Result<()> {
    graph.verify().map_err(|error| Error::Tensor(error.to_string()))
}
