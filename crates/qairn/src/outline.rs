//! What a `.dlc` holds, found without reading its weights.

use std::path::Path;

use crate::{ErrorKind, GraphInfo, Model, Result};

/// The interface of a `.dlc`. Reading it takes no longer for more weights.
///
/// ```
/// # let _folder = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/examples/folder.rs"));
/// qairn::convert("model.onnx", &Default::default())?.save("model.dlc")?;
/// let outline = qairn::Outline::read("model.dlc")?.expect("a plain .dlc");
/// assert_eq!(outline.graphs[0].inputs[0].ty.shape, [1, 3, 224, 224]);
/// # Ok::<(), qairn::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Outline {
    /// The interface of each graph.
    pub graphs: Vec<GraphInfo>,
    /// Whether any tensor is fixed-point.
    pub is_quantized: bool,
}

impl Outline {
    /// Gives `None` unless the file is a `.dlc` with graphs and nothing compiled. Damage to its
    /// weights is found only by [`load`](crate::load).
    pub fn read(path: impl AsRef<Path>) -> Result<Option<Self>> {
        let path = path.as_ref();
        let read = || -> Result<_, Box<dyn std::error::Error>> {
            let file = qairn_import::map_file(path)?;
            if !qairn_dlc::is_dlc(&file) || !qairn_dlc::attachments(&file)?.caches.is_empty() {
                return Ok(Vec::new());
            }
            Ok(qairn_dlc::read_unchecked(file)?)
        };
        let graphs = read().map_err(|cause| ErrorKind::Load.in_file(path, cause))?;
        let model = (!graphs.is_empty()).then(|| Model::from_verified(graphs, Vec::new()));
        Ok(model.map(|model| Self { graphs: model.info(), is_quantized: model.is_quantized() }))
    }
}
