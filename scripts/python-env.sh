# Sourced by the scripts that need Python. It makes .venv if there is none, and enters it.

[ -x .venv/bin/pip ] || python3 -m venv .venv
export VIRTUAL_ENV="$PWD/.venv" PATH="$PWD/.venv/bin:$PATH" PIP_DISABLE_PIP_VERSION_CHECK=1
# Maturin refuses to choose between an active conda environment and this one.
unset CONDA_PREFIX

install_maturin() {
    pip install --quiet "maturin>=1.16,<2"
}

# Builds the package into .venv, and the command, in the dev profile that the Rust tests share.
# The scripts that this one starts find that done, and so can run side by side.
develop() {
    [ "${QAIRN_DEVELOPED:-}" != "$PWD" ] || return 0
    install_maturin
    maturin develop --locked --extras test
    cargo build --workspace --locked
    export QAIRN_DEVELOPED="$PWD"
}
