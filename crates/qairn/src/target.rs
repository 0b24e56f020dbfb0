//! What a converted model is meant for.

use qairn_qnn::soc;

use crate::{Backend, ErrorKind, Graph, Result, check};

/// Without a chip, the rules are those of this one: v73, with float16.
pub(crate) const USUAL_CHIP: &str = "SM8550";

/// The processor whose rules a model keeps. Whatever it is, the model also runs on the CPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// Only [`Backend::Htp`], the default, has rules.
    pub backend: Backend,
    /// A chip with that NPU, such as `QCS6490`. What it cannot run is then mended or refused.
    pub chip: Option<String>,
}

impl Default for Target {
    fn default() -> Self {
        Self { backend: Backend::Htp, chip: None }
    }
}

impl Target {
    /// Refuses an unknown chip before any work is done.
    pub(crate) fn check(&self) -> Result<()> {
        self.find_chip().map(drop)
    }

    /// Whether it names a chip that computes in fixed point only.
    pub(crate) fn lacks_floats(&self) -> bool {
        matches!(self.find_chip(), Ok(Some(soc)) if !soc.chip().fp16)
    }

    fn find_chip(&self) -> Result<Option<soc::Target>> {
        match (&self.chip, self.backend) {
            (None, _) => Ok(None),
            (Some(name), Backend::Htp) => parse(name).map(Some),
            (Some(name), other) => Err(ErrorKind::Usage.error(format!(
                "chip '{name}' has a meaning for backend HTP only, not for {other}"
            ))),
        }
    }

    /// Without a chip, a graph is left as its source has it unless its encodings are new.
    pub(crate) fn legalize(
        &self,
        graph: &mut Graph,
        has_new_encodings: bool,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        let chip = self.find_chip()?;
        if self.backend != Backend::Htp || !has_new_encodings && chip.is_none() {
            return Ok(());
        }
        let soc = chip.map_or_else(|| parse(USUAL_CHIP), Ok)?;
        let mended = qairn_quant::target::legalize(graph, soc.arch());
        notes.extend(mended.map_err(|cause| ErrorKind::Convert.error(cause))?);
        let findings = check::prepare(graph, soc, None)?.findings;
        if chip.is_some() && !findings.is_empty() {
            return Err(ErrorKind::Convert.error(check::refusal(soc, &findings)));
        }
        notes.extend(check::summary(&findings));
        Ok(())
    }
}

fn parse(chip: &str) -> Result<soc::Target> {
    chip.parse().map_err(|cause| ErrorKind::Usage.error(cause))
}
