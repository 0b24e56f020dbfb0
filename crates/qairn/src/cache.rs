//! `x.dlc.bin`: what is compiled from `x.dlc`, kept for the next time.

use std::io::Write;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use qairn_import::map_file;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use crate::load::read;
use crate::save::Drafts;
use crate::soc::Chip;
use crate::{Binary, CompileOptions, CompiledModel, ErrorKind, Loaded, Result};

/// Loads a file and prepares it for one of Qualcomm's backends, as [`Loaded::prepared`] does.
///
/// What is compiled from `x.dlc` is kept as `x.dlc.bin`, and is used again as long as both files,
/// the options, the library, the chip and Qairn's version match the hash in `x.dlc.bin.key`.
///
/// ```
/// # let _folder = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/examples/folder.rs"));
/// use qairn::{Backend, CompileOptions};
///
/// qairn::convert("model.onnx", &Default::default())?.save("model.dlc")?;
/// qairn::load_cached("model.dlc", &CompileOptions::new(Backend::Htp))?;
/// assert!(std::path::Path::new("model.dlc.bin").exists());
/// # Ok::<(), qairn::Error>(())
/// ```
pub fn load_cached(path: impl AsRef<Path>, options: &CompileOptions) -> Result<CompiledModel> {
    let (path, library) = (path.as_ref(), options.library.as_deref());
    let source = map_file(path).map_err(|cause| ErrorKind::Load.in_file(path, cause))?;
    let cache = Cache::of(path, &source, options)?;
    if let Some(binary) = cache.binary() {
        return read(binary, &cache.path, library)?.prepared(options);
    }
    let loaded = read(source, path, library)?;
    let compiled = loaded.prepared(options)?;
    // One binary holds neither the CPU's part of a split, nor the patches of use cases.
    let is_whole = matches!(loaded, Loaded::Model(_))
        && compiled.site().on_cpu.is_empty()
        && compiled.use_cases().is_empty();
    Ok(match is_whole.then(|| cache.keep(&compiled, library)) {
        Some(Err(cause)) => {
            let note = format!("the model will be compiled at each load: {cause}");
            compiled.with_notes([compiled.notes(), &[note]].concat())
        }
        _ => compiled,
    })
}

struct Cache {
    path: PathBuf,
    key_path: PathBuf,
    /// Of all that the binary depends on.
    origin: u128,
}

impl Cache {
    fn of(path: &Path, source: &[u8], options: &CompileOptions) -> Result<Self> {
        let library = options.backend.library(options.library.as_deref())?;
        let build = library.metadata().map(|file| (file.len(), file.modified().ok())).ok();
        let options = CompileOptions { log_level: None, profiling: None, ..options.clone() };
        let mut origin = Xxh3::new();
        origin.update(source);
        let facts = (env!("CARGO_PKG_VERSION"), library, build, Chip::local(), options);
        origin.update(format!("{facts:?}").as_bytes());
        let path = path.with_added_extension("bin");
        Ok(Self { key_path: path.with_added_extension("key"), path, origin: origin.digest128() })
    }

    fn key(&self, binary: &[u8]) -> String {
        format!("{:032x}{:032x}\n", self.origin, xxh3_128(binary))
    }

    /// The binary, if it is there and is still right.
    fn binary(&self) -> Option<Bytes> {
        let key = std::fs::read_to_string(&self.key_path).ok()?;
        map_file(&self.path).ok().filter(|binary| self.key(binary) == key)
    }

    fn keep(&self, compiled: &CompiledModel, library: Option<&Path>) -> Result<()> {
        if self.path.exists() && !self.key_path.exists() {
            let why = "Qairn did not make the file that is there; delete it if it is a cache";
            return Err(ErrorKind::Save.in_file(&self.path, why));
        }
        let [Binary { bytes: binary, .. }] = compiled.binaries() else {
            return Err(ErrorKind::Save.error("it has no single binary of Qualcomm's"));
        };
        if read(binary.clone(), &self.path, library)?.compiled()?.info() != compiled.info() {
            return Err(ErrorKind::Save.error("its binary alone has other inputs or outputs"));
        }
        // The key goes first, so that an interruption leaves no binary that seems someone else's.
        let mut drafts = Drafts::default();
        drafts.add(&self.key_path, |file| file.write_all(self.key(binary).as_bytes()))?;
        drafts.add(&self.path, |file| file.write_all(binary))?;
        drafts.publish()
    }
}
