# Sourced by the other scripts. Each keeps a virtual environment of its own in the checkout.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Where .ci/run installs SeaweedFS, an S3 server.
seaweed="$root/.venv-seaweedfs"

# use_environment NAME GROUP...: activates .venv-NAME, with these dependency groups installed.
use_environment() {
    local home="$root/.venv-$1"
    shift
    [ -x "$home/bin/python" ] || "${PYTHON:-python3}" -m venv "$home"
    # shellcheck source=/dev/null
    source "$home/bin/activate"
    python -m pip install --quiet "pip>=25.1"
    local group groups=()
    for group; do groups+=(--group "$root/pyproject.toml:$group"); done
    python -m pip install --quiet "${groups[@]}"
}

# install_nthdim [--release]: builds the package into the active environment.
install_nthdim() {
    if [ "${1:-}" = --release ]; then
        python -m pip install --quiet --no-build-isolation "$root"
    else
        (cd "$root" && maturin develop --quiet --locked)
    fi
}
