//! The settings of Qualcomm's backends, as `--config_file` holds them.

use std::path::Path;

pub use qairn_qnn::config::*;
use serde::{Deserialize, Serialize};

use crate::{Backend, ErrorKind, Result};

/// The file that `--config_file` names, together with the backend's own file that it points to.
///
/// ```
/// # let _folder = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/examples/folder.rs"));
/// use qairn::Backend;
/// use qairn::config::Config;
///
/// std::fs::write("htp.json", r#"{"graphs": [{"O": 3}], "devices": [{"soc_model": 93}]}"#)?;
/// let config = Config::read("htp.json", Backend::Htp)?;
/// assert_eq!(config.htp.targets()?[0].to_string(), "QCS6490 (v68)");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Config {
    /// The outer file, with the priorities that any backend takes.
    pub file: ConfigFile,
    /// For [`Backend::Htp`].
    pub htp: HtpConfig,
    /// For [`Backend::Lpai`].
    pub lpai: LpaiConfig,
}

impl Config {
    /// Reads the outer file, or the backend's own.
    pub fn read(path: impl AsRef<Path>, backend: Backend) -> Result<Self> {
        let read = || {
            let mut config =
                Self { file: ConfigFile::read_either(path.as_ref())?, ..Self::default() };
            match backend {
                Backend::Htp => config.htp = config.file.htp()?,
                Backend::Lpai => config.lpai = config.file.lpai()?,
                Backend::Cpu | Backend::Gpu | Backend::HtpMcp | Backend::Aic => {}
            }
            Ok(config)
        };
        read().map_err(|cause: qairn_qnn::Error| ErrorKind::Usage.error(cause))
    }

    /// One note for each setting that does nothing on this backend at this stage.
    pub(crate) fn without_effect(&self, backend: Backend, stage: Stage) -> Vec<String> {
        let foreign = |is_given: bool, what: &str| {
            is_given.then(|| format!("{what} has no effect on backend {backend}"))
        };
        let htp = foreign(self.htp != HtpConfig::default(), "the HTP config");
        let lpai = foreign(self.lpai != LpaiConfig::default(), "the LPAI config");
        let has_inner = self.file.backend_extensions.config_file_path.is_some();
        let (own, others) = match backend {
            Backend::Cpu => return Vec::from_iter(foreign(*self != Self::default(), "the config")),
            Backend::Htp => (self.htp.without_effect(stage), lpai),
            Backend::Lpai => (self.lpai.without_effect(stage), htp),
            Backend::Gpu | Backend::HtpMcp | Backend::Aic => {
                (Vec::new(), htp.or(lpai).or(foreign(has_inner, "the backend's own config file")))
            }
        };
        [self.file.without_effect(stage), own, Vec::from_iter(others)].concat()
    }
}
