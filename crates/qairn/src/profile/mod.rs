//! Where the time of a model goes.
//!
//! ```
//! # let _folder = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/examples/folder.rs"));
//! use qairn::profile::Profile;
//! use qairn::{ProfileLevel, RunOptions};
//!
//! let model = qairn::convert("model.onnx", &Default::default())?.compiled()?;
//! let inputs = model.info()[0].synthetic_inputs();
//! let options = RunOptions { profiling: Some(ProfileLevel::Detailed), ..Default::default() };
//! let mut profile = Profile::new(&model, ProfileLevel::Detailed);
//! for _ in 0..10 {
//!     model.run(&inputs, &options)?.traces.iter().for_each(|trace| profile.add(trace));
//! }
//! assert_eq!(profile.graphs[0].time.count, 10);
//! println!("{profile}");
//! profile.save("profile.html")?;
//! # Ok::<(), qairn::Error>(())
//! ```

mod chrome;
mod graph;
mod page;
mod payload;
mod spread;
mod table;
#[cfg(test)]
mod tests;
mod viewer;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use graph::{EventSpread, GraphProfile, Layer};
pub use spread::Spread;

use crate::save::save_text;
use crate::{Backend, CompiledModel, ErrorKind, Mode, ProfileLevel, Result, Site, Trace};

/// The C API's numbers for the types of events.
mod kind {
    pub const FINALIZE: u32 = 300;
    pub const EXECUTE: u32 = 400;
    pub const NODE: u32 = 404;
    pub const ACCELERATOR_TIME: u32 = 3004;
}

/// The version of the log's format.
const LOG_VERSION: u32 = 1;

/// The measurements of any number of runs of one model, in constant memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// How much was measured.
    pub level: ProfileLevel,
    /// Where the model ran.
    pub site: Site,
    /// What the vendor's library reported of compiling and loading.
    pub setup: Vec<Trace>,
    /// The graphs that ran, in the order in which they first did.
    pub graphs: Vec<GraphProfile>,
    /// How long the caller took to load the model, if it says.
    pub loading: Option<Duration>,
    /// How long it took for all the runs with their reading and writing, if it says.
    pub running: Option<Duration>,
    /// How long it took to free the model, if it says.
    pub unloading: Option<Duration>,
    /// The op and the multiply-adds of each node, which the vendor's events leave out.
    #[serde(skip)]
    nodes: BTreeMap<String, graph::Nodes>,
}

#[derive(Serialize, Deserialize)]
struct Log<P> {
    qairn_profile: u32,
    profile: P,
}

impl Profile {
    /// A profile of no runs yet.
    pub fn new(model: &CompiledModel, level: ProfileLevel) -> Self {
        let has_events = level == ProfileLevel::Detailed && model.backend() != Backend::Cpu;
        // A context binary of the vendor's doesn't hold its layers.
        let source = has_events.then(|| model.source().ok()).flatten();
        let graphs = source.iter().flat_map(|source| source.graphs());
        Self {
            nodes: graphs.map(|graph| (graph.name.clone(), graph::nodes(graph))).collect(),
            setup: model.setup_traces(),
            ..Self::at(model.site().clone(), level)
        }
    }

    pub(crate) fn at(site: Site, level: ProfileLevel) -> Self {
        let (loading, running, unloading) = (None, None, None);
        let (setup, graphs, nodes) = Default::default();
        Self { level, site, setup, graphs, loading, running, unloading, nodes }
    }

    /// Takes in one run.
    pub fn add(&mut self, trace: &Trace) {
        let known = self.graphs.iter().position(|graph| graph.name == trace.graph);
        let position = known.unwrap_or_else(|| {
            self.graphs.push(GraphProfile::new(&trace.graph));
            self.graphs.len() - 1
        });
        self.graphs[position].add(trace, self.nodes.get(&trace.graph));
    }

    /// The mean of the first event that has this type in the C API: 400 is a whole run in
    /// microseconds, on any backend.
    pub fn figure(&self, event_type: u32) -> Option<u64> {
        let setup = self.setup.iter().flat_map(|trace| &trace.events).map(EventSpread::of);
        let mut events = self.graphs.iter().flat_map(GraphProfile::reported).chain(setup);
        events.find(|event| event.kind == event_type).map(|event| event.value.mean())
    }

    /// What a reader must know before trusting the figures.
    pub fn caveat(&self) -> Option<String> {
        let backend = self.site.backend;
        match self.site.mode {
            Mode::Native => None,
            Mode::Emulated => Some(format!(
                "These figures are from Qualcomm's emulator on this host; they are not a real {backend}'s."
            )),
            Mode::Simulated => {
                Some(format!("These figures are the CPU's; they are not a real {backend}'s."))
            }
        }
    }

    /// Writes the form that the name's ending asks for: `.html`, `.csv`, `.trace.json` (Chrome's),
    /// any other `.json` (the vendor's payload), `.log` (for [`Self::read_log`]), or else the text
    /// of `qnn-profile-viewer`. The file is replaced whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let name = path.to_string_lossy().to_ascii_lowercase();
        let text = match name.rsplit_once('.').unwrap_or_default() {
            (_, "html" | "htm") => self.html(),
            (_, "csv") => self.viewer_csv(),
            (stem, "json") if stem.ends_with("trace") => format!("{}\n", self.chrome_trace()),
            (_, "json") => format!("{:#}\n", self.payload()),
            (_, "log") => serde_json::to_string(&Log { qairn_profile: LOG_VERSION, profile: self })
                .map_err(|cause| ErrorKind::Save.in_file(path, cause))?,
            _ => self.viewer_lines().join("\n") + "\n",
        };
        save_text(path, &text)
    }

    /// Reads a `.log` that [`Self::save`] wrote.
    pub fn read_log(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let refusal = |cause: String| ErrorKind::Load.in_file(path, cause);
        let bytes = qairn_import::map_file(path).map_err(|cause| refusal(cause.to_string()))?;
        match serde_json::from_slice::<Log<Self>>(&bytes) {
            Ok(Log { qairn_profile: LOG_VERSION, profile }) => Ok(profile),
            Ok(Log { qairn_profile: found, .. }) => {
                Err(refusal(format!("it has version {found}, and this reads {LOG_VERSION}")))
            }
            Err(cause) => Err(refusal(format!(
                "it is no profiling log of Qairn's ({cause}); a log of Qualcomm's qnn-net-run \
                 needs their viewer"
            ))),
        }
    }
}
