//! What every kernel promises: the memory that it touches, and tasks that threads can share.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::*;

/// The bytes that a kernel touches, counted from the start of each of its buffers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Footprint {
    /// Read from each input.
    pub inputs: Vec<usize>,
    /// Written to the output, where a kernel may also read back what it wrote.
    pub output: usize,
    /// Used in each thread's scratch memory.
    pub scratch: usize,
}

/// The memory of one run of a kernel on one thread.
pub struct Buffers<'a> {
    /// At any alignment.
    pub inputs: &'a [*const u8],
    /// At any alignment.
    pub output: *mut u8,
    /// This thread's alone: initialized, and aligned to [`ALIGNMENT`].
    pub scratch: *mut u8,
    /// Set if an input holds an index that is out of range. The output is then incomplete.
    pub bad_index: &'a OnceLock<BadIndex>,
}

/// The tasks that one thread takes. A kernel runs them all.
pub type Tasks<'a> = &'a mut dyn Iterator<Item = usize>;

pub(crate) trait Compute {
    fn footprint(&self, isa: Isa) -> Option<Footprint>;

    fn tasks(&self, threads: usize) -> usize;

    fn multiply_adds(&self) -> usize {
        0
    }

    /// # Safety
    /// As for [`Kernel::run`].
    unsafe fn run(&self, isa: Isa, buffers: &Buffers, threads: usize, tasks: Tasks);
}

macro_rules! kernels {
    ($($name:ident),*) => {
        /// One step of computation with all its sizes. It is plain data, which may come from a
        /// file.
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[expect(missing_docs, reason = "each variant's type is documented")]
        pub enum Kernel {
            $($name(Box<$name>)),*
        }

        $(impl From<$name> for Kernel {
            fn from(kernel: $name) -> Self {
                Self::$name(Box::new(kernel))
            }
        })*

        impl Kernel {
            /// The name of its variant.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$name(_) => stringify!($name)),*
                }
            }

            fn compute(&self) -> &dyn Compute {
                match self {
                    $(Self::$name(kernel) => &**kernel),*
                }
            }
        }
    };
}
kernels!(
    Bands,
    Conv,
    Winograd,
    LineWinograd,
    Depthwise,
    MatMul,
    Attention,
    MaxPool,
    AveragePool,
    Reduce,
    Arg,
    Normalize,
    Elementwise,
    Resize,
    StridedCopy,
    Gather
);

impl Kernel {
    /// The most inputs that a kernel with a footprint has.
    pub const MAX_INPUTS: usize = 16;

    /// The memory that it touches, or `None` if its sizes contradict each other or do not suit
    /// `isa`. The other methods are for a kernel that has a footprint.
    pub fn footprint(&self, isa: Isa) -> Option<Footprint> {
        self.compute().footprint(isa)
    }

    /// How many tasks it is for `threads` to share. Equal shares of consecutive tasks take about
    /// equally long, and the result does not depend on how they are shared.
    pub fn tasks(&self, threads: usize) -> usize {
        self.compute().tasks(threads)
    }

    /// The multiply-adds of a convolution or matrix product, if it were summed directly.
    pub fn multiply_adds(&self) -> usize {
        self.compute().multiply_adds()
    }

    /// Runs some of its tasks.
    ///
    /// # Safety
    /// It has a footprint for `isa`, which `buffers` cover. Each task is below
    /// `self.tasks(threads)`, and meanwhile only its other tasks use those buffers. If they
    /// overlap, the values are garbled, but no address depends on a value that has not been
    /// checked.
    pub unsafe fn run(&self, isa: Isa, buffers: &Buffers, threads: usize, tasks: Tasks) {
        assert!(isa.is_available(), "this machine cannot run kernels for {isa}");
        // SAFETY: passed on from the caller.
        unsafe { self.compute().run(isa, buffers, threads, tasks) }
    }
}
