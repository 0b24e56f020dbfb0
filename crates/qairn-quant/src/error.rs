/// Why a graph cannot be calibrated or quantized.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// There was no sample.
    #[error("the calibration data is empty; give at least one sample, and better 30 or more")]
    NoSamples,
    /// A sample is unfit.
    #[error("calibration sample {sample}: {reason}")]
    Sample {
        /// What the caller calls the sample.
        sample: String,
        /// What is wrong with it.
        reason: String,
    },
    /// Observations do not belong together.
    #[error(
        "these statistics are of another model, or were gathered under other options; calibrate \
         every shard on the same model, with the options that it is to be quantized with"
    )]
    OtherSubject,
    /// The one who was told of the progress asked for this.
    #[error("stopped")]
    Stopped,
    /// The named graph computes nothing in floating point.
    #[error("graph '{0}' is already quantized, or has no float tensors; start from a float model")]
    NothingToQuantize(String),
    /// The options are out of range, or contradict each other.
    #[error("{0}")]
    Options(String),
    /// The engine could not compile or run a graph.
    #[error("calibrating: {0}")]
    Engine(String),
    /// The graph is invalid, or one of its tensors cannot be quantized.
    #[error(transparent)]
    Graph(#[from] qairn_ir::Error),
}
