//! A binary with its backend, and whether the two go together.

use bytes::Bytes;

use crate::binary::time_limit;
use crate::config::{HardwareVersion, TargetEnv};
use crate::error::{Error, Result};
use crate::ffi::child;
use crate::ffi::loaded::{Loaded, Request};
use crate::ffi::session::Session;
use crate::soc::Target;
use crate::suggest::way_out;
use crate::{Backend, BinaryInfo, Event, Kind, TensorInfo};

/// All that it takes to load, in this process or in another.
pub struct Source {
    pub backend: Backend,
    pub binary: Bytes,
    pub info: BinaryInfo,
}

impl Source {
    /// Refuses what no library needs to be asked about.
    pub fn check(&self) -> Result<()> {
        let Self { backend, info, .. } = self;
        let kind = backend.library.kind();
        if info.backend_id != kind.id() {
            return Err(Error::Mismatch(match info.kind() {
                Some(own) => {
                    format!("the binary was built for {own}, this is {kind}; run it on {own}")
                }
                None => {
                    format!("the binary was built for backend {}, this is {kind}", info.backend_id)
                }
            }));
        }
        let names: Vec<_> = info.graphs.iter().map(|graph| &*graph.name).collect();
        let mut named = backend.file.graph_configs.iter().map(|entry| &entry.graph_name);
        if let Some(name) = named.find(|name| !names.contains(&name.as_str())) {
            let way_out = way_out(name, &names);
            return Err(Error::Setting(format!("graph_name '{name}' matches no graph; {way_out}")));
        }
        let (hardware, is_emulator) = (&backend.lpai.backend, backend.library.is_emulator());
        match (kind, hardware.target_env()) {
            (Kind::Lpai, TargetEnv::X86) => Ok(()),
            (Kind::Lpai, env) if is_emulator => Err(Error::Mismatch(format!(
                "target_env is {env}, this is an x86 host; run on the device, or simulate with \
                 target_env x86"
            ))),
            (Kind::Lpai, _) if hardware.enable_hw_ver() == HardwareVersion::V4 => {
                Err(Error::Mismatch(
                    "an eNPU v4 runs no context binary; write an .eai file with --backend_binary, \
                     and run that with Qualcomm's LPAI SDK"
                        .into(),
                ))
            }
            (Kind::Htp, _) if is_emulator && info.shares_weights() => Err(Error::Mismatch(
                "the binary's graphs share weights, which the HTP emulator cannot load; run it on \
                 a device, or compile it without weight sharing"
                    .into(),
            )),
            (Kind::Htp, _)
                if is_emulator && info.graphs.iter().any(|it| !it.updatable.is_empty()) =>
            {
                Err(Error::Mismatch(
                    "the binary has updatable tensors, which the HTP emulator cannot load; run it \
                     on a device"
                        .into(),
                ))
            }
            // The emulator would run any binary, which shows nothing about the chip that was named.
            _ => backend.given_target()?.map_or(Ok(()), |target| info.check_fits(target)),
        }
    }

    /// Loads it in this process.
    pub fn load(&self) -> Result<(Loaded, Vec<Event>)> {
        let Self { backend, binary, info } = self;
        let emulated = info.target().filter(|_| backend.library.is_emulator());
        let session = Session::start(backend, emulated)?;
        let is_htp = backend.library.kind() == Kind::Htp && backend.library.drives_npu();
        let npu = is_htp.then(|| session.npu()).flatten();
        let here: Option<Target> = npu.as_ref().and_then(|npu| npu.target().ok());
        if let Some((npu, here)) = npu.zip(here) {
            info.check_resources(here, Some(npu.vtcm_mb))?;
        }
        let build_id = session.build_id().unwrap_or_default();
        let loaded = Loaded::new(session, backend, binary.clone(), info);
        loaded.map_err(|error| info.explain_refusal(error, here, &build_id))
    }

    /// In a child: loads, runs each graph on zeros, and frees, whatever errors there are.
    pub fn rehearse(&self) {
        child::limit_time(time_limit(&self.binary));
        let Ok((mut loaded, _)) = self.load() else { return };
        for (graph, info) in self.info.graphs.iter().enumerate() {
            let settings = self.backend.run_settings(&Default::default());
            let request = Request { graph, votes: Vec::new(), settings, profile: None };
            let _ = loaded.execute_owned(&request, &zeros(&info.inputs), &mut zeros(&info.outputs));
        }
    }
}

/// A buffer for each tensor.
pub fn zeros(tensors: &[TensorInfo]) -> Vec<Vec<u8>> {
    tensors.iter().map(|tensor| vec![0; tensor.ty.byte_len()]).collect()
}
