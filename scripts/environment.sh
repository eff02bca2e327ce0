# Sourced by the other scripts: `install EXTRAS` puts tilekit and the compilers in .venv, with CuPy
# if there is a GPU.
set -eu
cd "$(dirname "$0")/.."
venv=${TILEKIT_VENV:-.venv}

# Prints a Python expression, or nothing if the environment cannot import the module.
ask() { "$venv/bin/python" -c "import $1; print($2)" 2>/dev/null || true; }

install() {
    # Drivers from 610 on print "CUDA UMD Version".
    driver=$({ nvidia-smi 2>/dev/null || true; } | sed -n 's/.*CUDA [A-Z ]*Version *: *\([0-9]*\).*/\1/p' | sed 1q)
    wanted="$1 ${driver:-0} $(cksum < pyproject.toml)"
    grep -qxF "$wanted" "$venv/installed" 2>/dev/null && return
    [ -x "$venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$venv"

    # A CuPy or a torch that is there already chooses the CUDA. Naming torch keeps what it pins.
    cupy=$(ask cupy 'cupy.cuda.runtime.runtimeGetVersion() // 1000')
    torch=$(ask torch 'torch.version.cuda.split(".")[0], "torch==" + torch.__version__')
    cuda=${cupy:-${torch%% *}}
    case ${cuda:-${driver:-0}} in
        12) compilers=nvrtc12 gpu=cuda12 ;;
        ? | 10 | 11) compilers=nvrtc gpu=nvrtc ;;
        *) compilers=nvrtc gpu=cuda13 ;;
    esac
    has_cupy=$(ask importlib.util 'importlib.util.find_spec("cupy") or ""')
    if [ -n "$has_cupy" ] || [ "${driver:-0}" -lt 12 ]; then gpu=$compilers; fi
    if ! "$venv/bin/pip" install --quiet --editable ".[${1:+$1,}$gpu]" ${torch:+"${torch#* }"}; then
        [ -n "$torch" ] || exit 1
        echo "The extras could not be installed beside ${torch#* }, which may pin another CUDA" \
            "or Triton. For all but the NumPy model, set TILEKIT_VENV to a new folder." >&2
        [ -z "$1" ] || exit 1
        "$venv/bin/pip" install --quiet --editable .
        return
    fi
    echo "$wanted" >> "$venv/installed"
}
