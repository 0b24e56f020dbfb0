//! Opening a library, and its table of functions.

use std::ffi::{c_char, c_void};
use std::path::{Path, PathBuf};
use std::{mem, ptr};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use super::abi::*;
use super::{log, memory};
use crate::error::{Error, Result};

/// The oldest core API whose tensors have the layout that is used here.
const OLDEST_CORE: Version = [2, 14, 0];

/// The address of a symbol. Libraries are never closed, since some keep threads running.
/// An error leaves it to the caller to name the file.
pub fn symbol(path: &Path, name: &str) -> Result<*const c_void> {
    // SAFETY: a library that the user installed or named is trusted to run, as a program is.
    let library = unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) };
    let library = mem::ManuallyDrop::new(library.map_err(|error| {
        let cause =
            std::error::Error::source(&error).map_or(error.to_string(), |it| it.to_string());
        let own_name = format!("{}: ", path.display());
        Error::Library(format!("it cannot be opened: {}", cause.trim_start_matches(&own_name)))
    })?);
    // SAFETY: only the address is read.
    let address = unsafe { library.get::<*const c_void>(name) }.map(|symbol| *symbol);
    address.map_err(|_| Error::Library(format!("it has no function {name}")))
}

/// Where the loader finds the library of this name.
pub fn locate(name: &str) -> Option<PathBuf> {
    let entries = ["QnnInterface_getProviders", "QnnSystemInterface_getProviders"];
    let address = entries.iter().find_map(|entry| symbol(name.as_ref(), entry).ok())?;
    // SAFETY: zeros are a valid `Dl_info`, whose name `dladdr` sets to a C string.
    unsafe {
        let mut info = mem::zeroed();
        (libc::dladdr(address, &mut info) != 0).then(|| memory::text(info.dli_fname).into())
    }
}

/// # Safety
/// `entry` is the function that lists the library's providers, which are `T`.
unsafe fn providers<T>(path: &Path, entry: &str) -> Result<&'static [&'static T]> {
    let (mut list, mut count) = (ptr::null(), 0);
    let address = symbol(path, entry)
        .map_err(|error| error.explain(|why| format!("{}: {why}", path.display())))?;
    // SAFETY: the caller's promise. The list is the library's, which stays open.
    unsafe {
        let entry: unsafe extern "C" fn(*mut *const &T, *mut u32) -> u64 = mem::transmute(address);
        Ok(if entry(&mut list, &mut count) == 0 { memory::slice(list, count as _) } else { &[] })
    }
}

pub fn version_text([major, minor, patch]: Version) -> String {
    format!("{major}.{minor}.{patch}")
}

/// Defines a table of functions. Each is called with the arguments that the API documents.
macro_rules! table {
    ($table:ident { $($slot:literal $name:ident($($arg:ident: $ty:ty),*);)* }) => {
        #[derive(Clone, Copy)]
        pub struct $table(*const *const c_void);

        #[allow(clippy::too_many_arguments)]
        impl $table {
            $(pub unsafe fn $name(self, $($arg: $ty),*) -> Result<()> {
                log::take();
                // SAFETY: the version that was checked has this slot, with this signature.
                unsafe {
                    let function: Option<unsafe extern "C" fn($($ty),*) -> u64> =
                        mem::transmute(*self.0.add($slot));
                    let lacks = || Error::Library(format!("it lacks {}", stringify!($name)));
                    check(function.ok_or_else(lacks)?($($arg),*))
                }
            })*
        }
    };
}

type Configs = *const *const Config;
type Text = *const c_char;

table!(Api {
    1 backend_create(log: Handle, configs: Configs, out: *mut Handle);
    4 backend_get_build_id(out: *mut Text);
    7 backend_validate_op(backend: Handle, op: OpConfig);
    8 backend_free(backend: Handle);
    9 context_create(backend: Handle, device: Handle, configs: Configs, out: *mut Handle);
    11 context_get_binary_size(context: Handle, out: *mut u64);
    12 context_get_binary(context: Handle, buffer: *mut u8, size: u64, written: *mut u64);
    13 context_create_from_binary(
        backend: Handle, device: Handle, configs: Configs, binary: *const u8, size: u64,
        out: *mut Handle, profile: Handle
    );
    14 context_free(context: Handle, profile: Handle);
    15 graph_create(context: Handle, name: Text, configs: Configs, out: *mut Handle);
    17 graph_set_config(graph: Handle, configs: Configs);
    18 graph_add_node(graph: Handle, op: OpConfig);
    19 graph_finalize(graph: Handle, profile: Handle, signal: Handle);
    20 graph_retrieve(context: Handle, name: Text, out: *mut Handle);
    21 graph_execute(
        graph: Handle, inputs: *const Tensor, input_count: u32, outputs: *mut Tensor,
        output_count: u32, profile: Handle, signal: Handle
    );
    24 tensor_create(graph: Handle, tensor: *mut Tensor);
    25 log_create(callback: log::Callback, level: u32, out: *mut Handle);
    27 log_free(log: Handle);
    28 profile_create(backend: Handle, level: u32, out: *mut Handle);
    30 profile_get_events(profile: Handle, out: *mut *const u64, count: *mut u32);
    31 profile_get_sub_events(event: u64, out: *mut *const u64, count: *mut u32);
    32 profile_get_event_data(event: u64, out: *mut EventData);
    34 profile_free(profile: Handle);
    37 device_get_platform_info(log: Handle, out: *mut *const PlatformInfo);
    38 device_free_platform_info(log: Handle, info: *const PlatformInfo);
    39 device_get_infrastructure(out: *mut *const PowerFunctions);
    40 device_create(log: Handle, configs: Configs, out: *mut Handle);
    43 device_free(device: Handle);
});

table!(SystemApi {
    0 context_create(out: *mut Handle);
    1 get_binary_info(
        context: Handle, binary: *const u8, size: u64, out: *mut *const BinaryInfo, len: *mut u64
    );
    5 log_create(callback: log::Callback, level: u32, out: *mut Handle);
});

impl Api {
    /// Opens a backend's library, and gives the backend's id too.
    pub fn open(path: &Path) -> Result<(Self, u32)> {
        // SAFETY: this name means that signature.
        let all = unsafe { providers::<BackendProvider>(path, "QnnInterface_getProviders") }?;
        let known = OLDEST_CORE..[OLDEST_CORE[0] + 1, 0, 0];
        let provider = all.iter().find(|it| known.contains(&it.core_version)).ok_or_else(|| {
            let found = all.first().map_or("none".into(), |it| version_text(it.core_version));
            Error::Library(format!(
                "{} has version {found} of the QNN API, and Qairn needs {} or a later 2.x; \
                 install another release of QAIRT",
                path.display(),
                version_text(OLDEST_CORE)
            ))
        })?;
        Ok((Self(provider.functions.as_ptr()), provider.id))
    }
}

impl SystemApi {
    /// Opens `libQnnSystem.so`, and starts its log.
    pub fn open(path: &Path) -> Result<Self> {
        // SAFETY: this name means that signature.
        let all = unsafe { providers::<SystemProvider>(path, "QnnSystemInterface_getProviders") }?;
        let provider = all.iter().find(|it| it.version[0] == 1).ok_or_else(|| {
            Error::Library(format!("{} lacks version 1 of the system API", path.display()))
        })?;
        let api = Self(provider.functions.as_ptr());
        // Earlier tables may end before that slot. Without a log, errors only have fewer words.
        if provider.version >= [1, 7, 0] {
            // SAFETY: the callback is a static function.
            let _ = unsafe { api.log_create(log::receive, log::ERROR, &mut ptr::null_mut()) };
        }
        Ok(api)
    }
}

/// Turns a result code, and the log that led to it, into an error.
pub fn check(result: u64) -> Result<()> {
    let code = result as u16;
    let meaning = match code {
        _ if result == 0 => return Ok(()),
        1000 => "not supported",
        1002 | 6022 => "the graph cannot be prepared",
        1003 | 1007 => "the NPU cannot be reached",
        3110 => "the op is not valid for this chip",
        5004 => "the binary is from another release",
        5005 | 5008 => "the binary does not suit the chip",
        6004 => "a tensor does not belong to the graph",
        6023 => "the graph is not finalized",
        7003 => "two tensors have one name",
        7004 => "a tensor is not valid",
        14001 => "the chip is unknown to this release, or its NPU cannot be reached",
        30010 => "the binary is not valid",
        4000..5000 => "the backend failed",
        5000..6000 => "the context is not valid",
        6000..7000 => "the graph is not valid",
        14000..15000 => "the device failed",
        _ => "the call failed",
    };
    Err(Error::Library(match log::take().join("; ") {
        log if log.is_empty() => format!("{meaning} (QNN error {code})"),
        log => format!("{log} (QNN error {code}: {meaning})"),
    }))
}
