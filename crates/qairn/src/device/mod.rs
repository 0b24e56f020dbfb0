//! Running on a board over ssh, or on a phone over adb.
//!
//! ```no_run
//! use qairn::device::Device;
//! use qairn::{Backend, CompileOptions};
//!
//! let board = Device::new("ssh://ubuntu@rb3".parse()?);
//! let model = board.load(&qairn::load("model.dlc")?, &CompileOptions::new(Backend::Htp))?;
//! let outputs = model.run(&model.info()[0].synthetic_inputs(), &Default::default())?;
//! println!("{:?} from {}", outputs[0].view().reals(), outputs.site);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod deployment;
mod doctor;
mod fastrpc;
mod finding;
mod libraries;
mod net_run;
mod plan;
mod remote;
mod runner;
mod serve;
mod session;

use std::path::PathBuf;
use std::time::Duration;

pub use doctor::Checkup;
pub use finding::{Finding, Status};
pub use plan::{Plan, PlannedFile};
pub use qairn_device::Address;
use qairn_device::{Facts, Folder, Shell};
pub use serve::{describe, serve};

use crate::{CompileOptions, CompiledModel, Error, ErrorKind, Loaded, Progress, Result};

/// A board or a phone, and how to use it. Each method makes a connection of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    /// How to reach it.
    pub address: Address,
    /// Where on it the private folder is made; by default `/data/local/tmp`, or else `~/.cache`.
    pub folder: Option<String>,
    /// The `qairn` to push, or a folder of them; by default `QAIRN_RUNNER`, or else a search.
    pub runner: Option<PathBuf>,
    /// The SDK to push Qualcomm's libraries from, even if the device has its own.
    pub sdk: Option<PathBuf>,
    /// The longest that loading or one run may take. Silence is an error after 30 s at most.
    pub timeout: Duration,
    /// For LPAI: run natively on the aDSP, and not from the Arm cores.
    pub direct_mode: bool,
}

impl Device {
    /// The default of [`Self::timeout`], which leaves a board time to compile a large model.
    pub const TIMEOUT: Duration = Duration::from_secs(600);

    /// The defaults. This connects to nothing yet.
    pub fn new(address: Address) -> Self {
        let timeout = Self::TIMEOUT;
        Self { address, folder: None, runner: None, sdk: None, timeout, direct_mode: false }
    }

    /// Does [`Loaded::prepared`] on the device, after pushing the files that it lacks.
    ///
    /// The result keeps the connection and the loaded model until its last clone is dropped. Its
    /// calls take turns. After one has lost the connection, the next connects again.
    pub fn load(&self, model: &Loaded, options: &CompileOptions) -> Result<CompiledModel> {
        remote::load(self, model, options)
    }

    /// Removes the pushed files that no run is using, and gives the path of their folder.
    pub fn clean(&self) -> Result<String> {
        let (mut shell, facts) = self.connect()?;
        Folder::new(&mut shell, &facts)?.clean()?;
        Ok(facts.folder)
    }

    fn connect_watched(&self, progress: &Progress) -> Result<(Shell, Facts)> {
        let device = self.clone();
        progress.wait_for("connecting", move || device.connect())?
    }

    fn connect(&self) -> Result<(Shell, Facts)> {
        self.address.check().map_err(|cause| ErrorKind::Usage.error(cause))?;
        if self.timeout < Duration::from_secs(1) {
            let why = format!("the device's timeout is {:?}; give at least 1 s", self.timeout);
            return Err(ErrorKind::Usage.error(why));
        }
        if let Some(folder) = self.folder.as_ref().filter(|f| f.contains(char::is_control)) {
            let why = format!("the device's folder {folder:?} holds a control character");
            return Err(ErrorKind::Usage.error(why));
        }
        let mut shell = Shell::connect(&self.address, self.timeout)?;
        let mut facts = Facts::gather(&mut shell, self.folder.as_deref())?;
        if self.address == Address::Local {
            facts.libraries.extend(libraries::of_this_process());
        }
        Ok((shell, facts))
    }
}

impl From<qairn_device::Error> for Error {
    fn from(cause: qairn_device::Error) -> Self {
        ErrorKind::Run.error(cause)
    }
}
