//! The file of one use case, which lies beside its base binary.
//!
//! It begins with `QAIRNLRA`, then the format's version and the CRC-32 of the description as `u32`,
//! and the description's length as `u64`. After the description come zeros up to a multiple of 64
//! bytes, and then, for the CPU, the plans and packed adapters as the runtime writes them. Those
//! serve one build; any other compiles them again from the description.

use std::io::Write;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use qairn_runtime::{Program, context};
use serde::{Deserialize, Serialize};

use super::Members;
use super::config::check_name;
use super::marks::{case_of, is_mark};
use crate::engine::WriteResult;
use crate::save::{Drafts, folder_of};
use crate::{ErrorKind, Model, Result};

const MAGIC: &[u8; 8] = b"QAIRNLRA";
const VERSION: u32 = 1;
const HEADER: usize = 24;
const ALIGNMENT: usize = 64;

#[derive(Serialize, Deserialize)]
pub(super) struct Patch {
    /// The use case.
    pub name: String,
    /// The digest of what it applies to.
    pub base: u32,
    /// The name of the binary that it was written with.
    pub beside: String,
    /// Its adapters, as a model keeps them; none if they are in the base binary.
    pub members: Members,
}

/// Tells models apart by their tensors and recipes, whatever use cases they carry.
pub(super) fn digest(model: &Model) -> u32 {
    let tensors = model.graphs().iter().flat_map(|graph| &graph.tensors).map(|tensor| {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&postcard::to_allocvec(&(&tensor.name, &tensor.ty)).unwrap_or_default());
        hasher.update(tensor.data.as_deref().unwrap_or_default());
        hasher.finalize()
    });
    let marks = model.members().iter().filter(|(member, _)| is_mark(member));
    // A sum, because a file may list the tensors in another order.
    tensors.chain(marks.map(|(_, bytes)| crc32fast::hash(bytes))).fold(0, u32::wrapping_add)
}

/// Where the patch of a use case lies.
pub(super) fn path_beside(base: &Path, name: &str) -> PathBuf {
    folder_of(base).join(format!("{name}.bin"))
}

pub(super) fn is_patch(path: &Path) -> bool {
    qairn_import::map_file(path).is_ok_and(|bytes| bytes.starts_with(MAGIC))
}

/// Refuses a patch that is opened as a model.
pub(crate) fn refuse_patch(bytes: &Bytes) -> Result<()> {
    if !bytes.starts_with(MAGIC) {
        return Ok(());
    }
    let (Patch { name, beside, .. }, _) =
        Patch::parse(bytes).map_err(|it| ErrorKind::Load.error(it))?;
    Err(ErrorKind::Load.error(format!(
        "it is the LoRA patch of use case '{name}'; load '{beside}' and choose that use case"
    )))
}

impl Patch {
    /// A patch, and what it holds for the runtime.
    pub fn read(path: &Path) -> Result<(Self, Bytes)> {
        let bytes = qairn_import::map_file(path).map_err(|it| ErrorKind::Load.in_file(path, it))?;
        Self::parse(&bytes).map_err(|cause| ErrorKind::Load.in_file(path, cause))
    }

    fn parse(bytes: &Bytes) -> Result<(Self, Bytes), String> {
        const DAMAGED: &str = "it is cut or damaged; compile its model again";
        if !bytes.starts_with(MAGIC) {
            return Err(
                "it is no LoRA patch of Qairn's; compile the model with its use cases".into()
            );
        }
        let header = bytes.get(MAGIC.len()..HEADER).ok_or(DAMAGED)?;
        let [version, checksum]: [u32; 2] = bytemuck::pod_read_unaligned(&header[..8]);
        if version != VERSION {
            return Err(format!("it has format version {version}, and this reads {VERSION}"));
        }
        let len = bytemuck::pod_read_unaligned::<u64>(&header[8..]) as usize;
        let description = bytes[HEADER..].get(..len).filter(|it| crc32fast::hash(it) == checksum);
        let patch: Self = postcard::from_bytes(description.ok_or(DAMAGED)?).map_err(|_| DAMAGED)?;
        let rest = bytes.get((HEADER + len).next_multiple_of(ALIGNMENT)..).ok_or(DAMAGED)?;
        let is_own = |member: &String| case_of(member) == Some(&patch.name);
        if check_name(&patch.name).is_err() || !patch.members.keys().all(is_own) {
            return Err(DAMAGED.into());
        }
        Ok((patch, bytes.slice_ref(rest)))
    }

    /// Refuses to take the place of anything but an earlier patch of the same binary.
    pub fn check_place(&self, base: &Path) -> Result<()> {
        let path = path_beside(base, &self.name);
        let why = match Self::read(&path) {
            _ if path.file_name() == base.file_name() => "that is the binary's own name".into(),
            Ok((old, _)) if old.beside != self.beside => format!("it belongs to '{}'", old.beside),
            Err(_) if path.exists() && !is_patch(&path) => {
                "a file that is no patch is there".into()
            }
            _ => return Ok(()),
        };
        Err(ErrorKind::Save.in_file(
            &path,
            format!(
                "each use case is saved under its name, but {why}; save to another folder or name"
            ),
        ))
    }

    pub fn save(&self, base: &Path, program: Option<&Program>, drafts: &mut Drafts) -> Result<()> {
        drafts.add(&path_beside(base, &self.name), |file| -> WriteResult {
            let description = postcard::to_allocvec(self).map_err(|cause| cause.to_string())?;
            file.write_all(MAGIC)?;
            file.write_all(bytemuck::bytes_of(&[VERSION, crc32fast::hash(&description)]))?;
            file.write_all(&(description.len() as u64).to_le_bytes())?;
            file.write_all(&description)?;
            let len = HEADER + description.len();
            file.write_all(&[0; ALIGNMENT][..len.next_multiple_of(ALIGNMENT) - len])?;
            Ok(program.map_or(Ok(()), |program| context::write_patch(program, file))?)
        })
    }
}
