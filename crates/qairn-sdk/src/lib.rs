//! The vendor's tools and SDK layout, on Qairn.
//!
//! [`lay_out`] writes a folder of scripts under the names of QAIRT's tools. Each has the `qairn`
//! command call [`run_tool`], which only translates the vendor's flags into calls of [`qairn`].

#![forbid(unsafe_code)]

mod console;
mod layout;
pub mod shared;
mod spelling;
mod tools;

pub use console::Console;
pub use layout::{Sdk, lay_out};
pub use tools::run_tool;
