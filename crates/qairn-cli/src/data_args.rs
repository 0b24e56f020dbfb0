//! The options for reading inputs.

use std::path::PathBuf;

use qairn::GraphInfo;
use qairn::data::{DataOptions, Dataset, Fit, Normalization, PhotoOptions};

use crate::terminal::Terminal;

/// The help for the inputs that follow a model.
pub const INPUTS: &str = "Photos, .npy, .npz or .raw files (perhaps as NAME:=FILE), folders of \
                          them, or input lists";

#[derive(clap::Args)]
#[command(next_help_heading = "Reading inputs")]
pub struct DataArgs {
    /// The values that photos get: imagenet (its mean and std), 0..1, -1..1 or 0..255
    #[arg(long, value_name = "VALUES", allow_hyphen_values = true, conflicts_with_all = ["mean", "std"])]
    normalize: Option<Normalization>,
    /// Subtract this from values in 0..1
    #[arg(long, value_name = "R,G,B", value_parser = channels, allow_hyphen_values = true)]
    mean: Option<[f32; 3]>,
    /// Then divide by this
    #[arg(long, value_name = "R,G,B", value_parser = channels)]
    std: Option<[f32; 3]>,
    /// The part of a photo's short side that is kept, around its centre [default: 0.875]
    #[arg(long, value_name = "FRACTION")]
    crop: Option<f64>,
    /// Keep all of a photo, changing its proportions
    #[arg(long, conflicts_with = "crop")]
    stretch: bool,
    /// Put blue first, as OpenCV does
    #[arg(long)]
    bgr: bool,
    /// Raw files hold each input's own type, not float32, and fixed-point inputs are codes
    #[arg(long)]
    pub native_inputs: bool,
}

impl DataArgs {
    /// Finds the samples, and says what will be done to photos.
    pub fn open(
        &self,
        paths: &[PathBuf],
        graph: &GraphInfo,
        terminal: &Terminal,
    ) -> qairn::Result<Dataset> {
        let explicit = (self.mean.is_some() || self.std.is_some()).then(|| Normalization {
            mean: self.mean.unwrap_or(Normalization::UNIT.mean),
            std: self.std.unwrap_or(Normalization::UNIT.std),
        });
        let fit =
            if self.stretch { Fit::Stretch } else { self.crop.map(Fit::Crop).unwrap_or_default() };
        let photos =
            PhotoOptions { normalization: self.normalize.or(explicit), fit, bgr: self.bgr };
        let dataset =
            Dataset::open(paths, graph, &DataOptions { native: self.native_inputs, photos })?;
        match dataset.preprocessing()? {
            Some(steps) => terminal.notes([format!("photos: {steps}")]),
            None if photos != PhotoOptions::default() => {
                terminal.notes(["no input is a photo, so the options for photos have no effect"]);
            }
            None => {}
        }
        Ok(dataset)
    }
}

fn channels(text: &str) -> anyhow::Result<[f32; 3]> {
    match text.split(',').map(|value| value.trim().parse()).collect::<Result<Vec<_>, _>>()?[..] {
        [all] => Ok([all; 3]),
        [red, green, blue] => Ok([red, green, blue]),
        _ => anyhow::bail!("give one number, or one for each of three channels"),
    }
}
