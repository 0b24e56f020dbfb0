# Sourced by the scripts that build for 64-bit Arm Linux. It says what to install, if anything is
# missing. QAIRN_ARM_RUST may name the folder of another Rust, for a machine whose own lacks the
# target.

TARGET=aarch64-unknown-linux-gnu
# Apart from the host's builds, whose build scripts another Rust would keep making anew.
ARM_BUILDS="${CARGO_TARGET_DIR:-$PWD/target}/arm"
ARM_PATH="${QAIRN_ARM_RUST:+$QAIRN_ARM_RUST/bin:}$PATH"

# Stops the script unless the program $1, of the Debian packages $2, is installed.
require() {
    command -v "$1" >/dev/null && return
    echo "$0: $1 is missing. On Debian or Ubuntu: sudo apt-get install $2" >&2
    exit 1
}

# Runs the cargo command $1 for Arm. Under qemu the dev profile's tests spend their time in the
# interpreter, and next to none in the quantizer.
arm_cargo() {
    verb=$1
    shift
    env PATH="$ARM_PATH" CARGO_TARGET_DIR="$ARM_BUILDS" cargo "$verb" --locked --target $TARGET \
        --config profile.dev.package.qairn-ir.opt-level=1 \
        --config profile.dev.package.qairn-quant.opt-level=0 \
        --config profile.dev.package.matrixmultiply.opt-level=0 "$@"
}

# Runs the tests of the crates that have code for Arm. Naming the command's crate gives the
# dependencies the features that they have in scripts/build-arm, so the kernels are built once.
arm_tests() {
    arm_cargo test --lib --test compiler \
        -p qairn-kernels -p qairn-runtime -p qairn-compiler -p qairn-cli "$@"
}

if [ ! -d "$(env PATH="$ARM_PATH" rustc --print target-libdir --target $TARGET)" ]; then
    echo "$0: Rust's library for Arm is missing. Install it with: rustup target add $TARGET" >&2
    exit 1
fi
if [ "$(uname -sm)" != "Linux aarch64" ]; then
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER="${CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER:-aarch64-linux-gnu-gcc}"
    require "$CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER" "gcc-aarch64-linux-gnu libc6-dev-arm64-cross"
fi
